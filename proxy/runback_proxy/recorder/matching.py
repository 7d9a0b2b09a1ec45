"""Which call follows which.

Each call has at most one call before it and one after, so two customers who say the same things can never
share a conversation. A possible link has a cost: first the rank of its evidence, then the time between the
calls. A cheaper link displaces a dearer one, and the calls that lose theirs look again. That ends in the
stable matching, which depends on the calls and not on the order in which they were recorded.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import islice, takewhile

from runback_proxy.recorder import candidates
from runback_proxy.recorder.candidates import (
    AFTER_FAILURE,
    AGAIN,
    ASKED,
    BY_TURN,
    DECLARED_RETRY,
    EXACT,
    FAILED,
    GAP,
    HELD,
    MOST_SKEWED,
    OFFER,
    RANK_COST,
    SAME_WORDS,
    SKEW_SECONDS,
    TRIMMED,
    WANT,
    Search,
    as_parent,
    filings,
)
from runback_proxy.recorder.fingerprints import MARK, STEP, Fingerprint, Rank
from runback_proxy.recorder.graph import Graph, Node
from runback_proxy.store.contents import ASSISTANT, TOOL, USER
from runback_proxy.store.tables import FREE

_MOST_SWEEPS = 1000
_BACKOFF_SECONDS = 60.0
# How long a customer may take to answer, where nothing of the reply that they got shows which call gave it.
_REPLACED_SECONDS = 3600.0
# Any two customers may hear "Anything else?". These many characters in common are no longer chance.
_DISTINCTIVE = 60
_UNMISTAKABLE = 200
_LONG_OVERLAP = 6


def rank_of(cost: float) -> int:
    return int(cost // RANK_COST)


def match(graph: Graph, new: Sequence[Node]) -> set[int]:
    """Link new calls to each other and to stored ones. Returns stored calls that turn out to be forks."""
    return _Matcher(graph).run(new)


def set_aside(graph: Graph, asides: Mapping[int, bool]) -> None:
    """Say of stored calls whether each is a side call, and link again those that this parts or frees."""
    graph.load(asides)
    for number, aside in asides.items():
        node = graph.nodes.get(number)
        if node and node.fingerprint.aside != aside:
            node.fingerprint.aside = aside
            graph.revised.append(node)
    _Matcher(graph).relink(graph.revised)


class _Waiting:
    """The calls that have yet to look one way.

    They look in sweeps: back in the order of time, and ahead in the opposite order. A late call in a crowd
    then makes each of the others move once. In any other order, each move would set off all the rest again.
    """

    def __init__(self, *, forwards: bool) -> None:
        self._forwards = forwards
        self.nodes: dict[int, Node] = {}
        self._heap: list[tuple[float, int]] = []
        self._reached: tuple[float, int] | None = None

    def add(self, node: Node) -> None:
        if node.number not in self.nodes:
            self.nodes[node.number] = node
            if self._reached and (place := self._place(node)) > self._reached:
                heappush(self._heap, place)

    def sweep(self) -> Iterator[Node]:
        """One that is added behind the sweep waits for the next."""
        self._heap = sorted(map(self._place, self.nodes.values()))
        while self._heap:
            self._reached = heappop(self._heap)
            yield self.nodes.pop(abs(self._reached[1]))
        self._reached = None

    def _place(self, node: Node) -> tuple[float, int]:
        times = node.fingerprint
        return (-times.ended, -node.number) if self._forwards else (times.started, node.number)


class _Matcher:
    """Gives each call its best predecessor, displacing links that have worse evidence."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._back, self._ahead = _Waiting(forwards=False), _Waiting(forwards=True)
        self._forks: set[int] = set()

    def run(self, new: Sequence[Node]) -> set[int]:
        graph = self._graph
        ahead = [{key for _, key, _ in candidates.forwards(node.fingerprint)} for node in new]
        behind = [node.fingerprint.asks + FAILED for node in new]
        behind += [node.fingerprint.wants[0][1] + OFFER for node in new if node.fingerprint.wants]
        behind += [
            key + ASKED for node in new if node.fingerprint.retried for key in filings(node.fingerprint)
        ]
        graph.prefetch([*behind, *(key for keys in ahead for key in keys)])
        # The new calls find each other by looking back. Only a stored call has to be looked for ahead.
        awaited = [node for node, keys in zip(new, ahead, strict=True) if any(map(graph.has, keys))]
        for node in new:
            self._add(node)
            self._back.add(node)
        unsure = [
            node.fingerprint
            for node in new
            if node.fingerprint.wants and not graph.has(node.fingerprint.wants[0][1] + OFFER)
        ]
        graph.prefetch(key for fingerprint in unsure for _, key, _ in candidates.backwards(fingerprint))
        for node in awaited:
            self._ahead.add(node)
        self._settle()
        for node in awaited:
            if node.next is not None and graph.node(node.next).stored:
                self._find_forks(node)
        self._settle()
        return self._forks

    def relink(self, nodes: Sequence[Node]) -> None:
        graph = self._graph
        graph.load({number for node in nodes for number in (node.previous, node.next) if number})
        # A side call needs a neighbour only in a tool loop, and looking for one in vain is slow.
        for node in nodes:
            for earlier, later in ((node.previous, node.number), (node.number, node.next)):
                if earlier and later:
                    first, second = graph.node(earlier), graph.node(later)
                    if first.fingerprint.aside != second.fingerprint.aside:
                        self._release(first, forwards=True, looks=not first.fingerprint.aside)
                        self._release(second, forwards=False, looks=not second.fingerprint.aside)
        for node in nodes:
            if not node.fingerprint.aside:
                self._back.add(node)
                self._ahead.add(node)
            elif node.fingerprint.trail[-MARK:][:1] == bytes([TOOL]):
                self._back.add(node)
        self._settle()

    def _settle(self) -> None:
        # Displacing ends by itself where both ends agree on a link's cost, as all but a declared retry do.
        for _ in range(_MOST_SWEEPS):
            if not (self._back.nodes or self._ahead.nodes):
                return
            for node in self._back.sweep():
                self._look_back(node)
            for node in self._ahead.sweep():
                self._look_ahead(node)

    def _add(self, node: Node) -> None:
        fingerprint, hook = node.fingerprint, self._graph.hook
        self._graph.nodes[node.number] = node
        hook(fingerprint.filed + ASKED, fingerprint.started, node)
        if not fingerprint.answered:
            hook(fingerprint.asks + FAILED, fingerprint.started, node)
        if fingerprint.retried:
            for key in filings(fingerprint):
                hook(key + AGAIN, fingerprint.started, node)
        for _, key in candidates.offers(fingerprint):
            hook(key + OFFER, fingerprint.ended, node)

    def _look_back(self, later: Node) -> None:
        search = Search(self._graph, later, self._has_looked_back, forwards=False)
        for rank, key, at in candidates.backwards(later.fingerprint):
            if rank * RANK_COST >= search.limit:
                break
            if rank >= HELD:
                # Weaker evidence is indexed only for the few calls that come to need it.
                self._graph.hook(key[:-1] + (AGAIN if rank == BY_TURN else WANT), at, later)
            if not self._graph.has(key) or (rank >= GAP and self._is_fork(later.fingerprint)):
                continue
            for distance, earlier in search.nearby(rank, key, at):
                if rank * RANK_COST + distance < earlier.next_cost:
                    cost = self._cost(rank, distance, earlier, later)
                    if cost < search.limit and as_parent(cost) < earlier.next_cost:
                        search.best, search.limit = (earlier, cost), cost
        if search.best:
            self._link(search.best[0], later, search.best[1])

    def _look_ahead(self, earlier: Node) -> None:
        search = Search(self._graph, earlier, self._has_looked_ahead, forwards=True)
        for offered, key, at in candidates.forwards(earlier.fingerprint):
            for distance, later in search.nearby(offered, key, at):
                if offered * RANK_COST + distance >= later.previous_cost:
                    continue
                rank = offered
                if offered == SAME_WORDS:
                    # The same key serves a call that comes after a gap.
                    rank = next(each for each, wanted, _ in later.fingerprint.wants if wanted == key[:-1])
                cost = self._cost(rank, distance, earlier, later)
                if cost < later.previous_cost and as_parent(cost) < search.limit:
                    search.best, search.limit = (later, cost), as_parent(cost)
        if search.best:
            self._link(earlier, *search.best)

    def _has_looked_back(self, node: Node, rank: float) -> bool:
        return node.number not in self._back.nodes and not (rank >= GAP and self._is_fork(node.fingerprint))

    def _has_looked_ahead(self, node: Node, _rank: float) -> bool:
        return node.number not in self._ahead.nodes

    def _cost(self, rank: float, distance: float, earlier: Node, later: Node) -> float:
        first, second = earlier.fingerprint, later.fingerprint
        if earlier is later or (first.name and second.name and first.name != second.name):
            return FREE
        if first.aside != second.aside:
            return FREE
        # A turn's key is shared by all of its requests, and by the calls that resume it.
        if rank < HELD and (first.asks != second.asks or (rank == DECLARED_RETRY and not second.retried)):
            return FREE
        # A longer history cannot come first. Other evidence reads the same both ways, so time decides.
        directed = first.answered and (
            rank >= GAP
            or EXACT <= rank <= SAME_WORDS
            or (rank == HELD and first.key(rank) != second.key(rank))
        )
        if not directed and (first.started, earlier.number) > (second.started, later.number):
            return FREE
        if rank == DECLARED_RETRY and (not first.answered or second.started - first.ended > _BACKOFF_SECONDS):
            return FREE
        if rank == AFTER_FAILURE and not second.retried:
            # It may be another customer, so a call that says it is a retry comes first.
            distance += candidates.RETRY_SECONDS
        if rank > EXACT and first.tools != second.tools:
            # A guardrail that is shown the history may be quicker than the agent's own next call.
            distance += candidates.OTHER_AGENT_SECONDS
        judged: float | None = rank
        if rank == TRIMMED:
            judged = _rank_overlap(first, second)
        elif rank == BY_TURN:
            judged = _rank_turn(first, second)
            if judged == Rank.REPLACED and first.setting != second.setting:
                distance += _REPLACED_SECONDS
        if judged is None or (judged >= GAP and self._is_fork(second)):
            return FREE
        return judged * RANK_COST + distance

    def _is_fork(self, fingerprint: Fingerprint) -> bool:
        """The call that it follows was recorded, so nothing is missing, and another call follows that one."""
        key = (fingerprint.key(SAME_WORDS) or b"") + OFFER
        hooked = self._graph.walk(key, fingerprint.started + SKEW_SECONDS, forwards=False)
        return any(node.fingerprint.answered for _, node in islice(hooked, MOST_SKEWED))

    def _find_forks(self, earlier: Node) -> None:
        """Others may have been waiting for this late call too, and have made do without it."""
        for rank, key, at in candidates.forwards(earlier.fingerprint):
            if rank not in (HELD, SAME_WORDS):
                continue
            for _, later in islice(self._graph.walk(key, at - SKEW_SECONDS, forwards=True), MOST_SKEWED):
                if rank == HELD and later.previous is None:
                    self._forks.add(later.number)
                elif (
                    later.previous
                    and rank_of(later.previous_cost) >= GAP
                    and self._is_fork(later.fingerprint)
                ):
                    self._release(self._graph.node(later.previous), forwards=True)
                    later.previous, later.previous_cost = None, FREE

    def _link(self, earlier: Node, later: Node, cost: float) -> None:
        if earlier.next is not None and earlier.next != later.number:
            self._release(self._graph.node(earlier.next), forwards=False)
        if later.previous is not None and later.previous != earlier.number:
            self._release(self._graph.node(later.previous), forwards=True)
        earlier.next, earlier.next_cost = later.number, as_parent(cost)
        later.previous, later.previous_cost = earlier.number, cost

    def _release(self, node: Node, *, forwards: bool, looks: bool = True) -> None:
        if forwards:
            node.next, node.next_cost = None, FREE
        else:
            node.previous, node.previous_cost = None, FREE
        if looks:
            (self._ahead if forwards else self._back).add(node)


