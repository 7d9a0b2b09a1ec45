"""A help desk with a known truth for every trial, to test Runback on a domain that it was not built with."""
