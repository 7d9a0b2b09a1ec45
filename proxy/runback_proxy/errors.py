"""The one exception that users are meant to see."""


class RunbackError(Exception):
    """Bad input or set-up. The message names the file, place and cause, and is all that the CLI prints."""
