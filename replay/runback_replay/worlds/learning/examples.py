"""Each tool's recorded calls, with all that a rule could have known at the time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from runback_replay.worlds.learned.expressions import Lookup, Scope, Unknown
from runback_replay.worlds.learned.invented import Inventor
from runback_replay.worlds.learned.rows import ReadRows, finder
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tape import Address, Entry, Record, Reread, Tape
from runback_replay.worlds.learning.cases import Case
from runback_replay.worlds.learning.traffic import MOST_EXAMPLES


@dataclass(frozen=True, slots=True)
class Example:
    """A recorded action, with the scope that its rules would have had. The case's value is its result."""

    entry: Entry
    case: Case
    tape: Tape
    rereads: list[Reread]


def gather(rules: Rules, tapes: Sequence[Tape]) -> dict[str, list[Example]]:
    """Each tool's distinct examples, the newest first, and of two equal calls the one that shows more."""
    found: dict[str, dict[tuple[str, str], Example]] = defaultdict(dict)
    for tape in reversed(tapes):
        reads = ReadRows(tape.untouched_reads(rules))
        find = finder(reads)
        known: dict[Address, Record | None] = dict(tape.start)
        for entry in tape.entries:
            action = entry.action
            lookups = {name: Lookup(partial(_get, dict(known), name)) for name in rules.collections}
            names = {**lookups, "find": find, "args": action.arguments}
            record = entry.before if rules.kind(action.tool) == "write" else entry.after or entry.before
            record = record if record is not None or entry.history else known.get(entry.address or ("", ""))
            names |= {} if record is None else {"record": record}
            if rules.kind(action.tool) != "read" and not action.refused:
                inventor = Inventor(None)
                names |= {"new_id": inventor.new_id, "now": inventor.now}
            if entry.address and action.refused:
                names["key"] = Scope(names).value(rules.tool(action.tool).key or "null")
            rereads = [reread for reread in tape.rereads if reread.write is entry]
            example = Example(entry, Case(Scope(names), action.value, reads), tape, rereads)
            old = found[action.tool].setdefault((action.call, action.content), example)
            if _shows(example) > _shows(old):
                found[action.tool][action.call, action.content] = example
            if entry.address and entry.after is not None:
                known[entry.address] = entry.after
    return {tool: _bounded(list(examples.values())) for tool, examples in found.items()}


def _shows(example: Example) -> int:
    return (example.entry.before is not None) + (example.entry.after is not None) + bool(example.rereads)


def _bounded(examples: list[Example]) -> list[Example]:
    accepted = [example for example in examples if not example.entry.action.refused]
    refused = [example for example in examples if example.entry.action.refused]
    return sorted(accepted, key=lambda example: -_shows(example))[:MOST_EXAMPLES] + refused[:MOST_EXAMPLES]


def _get(known: dict[Address, Record | None], collection: str, key: object) -> Record:
    record = known.get((collection, str(key)))
    if record is None:
        raise Unknown
    return record
