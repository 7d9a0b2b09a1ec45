"""Spans and metrics, made from what the store holds."""
