"""The rows that a list lacked although they pass its filters.

Within a conversation, they show that a test is too loose. Across conversations, they show that the rows are
not the same for everyone.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.worlds.learned.search.filters import Row, fits, folded, matches
from runback_replay.worlds.learned.search.pages import Listing, key_of
from runback_replay.worlds.learned.search.rows import Sighting
from runback_replay.worlds.learned.search_rules import REMEMBERED, Search

# Each list is held against at most this many rows of other conversations.
_MOST_ROWS = 400
_MOST_ABSENT = 10
_DISAGREEMENT_ALLOWED = 0.15


@dataclass(slots=True)
class Check:
    """One conversation's list. `own` and `foreign` are the rows that it lacked, by who saw them.

    `confirmed`: it had a row just as another conversation saw it. `altered`: it had one that differed.
    `unlike`: it began with another row than the same call gave the conversation before.
    """

    conversation: int
    listing: Listing
    own: list[Row] = field(default_factory=list)
    foreign: list[Row] = field(default_factory=list)
    confirmed: bool = False
    altered: bool = False
    unlike: bool = False


def check_lists(search: Search, listings: Sequence[tuple[int, Listing]]) -> list[Check]:
    remembered = [name for name, rule in search.filters.items() if rule.test in REMEMBERED]
    own: dict[int, dict[str, Sighting]] = {}
    seers: dict[str, set[int]] = {}
    everyone: dict[str, Sighting] = {}
    for conversation, listing in listings:
        context = [listing.query.wanted.get(name) for name in remembered]
        for row in list(listing.positions.values())[:_MOST_ROWS]:
            name = f"{folded(row)} {context}"
            own.setdefault(conversation, {})[name] = everyone[name] = Sighting(row, listing.query.wanted)
            seers.setdefault(name, set()).add(conversation)
    sample = dict(list(everyone.items())[:: -(-len(everyone) // _MOST_ROWS) or 1])
    checks = []
    beginnings: dict[str, str] = {}
    for conversation, listing in listings:
        check, wanted = Check(conversation, listing), listing.query.wanted
        rows = {key_of(search, row): row for row in listing.positions.values()}
        if 0 in listing.positions:
            first = key_of(search, listing.positions[0])
            check.unlike = beginnings.get(listing.query.name, first) != first
            beginnings[listing.query.name] = first
        mine = dict(list(own.get(conversation, {}).items())[:_MOST_ROWS])
        for name, each in (sample | mine).items():
            known = all(name in each.wanted for name in remembered if name in wanted)
            if not (known and matches(search, wanted, each.row) and fits(search, wanted, each.wanted)):
                continue
            listed = rows.get(key_of(search, each.row))
            if listed is None:
                absent = check.own if name in mine else check.foreign
                absent += [each.row] if len(absent) < _MOST_ABSENT else []
            elif seers[name] != {conversation}:
                check.confirmed |= listed == each.row
                check.altered |= listed != each.row
        checks.append(check)
    return checks


@dataclass(frozen=True, slots=True)
class Agreement:
    """How many lists bore out what other conversations saw, and how many went against it."""

    shared: bool | list[str]
    agreeing: int
    differing: int

    @property
    def varies(self) -> bool:
        return self.differing > _DISAGREEMENT_ALLOWED * (self.agreeing + self.differing)


def agreement(search: Search, checks: Sequence[Check]) -> Agreement:
    """Rows are shared only on evidence, since a tool may answer for whoever is signed in.

    One customer who comes back also agrees with themselves. So unless most conversations are linked by rows
    in common, a call has to name what all the agreeing calls named, such as the account.
    """

    def differs(check: Check) -> bool:
        lacks = check.listing.complete and any(
            matches(search, check.listing.query.wanted, r) for r in check.foreign
        )
        return lacks or check.unlike or (check.altered and not check.confirmed)

    agreeing = [check for check in checks if check.confirmed and not differs(check)]
    found = Agreement(False, len(agreeing), sum(map(differs, checks)))
    if found.varies or len(agreeing) < ENOUGH:
        return found
    picking = [name for name, rule in search.filters.items() if rule.test in ("equal", "context")]
    named = [name for name in picking if all(name in check.listing.query.wanted for check in agreeing)]
    return Agreement(named or _are_linked(search, checks), found.agreeing, found.differing)


def _are_linked(search: Search, checks: Sequence[Check]) -> bool:
    """Whether a third of the conversations, with different filters, are joined by rows that they both saw."""
    groups: dict[int | str, int | str] = {}

    def root(member: int | str) -> int | str:
        while groups.setdefault(member, member) != member:
            groups[member] = member = groups.setdefault(groups[member], groups[member])
        return member

    full = [check for check in checks if check.listing.positions]
    for check in full:
        for row in check.listing.positions.values():
            groups[root(key_of(search, row))] = root(check.conversation)
    sizes = Counter(root(conversation) for conversation in {check.conversation for check in full})
    largest = max(sizes.values(), default=0)
    return largest >= ENOUGH and 3 * largest >= sizes.total()
