"""Everything after recording: mining scenarios, replaying them, and comparing agents.

Its packages are layers. docs/contributing.md lists them in order, and import-linter holds them to it.
"""
