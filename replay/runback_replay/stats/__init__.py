"""Estimates, intervals and decisions, as pure functions of numbers. See docs/statistics.md."""
