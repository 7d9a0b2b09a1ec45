"""The trial loop, and running many trials."""
