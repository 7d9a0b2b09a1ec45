"""Where a call looks for a neighbour, and the candidates that it meets there, nearest first.

When many customers say the same things, most candidates are taken. A call passes those in one step, by the
link of a *rival*: a call like itself that stands nearer to them. Whatever the rival could not get, it cannot.
"""

from collections.abc import Callable, Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter

from runback_proxy.recorder.fingerprints import Fingerprint, Rank
from runback_proxy.recorder.graph import ANY_NUMBER, Entry, Graph, Node

# A link costs this for each rank of its evidence, and one more for each second between the calls.
RANK_COST = 1e10
# A call may seem to start before the one that it follows has ended, when two proxies' clocks differ.
SKEW_SECONDS = 30.0
# From the start of one attempt to that of the next. SDKs wait ten minutes for a reply.
RETRY_SECONDS = 900.0
OTHER_AGENT_SECONDS = 60.0
# How many calls with the same key are looked through, however common an opening is in the store.
MOST_LOOKS = 20_000
MOST_SKEWED = 64
_MOST_OVERLAPS = 300
# So many candidates are tried before a rival is asked, and so many rivals are asked at a time.
_FEW = 8
# More than a cost can be out by, as a float.
_ROUNDING = 1e-4
# The last byte of a hook's key. `AGAIN` is for a call that retries a request or resumes its turn.
OFFER, WANT, ASKED, FAILED, AGAIN = b"o", b"w", b"a", b"f", b"r"

# As plain numbers, which are quicker to reach.
AFTER_FAILURE, DECLARED_RETRY, HELD = int(Rank.AFTER_FAILURE), int(Rank.DECLARED_RETRY), int(Rank.HELD)
EXACT, SAME_WORDS, TRIMMED, GAP = int(Rank.EXACT), int(Rank.SAME_WORDS), int(Rank.TRIMMED), int(Rank.GAP)
# The same words under the same explicit id. It has a key of its own, where no other customer is in the way.
SAME_ID = EXACT + 0.5
# The best that a look by turn can find. No want has this rank.
BY_TURN = int(Rank.REWRITTEN)
_GAPS = (GAP, GAP + 1, GAP + 2)
# For the ranks at which a cost is just the time between the calls and a penalty: the possible penalties.
_PENALTIES: dict[float, tuple[float, ...]] = {
    AFTER_FAILURE: (0, RETRY_SECONDS),
    DECLARED_RETRY: (0,),
    EXACT: (0,),
    **dict.fromkeys((SAME_WORDS, *_GAPS), (0, OTHER_AGENT_SECONDS)),
}

# One way to look for a neighbour: the rank, the key that it would be hooked on, and the time to look from.
Lookup = tuple[float, bytes, float]


def backwards(fingerprint: Fingerprint) -> Iterator[Lookup]:
    started = fingerprint.started
    yield AFTER_FAILURE, fingerprint.asks + FAILED, started
    if fingerprint.retried:
        yield from ((DECLARED_RETRY, key + ASKED, started) for key in filings(fingerprint))
    for rank, key, _ in fingerprint.wants:
        if rank == SAME_WORDS and fingerprint.name:
            yield SAME_ID, key + fingerprint.name + OFFER, started
        yield rank, key + OFFER, started
        if rank == TRIMMED and fingerprint.resumes:
            yield BY_TURN, fingerprint.resumes + ASKED, started


def forwards(fingerprint: Fingerprint) -> list[Lookup]:
    started, ended = fingerprint.started, fingerprint.ended
    lookups = [(rank, key + WANT, ended) for rank, key in offers(fingerprint)]
    if not fingerprint.answered:
        return [*((AFTER_FAILURE, key + ASKED, started) for key in filings(fingerprint)), *lookups]
    again = fingerprint.filed + AGAIN
    if fingerprint.steps:
        lookups.append((BY_TURN, again, started))
    lookups.append((DECLARED_RETRY, again, started))
    return lookups


def offers(fingerprint: Fingerprint) -> list[tuple[float, bytes]]:
    found: list[tuple[float, bytes]] = [*fingerprint.offers]
    if name := fingerprint.name:
        found += [(SAME_ID, key + name) for rank, key in found if rank == SAME_WORDS]
        found.sort(key=itemgetter(0))
    return found


def filings(fingerprint: Fingerprint) -> list[bytes]:
    """Where another attempt at the same request may be filed, which depends on its reply."""
    return [fingerprint.asks, fingerprint.turn] if fingerprint.turn else [fingerprint.asks]


def as_parent(cost: float) -> float:
    """A reply that some call goes on from did reach its client, so it was not the reason for a retry."""
    if RANK_COST <= cost < 2 * RANK_COST:
        return cost + 20 * RANK_COST
    return cost


