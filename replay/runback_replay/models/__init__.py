"""Replay's own calls to models: where they go, how they are retried, and how they are counted."""
