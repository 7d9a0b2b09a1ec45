"""What a write's rules do to a record."""

from typing import Any

from runback_replay.grading import diff, paths
from runback_replay.grading.diff import ABSENT
from runback_replay.grading.values import same
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.expressions import Guess, Scope
from runback_replay.worlds.learned.rules import Effect, ToolRules
from runback_replay.worlds.learned.tape import Record


def applied(effect: Effect, record: Record, scope: Scope) -> Record:
    """The record after the effect. A tool's own effect sees the record so far as `after`."""
    own = isinstance(effect, ToolRules)
    result: Any = record
    for path, template in effect.sets.items():
        value = templates.fill(template, scope.with_names(after=result) if own else scope)
        result = paths.put(result, paths.parse(path), value, remove=value == ABSENT)
    for path, template in effect.appends.items():
        place = paths.parse(path)
        old: Any = paths.get(result, place) or []
        new = templates.fill(template, scope.with_names(after=result) if own else scope)
        items = [_items(old), _items(new)]
        whole = not isinstance(old, Guess) and not (isinstance(new, Guess) and isinstance(new.value, list))
        joined: Any = items[0] + items[1] if whole else Guess(items[0] + items[1])
        result = paths.put(result, place, joined)
    return result if isinstance(result, dict) else record


def _items(value: Any) -> list[Any]:
    inner = value.value if isinstance(value, Guess) else value
    return inner if isinstance(inner, list) else [value]


def repeated(before: Record, after: Record, record: Record) -> Record | None:
    """`record` with the change that a recorded write made, if all that it replaced is still there."""
    result: Any = record
    for path, new in diff.changes(before, after).items():
        place = paths.parse(path)
        old, now = paths.get(before, place, ABSENT), paths.get(record, place, ABSENT)
        if (
            isinstance(old, list)
            and isinstance(new, list)
            and isinstance(now, list)
            and new[: len(old)] == old
        ):
            new = now + new[len(old) :]
        elif not same(old, now):
            return None
        result = paths.put(result, place, new, remove=new == ABSENT)
    return dict(result)