class Search:
    """One call's look for a neighbour. `limit` is the cost to beat.

    `is_sure` says whether a call has had its own look, this way and at a given rank.
    """

    def __init__(
        self, graph: Graph, node: Node, is_sure: Callable[[Node, float], bool], *, forwards: bool
    ) -> None:
        self._graph, self._node, self._is_sure, self._forwards = graph, node, is_sure, forwards
        self.limit = node.next_cost if forwards else node.previous_cost
        self.best: tuple[Node, float] | None = None

    def nearby(self, rank: float, key: bytes, at: float) -> Iterator[tuple[float, Node]]:
        """Candidates with their distance, for as long as one could still beat the limit."""
        least, forwards = self._least(rank), self._forwards
        if least >= self.limit:
            return
        horizon = RETRY_SECONDS if rank < HELD else RANK_COST / 2
        most = _MOST_OVERLAPS if rank in (TRIMMED, BY_TURN) else MOST_LOOKS
        for tried, (seconds, node) in enumerate(self._graph.walk(key, at, forwards=forwards)):
            if seconds > horizon or least + seconds >= self.limit or tried == most:
                break
            if tried == _FEW and rank in _PENALTIES:
                yield from self._in_crowd(rank, key, at, horizon)
                break
            yield seconds, node
        if not forwards and least + 1 >= self.limit:
            return
        for seconds, node in islice(self._graph.walk(key, at, forwards=not forwards), MOST_SKEWED):
            distance = 1 + 10 * seconds if seconds else 0
            if seconds > SKEW_SECONDS or least + distance >= self.limit:
                break
            yield distance, node

    def _least(self, rank: float) -> float:
        return as_parent(rank * RANK_COST) if self._forwards else rank * RANK_COST

    def _in_crowd(self, rank: float, key: bytes, at: float, horizon: float) -> Iterator[tuple[float, Node]]:
        """How far a rival has looked depends on a candidate's rank and penalty, so each has a walk."""
        # The same key serves a call that comes after a gap.
        ranks = (rank, *_GAPS) if self._forwards and rank == SAME_WORDS else (rank,)
        floors = [self._least(each) + penalty for each in ranks for penalty in _PENALTIES[each]]
        walks = [self._priced(floor, self._past_rivals(rank, key, at, floor), at) for floor in floors]
        for cost, entry in islice(merge(*walks, key=itemgetter(0)), MOST_LOOKS):
            if cost >= self.limit:
                return
            if entry and abs(entry[0] - at) <= horizon:
                yield abs(entry[0] - at), self._graph.nodes[entry[1]]

    @staticmethod
    def _priced(floor: float, entries: Iterator[Entry], at: float) -> Iterator[tuple[float, Entry | None]]:
        # This keeps `merge` from starting a walk whose turn may never come.
        yield floor, None
        for entry in entries:
            yield floor + abs(entry[0] - at), entry

    def _past_rivals(self, rank: float, key: bytes, at: float, floor: float) -> Iterator[Entry]:
        """The hooks on `key`, but for those that a rival would have if they cost `floor` and their time."""
        forwards, sign = self._forwards, 1 if self._forwards else -1
        beyond, rivals = self._graph.beyond, self._rivals_key(rank, key)
        entry = beyond(key, (at, ANY_NUMBER), forwards)
        asked = at, self._node.number
        while entry and (rank >= HELD or abs(entry[0] - at) <= RETRY_SECONDS):
            # As a time that grows in the direction of the walk.
            reach, partner = sign * entry[0] - 2 * _ROUNDING, None
            for _ in range(_FEW):
                hook = beyond(rivals, asked, forwards)
                if not hook or sign * hook[0] >= sign * entry[0]:
                    break
                asked, rival = hook, self._graph.nodes[hook[1]]
                cost = rival.next_cost if forwards else rival.previous_cost
                if (edge := sign * hook[0] + (cost - floor) - _ROUNDING) > reach and self._is_rival(
                    rival, rank, key
                ):
                    reach, partner = edge, rival.next if forwards else rival.previous
            if reach > sign * entry[0]:
                asked = sign * reach, 0 if forwards else ANY_NUMBER
                if not (entry := beyond(key, asked, forwards)):
                    return
            # A log may give hundreds of calls the same second. The one after the rival's is most likely free.
            if partner and (tied := beyond(key, (entry[0], partner), forwards)) and tied[0] == entry[0]:
                yield tied
            for _ in range(_FEW):
                yield entry
                if not (entry := beyond(key, entry, forwards)):
                    return

    def _rivals_key(self, rank: float, key: bytes) -> bytes:
        own = self._node.fingerprint
        if rank >= HELD:
            return key[:-1] + (OFFER if self._forwards else WANT)
        if rank == AFTER_FAILURE:
            return own.asks + FAILED if self._forwards else own.filed + ASKED
        return key[:-1] + (ASKED if self._forwards else AGAIN)

    def _is_rival(self, node: Node, rank: float, key: bytes) -> bool:
        """Whether it can link to each of this call's candidates that lie beyond it, at no more penalty."""
        own, other = self._node.fingerprint, node.fingerprint
        if node is self._node or own.aside != other.aside or (other.name and not own.name):
            return False
        if rank > EXACT and own.tools != other.tools:
            return False
        if rank < HELD and own.asks != other.asks:
            return False
        if self._forwards:
            is_alike = own.answered == other.answered and own.ended <= other.ended
        else:
            is_alike = own.retried == other.retried if rank < HELD else other.key(rank) == key[:-1]
        return is_alike and self._is_sure(node, rank)
