"""Checking that two sets of tasks mean the same thing by the same id."""

import re
from collections.abc import Iterable

from runback_proxy.errors import RunbackError


def check_instructions(
    pairs: Iterable[tuple[str, str | None, str | None]], first: str, second: str
) -> str | None:
    """Takes (task, its instruction in `first`, its instruction in `second`), which may repeat.

    Raises `RunbackError` when most tasks differ, and returns a warning when a few do. Case, spacing and
    punctuation make no difference, and a task whose instruction either side lacks is not counted.
    """
    differs: dict[str, bool] = {}
    for task, one, other in pairs:
        if one and other:
            differs[task] = differs.get(task, False) or _words(one) != _words(other)
    different = [task for task, flag in differs.items() if flag]
    if not different:
        return None
    examples = ", ".join(different[:5]) + (", …" if len(different) > 5 else "")
    finding = (
        f"{len(different)} of {len(differs)} paired tasks {'has' if len(different) == 1 else 'have'} "
        f"different instructions in {first} and {second} (task {examples})"
    )
    if 2 * len(different) > len(differs):
        raise RunbackError(f"{finding}. These are different task sets, whose ids do not match up.")
    return f"{finding}. They are paired all the same."


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
