"""One module per command, each with a function `command`.

Every module is imported for `runback --help`, so libraries are imported inside the function.
"""
