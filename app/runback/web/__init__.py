"""The web app of `runback ui`."""
