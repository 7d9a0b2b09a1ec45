"""Scenarios, worlds, trials and statistics. Internal: the public API is `runback`."""
