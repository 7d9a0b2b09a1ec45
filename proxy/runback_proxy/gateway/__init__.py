"""The part of the proxy that live traffic touches. It moves bytes, and never waits for the store."""
