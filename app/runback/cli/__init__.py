"""The `runback` command."""
