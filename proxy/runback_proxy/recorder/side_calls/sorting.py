"""Marking the side calls in a store, and moving each into its conversation. All of it can be undone."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select, update

from runback_proxy.config import DEFAULT_FILE, read_table
from runback_proxy.errors import RunbackError
from runback_proxy.recorder.assembly import Assembly, inferred_id
from runback_proxy.recorder.dialogue import Step
from runback_proxy.recorder.graph import Graph
from runback_proxy.recorder.matching import set_aside
from runback_proxy.recorder.privacy import Cleaning
from runback_proxy.recorder.side_calls.roles import ROLES, Finding, Role, find_roles
from runback_proxy.recorder.side_calls.window import Window
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store import tables
from runback_proxy.store.contents import cut_prompt
from runback_proxy.store.database import StoreError, chunks, run_many
from runback_proxy.store.handoffs import words_in
from runback_proxy.store.labels import apply_posted
from runback_proxy.store.rows import StoredCall
from runback_proxy.store.store import Store
from runback_proxy.traffic import SideKind

_log = logging.getLogger(__name__)
_call = tables.calls.c
_IN_TIME = (
    select(_call.number).join(tables.links, tables.links.c.call == _call.number).order_by(_call.at, _call.id)
)
_MARK = update(tables.calls).where(_call.number == bindparam("target"))
# Calls are judged this many at a time, beside so many of their neighbours. That keeps it linear.
_AT_ONCE, _MARGIN = 20_000, 1000
# The recorder judges its new calls beside a few older ones. What is past its limit waits for `mine`.
_RECENT, _MOST_RECENT, _EDGE = 400, 4000, 100
_PAUSE_SECONDS = 2.0
# The recorder spends at most one part in this many of its time here.
_SHARE = 20
# So many changes are one transaction, which keeps a recorder that shares the store waiting only briefly.
_CHANGES_AT_ONCE = 2000

# A call's agent, tools and system prompt.
_Setup = tuple[str | None, bytes | None, bytes]


@dataclass
class SideAgent:
    """An agent that makes side calls. `instruction` is how its prompt opens."""

    kind: SideKind
    instruction: str
    name: str | None
    is_ruled: bool
    calls: int = 0
    attached: int = 0


@dataclass
class Sorted:
    """What was found in a store.

    `former` has the ids that side calls had while they stood as conversations. `unused` are the rulings that
    fit no call.
    """

    agents: list[SideAgent] = field(default_factory=list)
    former: set[str] = field(default_factory=set)
    unused: list[str] = field(default_factory=list)


class _Mark(NamedTuple):
    """A call's `side` and `host` columns, and its number."""

    side: str | None
    host: int | None
    number: int


def read_rulings(config: Path | None) -> dict[str, Role]:
    """The table [agents] of runback.toml: an agent's name, or words from its prompt, and what it is."""
    rulings: dict[str, Role] = {}
    for phrase, given in (read_table(config, "agents", dict[str, str]) or {}).items():
        role = next((role for role in ROLES if role == given.strip().lower()), None)
        if role is None or not words_in(phrase):
            cause = f"is one of {', '.join(ROLES)}, not {given!r}" if words_in(phrase) else "has no words"
            raise RunbackError(f"{config or DEFAULT_FILE}, table [agents]: {phrase!r} {cause}.")
        rulings[phrase] = role
    return rulings


def sort_calls(
    store: Store, redactor: Redactor | None = None, rulings: Mapping[str, Role] | None = None
) -> Sorted:
    """Judge every recorded call afresh. `rulings` replace the store's, which the recorder follows too."""
    if rulings is not None and rulings != _rulings(store):
        with store.database.writing() as write:
            write.connection.execute(delete(tables.rulings))
            run_many(write.connection, insert(tables.rulings), ("phrase", "role"), list(rulings.items()))
    with store.database.reading() as connection:
        numbers = connection.scalars(_IN_TIME).all()
    agents: dict[object, SideAgent] = {}
    found, used = Sorted(), set()
    for start in range(0, len(numbers), _AT_ONCE):
        end = start + _AT_ONCE
        # The last stretch may be short, and is then judged beside more of the calls before it.
        nearby = numbers[max(min(start, len(numbers) - _AT_ONCE) - _MARGIN, 0) : end + _MARGIN]
        own = set(numbers[start:end])
        for caller, kind, hosts, _ in _sort(store, redactor, nearby, own, is_whole=True):
            used.add(caller.ruling)
            if kind:
                name, opening = caller.calls[0].call.agent, " ".join(caller.instruction.split())[:200]
                new = SideAgent(kind, opening, name, caller.ruling is not None)
                agent = agents.setdefault((kind, name, *words_in(opening)[:8]), new)
                counts = Counter(host is not None for seen, host in hosts.items() if seen.call.number in own)
                agent.calls, agent.attached = agent.calls + counts.total(), agent.attached + counts[True]
                found.former.update(inferred_id(seen.call.id) for seen in hosts)
    found.agents = sorted((agent for agent in agents.values() if agent.calls), key=lambda agent: -agent.calls)
    found.unused = [phrase for phrase in rulings or () if phrase not in used]
    return found


