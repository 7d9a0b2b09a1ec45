"""The recording proxy, its store, and the message types. Internal: the public API is `runback`."""
