"""The one exception that users are meant to see."""


class RunbackError(Exception):
    """Bad input or set-up. The message names the file, place and cause, and is all that the CLI prints."""


def needs_extra(feature: str, extra: str) -> RunbackError:
    """The command names the checkout, since the name `runback` on a package index is not this project's."""
    return RunbackError(f"{feature} needs an extra. In Runback's checkout, run: pip install '.[{extra}]'")