def _rank_overlap(earlier: Fingerprint, later: Fingerprint) -> Rank | None:
    """`earlier` gave the last reply in the history of `later`. How well does the rest agree, if at all?"""
    if earlier.name and earlier.name == later.name:
        return Rank.TRIMMED
    if earlier.wants and earlier.key(Rank.SAME_WORDS) == later.key(Rank.SAME_WORDS):
        return None  # They have the same history, so they stand side by side.
    history = _marks(later.trail)[: later.heard]
    before = _marks(earlier.trail)
    before = [*before, history[-1]] if earlier.answered else before[: earlier.heard]
    shared = 0
    while shared < min(len(history), len(before)) and history[-1 - shared] == before[-1 - shared]:
        shared += 1
    foreign = [mark for mark in history if mark not in before]
    weight = sum(mark[1] for mark in history if mark in before)
    if all(mark[0] == TOOL for mark in foreign):
        # Messages were dropped, or old tool results blanked. One short reply alone may be a canned greeting.
        return Rank.TRIMMED if len(history) - len(foreign) > 1 or weight >= _DISTINCTIVE else None
    if shared >= _LONG_OVERLAP:
        return Rank.REWRITTEN
    if weight >= _DISTINCTIVE and USER in {mark[0] for mark in history} - {mark[0] for mark in foreign}:
        return Rank.REWRITTEN  # The customer's words are all the same, and the agent rewrote its own.
    replies = sum(mark[0] == ASSISTANT for mark in foreign)
    shorter = later.history < (earlier.length + 1 if earlier.answered else earlier.history)
    if len(foreign) <= 2 and later.history <= earlier.length + 1:
        # A summary stands for the earlier messages, perhaps with a reply that acknowledges it. If nothing
        # got shorter, it either replaced the last summary or is another customer's opening.
        if shorter and (weight >= _DISTINCTIVE or shared > len(foreign)):
            return Rank.REWRITTEN
        if shared > 2 and len(foreign) == 1:
            return Rank.REWRITTEN
    # Every reply is the same, and what the agent had added to the customer's words is gone.
    return Rank.REWRITTEN if not replies and weight >= _UNMISTAKABLE else None


