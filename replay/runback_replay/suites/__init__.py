"""A suite's folder: its files, loading and checking them, and telling a person's edits from mined text."""
