"""All the calls and conversations that a changed link can affect, and how they now group."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256

from sqlalchemy import Connection, select

from runback_proxy.recorder.dialogue import Path, Step
from runback_proxy.recorder.graph import Graph
from runback_proxy.store import contents, tables
from runback_proxy.store.database import Query, among, rows_for
from runback_proxy.store.rows import StoredCall, StoredConversation, stored_call, stored_conversation

_call, _conversation = tables.calls.c, tables.conversations.c
_CALLS = select(tables.calls).where(among(_call.number))
_MEMBERS = select(tables.calls).where(among(_call.conversation))
_WAITING = select(tables.calls).where(
    among(_call.named), _call.conversation.is_(None), _call.named.is_not(None)
)
_BY_NUMBER = select(tables.conversations).where(among(_conversation.number))
_BY_ID = select(tables.conversations).where(among(_conversation.id), _conversation.origin != "imported")


class Neighbourhood:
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
            seeds = {n for node in nodes for n in (node.previous, node.next) if n and n not in self.steps}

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
        for path in self._paths():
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
    return first and sha256(first.encode(errors="surrogatepass")).hexdigest()[:16]