def _rank_turn(earlier: Fingerprint, later: Fingerprint) -> int | None:
    """Is the last turn in the history of `later` the one that `earlier` ended, as a framework left it?

    Steps before the reply may be dropped, but none added or changed. The framework may have put messages of
    its own after the reply, which look like calls that are missing, or another text in its place.
    """
    if not earlier.steps or earlier.turn != later.resumes:
        return None
    *steps, reply = _marks(earlier.steps, STEP)
    kept, left = _marks(later.kept, STEP), iter(steps)
    # Each `in` reads on from the last, so this keeps to their order.
    known = sum(1 for _ in takewhile(lambda mark: mark in left, kept))
    for place in reversed(range(min(known + 1, len(kept)))):
        if kept[place] == reply:
            added = sum(mark[0] == ASSISTANT for mark in kept[place + 1 :])
            rank = Rank.GAP + added - 1 if added else Rank.REWRITTEN
            return rank if not added or later.key(rank) else None
    # With nothing of the reply to go by, the same words may well be another customer's.
    if known < len(kept) - 1 or earlier.customer != later.customer:
        return None
    if next(key for rank, key in earlier.offers if rank == Rank.TRIMMED)[:STEP] in _marks(later.heads, STEP):
        return Rank.JOINED
    # A guardrail may be sent the same turn, but under another prompt and with no tools.
    is_agent = earlier.setting == later.setting or (earlier.tools and later.tools)
    is_answered = USER in later.trail[later.heard * MARK :: MARK]
    is_soon = later.started - earlier.ended <= _REPLACED_SECONDS
    return Rank.REPLACED if is_answered and is_agent and is_soon else None


def _marks(trail: bytes, size: int = MARK) -> list[bytes]:
    return [trail[start : start + size] for start in range(0, len(trail), size)]
