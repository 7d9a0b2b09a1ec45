"""Replacing personal data with stable keyed pseudonyms of the same shape."""