class Sorter:
    """Sorts the latest calls now and then, between a recorder's batches."""

    def __init__(self, store: Store, redactor: Redactor | None) -> None:
        self._store, self._redactor = store, redactor
        self._new, self._due = 0, 0.0
        # Where the last look found nothing but dialogues: how their calls were set up, and the rulings then.
        self._known: set[_Setup] = set()
        self._rulings: dict[str, Role] = {}
        # How many of the new calls are known to be set up like those.
        self._familiar = 0

    def notice(self, steps: Iterable[Step]) -> None:
        """Is shown the calls that were stored, so that more of the same dialogues need no look."""
        if self._known:
            self._familiar += sum(_setup(s.call, cut_prompt(s.request)[0]) in self._known for s in steps)

    def catch_up(self, recorded: int, *, now: bool = False) -> None:
        """`recorded` counts the calls that were stored since the last time."""
        self._new += recorded
        started = time.monotonic()
        if not self._new or (started < self._due and not now):
            return
        new, familiar, rulings = self._new, self._familiar, _rulings(self._store)
        self._new = self._familiar = 0
        if familiar >= new and rulings == self._rulings:
            self._due = started + _PAUSE_SECONDS
            return
        size, self._known, self._rulings = min(new + _RECENT, _MOST_RECENT), set(), rulings
        with self._store.database.reading() as connection:
            latest = select(tables.links.c.call).order_by(tables.links.c.call.desc()).limit(size)
            numbers = connection.scalars(latest).all()
        # The conversations of the oldest may have begun before the window.
        own = numbers[:-_EDGE] if len(numbers) == size else numbers
        try:
            findings = _sort(self._store, self._redactor, numbers, set(own), is_whole=False)
            if all(finding.is_sure and not finding.kind for finding in findings):
                # Without tools or a prompt, any call's last message may be an instruction of its own.
                calls = (seen for finding in findings for seen in finding.caller.calls)
                self._known = {_setup(s.call, s.prompt) for s in calls if s.call.tools and s.prompt}
        except StoreError:
            raise
        except Exception as error:
            # Recording matters more. Only the type, as the message may quote recorded text.
            _log.error("Looking for side calls raised %s. Recording goes on.", type(error).__name__)
        self._due = started + max(_PAUSE_SECONDS, _SHARE * (time.monotonic() - started))


def _setup(call: StoredCall, prompt: bytes) -> _Setup:
    return call.agent, call.tools, prompt


def _rulings(store: Store) -> dict[str, Role]:
    with store.database.reading() as connection:
        return dict(connection.execute(select(tables.rulings)).all())


def _sort(
    store: Store, redactor: Redactor | None, nearby: Sequence[int], own: set[int], *, is_whole: bool
) -> list[Finding]:
    """A side call may have taken the place of a dialogue's next turn, and split it. So once side calls are
    out of the way, and the dialogues are whole again, it takes a second look.
    """
    rulings = _rulings(store)
    for _ in range(2):
        with store.database.reading() as connection:
            findings = list(find_roles(Window(connection, nearby, redactor), rulings))
        marks = [mark for finding in findings for mark in _changes(finding, is_whole) if mark.number in own]
        if not sum(_apply(store, redactor, some) for some in chunks(marks, _CHANGES_AT_ONCE)):
            break
    return findings


def _changes(finding: Finding, is_whole: bool) -> Iterable[_Mark]:
    if finding.is_sure or is_whole:
        for seen in finding.caller.calls:
            host = finding.hosts.get(seen)
            mark = _Mark(finding.kind, host.call.number if host else None, seen.call.number)
            if (seen.call.side, seen.call.host) != (mark.side, mark.host):
                yield mark


def _apply(store: Store, redactor: Redactor | None, marks: Sequence[_Mark]) -> bool:
    """Gives whether any link changed."""
    cleaning = Cleaning(redactor)
    with store.database.writing() as write:
        connection = write.connection
        run_many(connection, _MARK, ("side", "host", "target"), marks)
        graph = Graph(connection)
        set_aside(graph, {mark.number: mark.side is not None for mark in marks})
        assembly = Assembly(write, graph, [], cleaning)
        assembly.run({mark.number for mark in marks})
        graph.save()
        cleaning.save(connection, {}, assembly.stored)
        apply_posted(write, [], assembly.names)
    if cleaning.rewrote:
        store.database.scrub()
    return any(node.changed for node in graph.nodes.values())
