"""Answering a search or a paged list from the rows that the traffic has shown."""
