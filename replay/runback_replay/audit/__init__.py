"""Trying scenarios on planted faults, since one that cannot fail is not evidence."""
