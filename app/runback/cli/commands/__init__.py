"""The commands, by topic. `runback.__main__` lists them, and `runback.cli.flags` makes their flags.

Every module is imported for `runback --help`, so libraries are imported inside the functions.
"""
