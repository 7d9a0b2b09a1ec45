"""Writing linked calls into conversations.

Nearly every call continues the last call of a stored conversation, and is appended to it. Anything else makes
the conversations around it be built again from their calls, by the same steps.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from operator import attrgetter

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from runback_proxy.recorder import dialogue
from runback_proxy.recorder.dialogue import Dialogue, Path, Step
from runback_proxy.recorder.fingerprints import Rank
from runback_proxy.recorder.graph import Graph, Node
from runback_proxy.recorder.privacy import Cleaning, known_of
from runback_proxy.store import contents, labels, rows, search_blocks, tables
from runback_proxy.store.contents import DIGEST
from runback_proxy.store.database import Query, Write, among, for_each, rows_for, run_many
from runback_proxy.store.rows import (
    StoredCall,
    StoredConversation,
    pack_texts,
    stored_call,
    stored_conversation,
    unpack_texts,
)
from runback_proxy.wire.codec import APIS, COMMON_API

_call, _conversation = tables.calls.c, tables.conversations.c
_CALLS = select(tables.calls).where(among(_call.number))
_MEMBERS = select(tables.calls).where(among(_call.conversation))
_WAITING = select(tables.calls).where(
    among(_call.named), _call.conversation.is_(None), _call.named.is_not(None)
)
_LOOSE = select(_call.number).where(among(_call.number), _call.conversation.is_(None), _call.side.is_(None))
_BY_NUMBER = select(tables.conversations).where(among(_conversation.number))
_BY_ID = select(tables.conversations).where(among(_conversation.id), _conversation.origin != "imported")
_OWNED = tables.calls.join(tables.conversations, _conversation.number == _call.conversation)
_BY_TAIL = (
    select(tables.conversations)
    .select_from(_OWNED)
    .where(among(_call.number), _conversation.tail == _call.number)
)
_BY_RESPONSE = (
    select(_conversation.messages, _call.position)
    .select_from(_OWNED)
    .where(_call.response_id == bindparam("id"), _call.position.is_not(None))
    .order_by(_call.at.desc())
    .limit(1)
)
_UPDATE_CALL = update(tables.calls).where(_call.number == bindparam("target"))
_UPDATE_CONVERSATION = update(tables.conversations).where(_conversation.number == bindparam("target"))
_early = tables.early_labels
_INSERT_ALIAS = insert(tables.aliases)
_DELETE_ALIASES = delete(tables.aliases).where(among(tables.aliases.c.alias))
_MOVED = ("conversation", "position", "request", "error", "task", "tags")
_APPENDED = (
    *("revision", "ended", "calls", "input_tokens", "output_tokens", "cost", "duration"),
    *("tail", "messages"),
)
_moved, _appended = attrgetter(*_MOVED), attrgetter(*_APPENDED)
_NEVER = datetime.min.replace(tzinfo=UTC)

_KEEPING_HISTORY = frozenset(name for name, api in APIS.items() if api.keeps_history)


class Neighbourhood:
    """All the calls and conversations that a changed link can affect, and how they now group."""

    def __init__(self, connection: Connection, graph: Graph, new: dict[int, Step], seeds: set[int]) -> None:
        """Follows links, conversations and explicit ids from the calls in `seeds`, as far as they lead."""
        self._connection = connection
        self._graph = graph
        self.steps: dict[int, Step] = {}
        self.conversations: dict[int, StoredConversation] = {}
        names: set[str] = set()
        while seeds:
            found = [new[number] for number in seeds if number in new]
            calls = self._calls(_CALLS, seeds - new.keys())
            named = {c.named for c in (*calls, *(step.call for step in found)) if c.named} - names
            names |= named
            owners = {call.conversation for call in calls if call.conversation} - self.conversations.keys()
            rows = rows_for(connection, _BY_NUMBER, owners) + rows_for(connection, _BY_ID, named)
            joined = {
                row.number: stored_conversation(row) for row in rows if row.number not in self.conversations
            }
            self.conversations |= joined
            found += self._steps([*calls, *self._calls(_MEMBERS, joined), *self._calls(_WAITING, named)])
            self.steps |= {step.call.number: step for step in found}
            nodes = [step.node for step in found if step.node]
            near = {n for node in nodes for n in (node.previous, node.next)} | {s.call.host for s in found}
            seeds = {n for n in near if n and n not in self.steps}

    def _calls(self, query: Query, values: Iterable[object]) -> list[StoredCall]:
        return [stored_call(row) for row in rows_for(self._connection, query, list(values))]

    def _steps(self, found: list[StoredCall]) -> Iterator[Step]:
        calls = {call.number: call for call in found if call.number not in self.steps}
        self._graph.load(calls)
        for call in calls.values():
            dialogue = self.conversations[call.conversation].messages if call.conversation else b""
            request = contents.unpack_request(call.request, dialogue) if call.request else b""
            yield Step(call, request, self._graph.nodes.get(call.number))

    def groups(self) -> tuple[dict[str, list[Path]], list[Step]]:
        """The paths of each conversation, by its id, and the calls that belong to none."""
        groups: dict[str, list[Path]] = defaultdict(list)
        loose: list[Step] = []
        sides: list[Step] = []
        for path in self._paths():
            if path[0].call.side:
                sides += path
                continue
            # An explicit id covers the calls after it, up to another. The first also covers those before it.
            name = next((step.call.named for step in path if step.call.named), None) or _inferred_id(path)
            if name is None:
                loose += path
                continue
            groups[name].append([])
            for step in path:
                if step.call.named not in (None, name):
                    name = step.call.named or name
                    groups[name].append([])
                groups[name][-1].append(step)
        for name, paths in list(groups.items()):
            if not any(step.answered for path in paths for step in path):
                loose += [step for path in groups.pop(name) for step in path]
        owners = {step.call.number: name for name, paths in groups.items() for path in paths for step in path}
        for step in sides:
            owner = step.call.named or owners.get(step.call.host or 0)
            if owner is not None and owner in groups:
                groups[owner].append([step])
            else:
                loose.append(step)
        return groups, loose

    def _paths(self) -> Iterator[Path]:
        left = dict(self.steps)
        # Clocks that disagree could close a ring of links, which then opens at its earliest call.
        for step in sorted(left.values(), key=lambda step: (step.rank is not None, step.order)):
            path: Path = []
            number: int | None = step.call.number
            while number is not None and number in left:
                path.append(left.pop(number))
                number = path[-1].node.next if path[-1].node else None
            if path:
                yield path


def _inferred_id(path: Path) -> str | None:
    """From the first answered call, so that every recorder comes to the same id."""
    first = next((step.call.id for step in path if step.answered), None)
    return first and inferred_id(first)


def inferred_id(first_call: str) -> str:
    return sha256(first_call.encode(errors="surrogatepass")).hexdigest()[:16]


class Assembly:
    """Writes one batch's calls into conversations, and rebuilds those whose links changed."""

    def __init__(self, write: Write, graph: Graph, steps: Sequence[Step], cleaning: Cleaning) -> None:
        self._write = write
        self._graph = graph
        self._new = {step.call.number: step for step in steps}
        self._cleaning = cleaning
        self._replies: dict[str, tuple[Dialogue, int]] = {}
        # The stored messages of the conversations that were read, and the names that may now find one.
        self.stored: list[bytes] = []
        self.names: set[str] = set()

    def run(self, forks: set[int]) -> None:
        connection = self._write.connection
        tails = [
            node
            for node in self._graph.nodes.values()
            if node.next in self._new
            and node.stored
            and node.stored[:3] == (node.previous, node.previous_cost, None)
        ]
        appends, failures = self._appends(tails), self._failures(tails)
        easy = {step.call.number for _, run in appends for step in run} | {each.tail for each, _ in appends}
        easy |= {step.call.number for run in failures.values() for step in run} | failures.keys()
        changed = {number for number, node in self._graph.nodes.items() if node.changed}
        around = Neighbourhood(
            connection, self._graph, self._new, ((changed | self._new.keys()) - easy) | forks
        )
        appends = [(each, run) for each, run in appends if each.number not in around.conversations]
        for conversation, run in appends:
            self._append(conversation, run)
        updates = [(*_appended(each), each.number) for each, _ in appends]
        run_many(connection, _UPDATE_CONVERSATION, (*_APPENDED, "target"), updates)
        self._leave_loose(step for tail, run in failures.items() if tail not in around.steps for step in run)
        if around.steps or around.conversations:
            self._rebuild(around)
        rows.insert_calls(connection, (step.call for step in self._new.values()))

    def _appends(self, tails: Sequence[Node]) -> list[tuple[StoredConversation, Path]]:
        """Conversations whose last call has gained new, answered calls that tell nothing new about it."""
        found = rows_for(self._write.connection, _BY_TAIL, [node.number for node in tails])
        return [
            (conversation, run)
            for conversation in map(rows.stored_conversation, found)
            if (run := self._run_after(conversation.tail or 0))
            and all(_fits(step, conversation) for step in run)
        ]

    def _failures(self, tails: Sequence[Node]) -> dict[int, Path]:
        """Failed calls in no conversation, with the new failures that follow each.

        In an outage, everybody's failed opening follows the last. That row is not read again for each.
        """
        failed = [node.number for node in tails if not node.fingerprint.answered]
        return {
            number: run
            for (number,) in rows_for(self._write.connection, _LOOSE, failed)
            if (run := self._run_after(number)) and not any(step.answered or step.call.named for step in run)
        }

    def _run_after(self, tail: int) -> Path:
        """The new calls that follow a stored one. Empty, if another stored call follows those."""
        run: Path = []
        number = self._graph.nodes[tail].next
        while number is not None and number in self._new:
            run.append(self._new[number])
            number = self._graph.nodes[number].next
        return run if number is None else []

    def _leave_loose(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._cleaning.cover([step], step.learned)
            call = step.call
            call.conversation = call.position = None
            call.request = None if call.request is None else contents.pack_request(step.request, b"")

    def _append(self, conversation: StoredConversation, run: Path) -> None:
        self.stored.append(conversation.messages)
        self._cleaning.cover(run, known_of(conversation), conversation.messages)
        told = Dialogue(conversation.messages)
        for step in run:
            told.follow(step, step)
        conversation.tail, conversation.revision = run[-1].call.number, self._write.revision
        self._place(run, conversation, told)

    def _place(self, steps: Iterable[Step], conversation: StoredConversation, told: Dialogue) -> None:
        conversation.messages = told.messages
        # The last reply will give way to its echo, so no request may refer to it.
        settled = told.messages[:-DIGEST]
        for step in steps:
            call = step.call
            call.conversation = conversation.number
            call.request = None if call.request is None else contents.pack_request(step.request, settled)
            conversation.count(call)
            if call.response_id:
                self.names.add(call.response_id)
                if call.api in _KEEPING_HISTORY and call.position is not None:
                    self._replies[call.response_id] = told, call.position

    def _rebuild(self, around: Neighbourhood) -> None:
        connection = self._write.connection
        before = {
            number: _moved(step.call) for number, step in around.steps.items() if number not in self._new
        }
        # What a conversation was called, and how it was labelled, goes wherever its first reply goes.
        anchors: dict[int, Step] = {}
        for step in sorted(around.steps.values(), key=lambda s: (not s.answered, bool(s.call.side), s.order)):
            if step.call.conversation:
                anchors.setdefault(step.call.conversation, step)
        groups, loose = around.groups()
        numbers = {each.id: each.number for each in around.conversations.values()}
        built: dict[int, StoredConversation] = {}
        for name, paths in sorted(groups.items(), key=lambda group: group[1][0][0].order):
            number = numbers.get(name) or self._write.conversation_number()
            built[number] = self._build(number, name, paths, around)
        self._leave_loose(loose)

        aliases, heirs = {}, {}
        for old in around.conversations.values():
            self.stored.append(old.messages)
            anchor = anchors[old.number].call
            heir = built.get(old.number) or (None if anchor.side else built.get(anchor.conversation or 0))
            if heir is None:
                # It was a side call. Its label waits, in case that is overruled.
                if old.labelled:
                    connection.execute(delete(_early).where(_early.c.key == old.id))
                    connection.execute(
                        insert(_early), {"key": old.id, "outcome": old.outcome, "posted": old.labelled}
                    )
            elif old.labelled and old.labelled >= (heir.labelled or _NEVER):
                heir.outcome, heir.labelled = old.outcome, old.labelled
            if heir is not None and heir.id != old.id:
                heirs[old.id] = heir.id
            if old.number not in built and anchor.conversation:
                aliases[old.id] = anchor.number
        labels.move_histories(connection, heirs)
        self.names.update(groups)
        rows.delete_conversations(connection, around.conversations)
        search_blocks.forget(connection, around.conversations.keys() - built.keys())
        rows.insert_conversations(connection, list(built.values()))
        for_each(connection, _DELETE_ALIASES, aliases)
        run_many(connection, _INSERT_ALIAS, ("alias", "call"), list(aliases.items()))
        moved = [(*now, n) for n, was in before.items() if (now := _moved(around.steps[n].call)) != was]
        run_many(connection, _UPDATE_CALL, (*_MOVED, "target"), moved)

    def _build(self, number: int, name: str, paths: list[Path], around: Neighbourhood) -> StoredConversation:
        steps = sorted((step for path in paths for step in path), key=lambda step: step.order)
        former = {step.call.conversation for step in steps if step.call.conversation}
        known = frozenset[str]().union(
            *(step.learned for step in steps), *(known_of(around.conversations[each]) for each in former)
        )
        self._cleaning.cover(steps, known)
        told = dialogue.build(paths, self._history)
        shown = [step.call for step in told.shown if step.call.position is not None]
        calls = [*shown, *(step.call for step in steps if not step.call.side)]
        linked = [path for path in paths if path[0].node and not path[0].call.side]
        simple = len(linked) == 1 and linked[0][-1] is told.shown[-1] and not shown[-1].results
        conversation = StoredConversation(
            number=number,
            id=name,
            origin="named" if any(call.named for call in calls) else "inferred",
            revision=self._write.revision,
            at=steps[0].call.at,
            started=steps[0].call.at,
            ended=steps[0].call.at,
            agent=next((call.agent for call in calls if call.agent), None),
            task=next((call.task for call in calls if call.task), None),
            api=shown[0].api or COMMON_API,
            model=shown[0].model,
            tail=shown[-1].number if simple else None,
            tags=pack_texts(
                list(dict.fromkeys(tag for step in steps for tag in unpack_texts(step.call.tags)))
            ),
            parameters=shown[0].parameters,
            known=" ".join(sorted(known)) or None,
            messages=b"",
        )
        self._place(steps, conversation, told)
        return conversation

    def _history(self, response_id: str) -> bytes:
        """For a second call that goes on from one response, and so does not say what came before it."""
        if response_id in self._replies:
            told, position = self._replies[response_id]
            return told.messages[: (position + 1) * DIGEST]
        row = self._write.connection.execute(_BY_RESPONSE, {"id": response_id}).first()
        return row.messages[: (row.position + 1) * DIGEST] if row else b""


def _fits(step: Step, conversation: StoredConversation) -> bool:
    call = step.call
    return (
        step.answered
        and not call.results
        and (step.rank or 0) >= Rank.HELD
        and call.named in (None, conversation.id)
        and (call.agent is None or conversation.agent is not None)
        and (call.task is None or conversation.task is not None)
        and (
            call.tags in (None, conversation.tags)
            or {*unpack_texts(call.tags)} <= {*unpack_texts(conversation.tags)}
        )
        and (not step.learned or step.learned <= known_of(conversation))
    )
