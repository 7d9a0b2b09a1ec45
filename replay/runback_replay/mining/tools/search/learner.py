"""From a read's recorded calls to its `search` in tools.yaml."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from runback_proxy import jsontext
from runback_proxy.messages import ToolSpec
from runback_replay.basics import paths
from runback_replay.basics.values import words
from runback_replay.basics.wording import count
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.mining.tools.examples import MOST_EXAMPLES
from runback_replay.mining.tools.search import absences, paging
from runback_replay.mining.tools.search.absences import Check
from runback_replay.mining.tools.search.calls import Call, Shape, find_key, find_none, find_shape
from runback_replay.mining.tools.search.counts import find_count
from runback_replay.mining.tools.search.filters import Argument, FilterFinder, stricter, unshown
from runback_replay.worlds.learned.expressions import spell
from runback_replay.worlds.learned.history import Event, read_history
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.search.filters import Row, folded, is_unset, matches, passes, sort_key
from runback_replay.worlds.learned.search.pages import Listing, Listings, Page, key_of, page_of, query_of
from runback_replay.worlds.learned.search_rules import Filter, Search
from runback_replay.worlds.learned.templates import hole

_MOST_UNEXPLAINED = 3
_MOST_ROWS = 50
_MOST_OPTIONAL_FIELDS = 100


def learn_searches(
    rules: Rules, specs: Mapping[str, ToolSpec], conversations: Sequence[Sequence[Recorded]]
) -> dict[str, dict[str, Any]]:
    """The keys to add to each read that is a search, or that counts what a search finds."""
    calls = _reads(rules, conversations)
    learners = {
        name: _Learner(rules, specs.get(name, ToolSpec(name)), found) for name, found in calls.items()
    }
    learned = {name: keys for name, learner in learners.items() if (keys := learner.learn())}
    lists = {name: (learners[name].search, learners[name].listings) for name in learned}
    for name in calls.keys() - learned.keys():
        if found := find_count(calls[name], learners[name].defaults, lists):
            learned[name] = {"search": found}
    return learned


def _reads(rules: Rules, conversations: Sequence[Sequence[Recorded]]) -> dict[str, list[Call]]:
    """Each read's calls in the newest conversations, whole, since pages belong together."""
    found: dict[str, list[Call]] = {}
    for number, actions in reversed(list(enumerate(conversations))):
        wanted = {a.tool for a in actions if rules.kind(a.tool) == "read"}
        wanted = {name for name in wanted if len(found.get(name, ())) < MOST_EXAMPLES}
        entries = read_history(rules, actions).entries if wanted else []
        distinct: dict[tuple[str, str], Event] = {}
        for entry in (entry for entry in entries if entry.action.tool in wanted):
            distinct.setdefault((entry.action.call, entry.action.content), entry)
        for entry in reversed(list(distinct.values())[:MOST_EXAMPLES]):
            call = Call(number, entry.action, entry.action.value, entry.writes_done, entry.pristine)
            found.setdefault(entry.action.tool, []).append(call)
    return {name: calls[::-1] for name, calls in sorted(found.items())}


class _Learner:
    """Learns one tool's search, a few keys at a time."""

    def __init__(self, rules: Rules, spec: ToolSpec, calls: Sequence[Call]) -> None:
        self._rules, self._spec, self._calls = rules, spec, calls
        self._schemas = arguments.properties(spec)
        self._names = list(dict.fromkeys((*self._schemas, *(n for call in calls for n in call.arguments))))
        self.defaults = {**arguments.defaults(spec), **rules.tool(spec.name).defaults}
        self.search = Search.model_construct()
        self.listings: list[tuple[int, Listing]] = []

    def _set(self, **keys: Any) -> None:
        self.search = Search(**dict(self.search) | keys)

    def learn(self) -> dict[str, Any] | None:
        tool, shape = self._rules.tool(self._spec.name), find_shape(self._calls)
        # A record that holds a list is no search, unless a further argument may pick from that list.
        naming = 1 if tool.key else 0 if tool.lists else len(tool.where)
        if shape is None or len(self._names) <= naming:
            return None
        results = paging.results_of(self._calls, shape)
        if not self._learn_rows(shape, [result.rows for result in results if result.rows]):
            return None
        self._set(paging=paging.find_paging(results, self._schemas, self.search.key))
        if (size := self.search.paging.size) and size not in self.defaults:
            unsized = (len(result.rows) for result in results if result.call.arguments.get(size) is None)
            self._set(longest_unsized=max(unsized, default=0))
        envelope = paging.Envelope(self.search, results, self.defaults)
        self._set(**envelope.keys(shape))
        self._set(none=find_none(self._calls, shape, self.search))
        if envelope.unexplained > (_MOST_UNEXPLAINED if shape.items == "objects" else 1):
            return None
        self._learn_sizes()
        found = self._learn_filters()
        self._learn_order()
        checks = absences.check_lists(self.search, self._listed())
        agreed = self._tighten(found, checks)
        self._learn_cap(checks, shared=bool(agreed.shared))
        self._learn_cursors()
        self._set(shared=agreed.shared, evidence=self._evidence(agreed))
        self._learn_emptiness()
        keys: dict[str, Any] = {"search": self.search, "defaults": self.defaults}
        return keys | ({"varies": True} if agreed.varies and agreed.differing >= ENOUGH else {})

    def _learn_rows(self, shape: Shape, lists: list[list[Row]]) -> bool:
        """False where the items are too unlike each other to be rows."""
        rows = [row for rows in lists for row in rows]
        fields = [name for name in rows[0] if all(name in row for row in rows)]
        if not fields:
            return False
        others = [name for name in dict.fromkeys(name for row in rows for name in row) if name not in fields]
        if len(others) > _MOST_OPTIONAL_FIELDS:
            return False
        collection = self._rules.collections.get(self._rules.tool(self._spec.name).collection or "")
        key = {"entries": "key", "values": None}.get(shape.items)
        if shape.items == "objects":
            key = find_key(lists, fields, collection.key if collection else None)
        # `list_open_tickets` has a filter that takes no argument.
        named = {name: rows[0][name] for name in fields if rows[0][name] in words(self._spec.name)}
        only = {name: value for name, value in named.items() if all(row[name] == value for row in rows)}
        self._set(rows=shape.items, fields=fields, optional_fields=others, key=key, only=only)
        self._set(longest=max(map(len, lists)))
        return True

    def _pages(self) -> list[tuple[Call, Page]]:
        return [(c, page) for c in self._calls if (page := page_of(self.search, c.action, self.defaults))]

    def _is_pristine(self, call: Call) -> bool:
        collection = self._rules.tool(self._spec.name).collection
        return call.pristine and not any(
            w.alters_rows(self._rules, collection, self.search) for w in call.writes
        )

    def _listed(self) -> list[tuple[int, Listing]]:
        pages: dict[int, list[tuple[Page, bool]]] = {}
        for call, page in self._pages():
            if self._is_pristine(call):
                pages.setdefault(call.conversation, []).append((page, True))
        self.listings = [
            (conversation, listing)
            for conversation, found in pages.items()
            for listing in Listings(self.search, found).by_name.values()
        ]
        return self.listings

    def _learn_sizes(self) -> None:
        """A page that says there is more, or that other pages add to, is as long as the backend makes it."""
        search, pages = self.search, self._pages()
        paged = dict.fromkeys(search.paging.arguments)
        names = [
            (c.conversation, len(c.writes), jsontext.canonical({**c.arguments, **paged})) for c, _ in pages
        ]
        lists: dict[object, set[str]] = {name: set() for name in names}
        for name, (_, page) in zip(names, pages, strict=True):
            lists[name].update(key_of(search, row) for row in page.rows)
        cut = [
            (page.query.size, len(page.rows))
            for name, (_, page) in zip(names, pages, strict=True)
            if page.rows and (page.more or (page.is_first and len(page.rows) < len(lists[name])))
        ]
        usual = {length for asked, length in cut if asked is None}
        clipped = {length for asked, length in cut if asked and length < asked}
        most = max(usual) if usual and max(usual) == query_of(search, {}, {}).room else None
        self._set(most=most, longest_unsized=None if most else search.longest_unsized)
        self._set_paging(largest=search.longest if clipped == {search.longest} else None)

    def _set_paging(self, **keys: Any) -> None:
        self._set(paging=self.search.paging.model_copy(update=keys))

    def _learn_filters(self) -> dict[str, Argument]:
        search, pages = self.search, self._pages()
        rows = {folded(row): row for _, page in pages for row in page.rows[:_MOST_ROWS]}
        finder = FilterFinder(list(rows.values()), search.key)
        given = [
            {n: v for n, v in {**self.defaults, **c.arguments}.items() if not is_unset(v)} for c, _ in pages
        ]
        found: dict[str, Argument] = {}
        filters: dict[str, Filter] = {}
        for name in (name for name in self._names if name not in search.paging.arguments):
            uses = [
                (g[name], p.rows[:_MOST_ROWS]) for g, (_, p) in zip(given, pages, strict=True) if name in g
            ]
            argument = found[name] = Argument(name, self._schemas.get(name, {}), uses)
            if argument.is_sort:
                self._set(sorts=self.search.sorts | {name: {}})
                continue
            seen = [
                (call.conversation, jsontext.canonical({**g, name: None}), g.get(name), page.rows)
                for g, (call, page) in zip(given, pages, strict=True)
            ]
            filters[name] = finder.find(argument) or unshown(argument, seen, search.key)
            if argument.is_flag and filters[name].all == [True]:
                self.defaults.setdefault(name, False)
        required = arguments.required(self._spec, [call.action for call, _ in pages])
        first = [g for g, (_, page) in zip(given, pages, strict=True) if page.query.cursor is None]
        always = [
            name for name in filters if all(name in g and g[name] not in filters[name].all for g in first)
        ]
        # Without the account that every call named, a search would be of everybody's rows.
        needs = [
            n
            for n in always
            if n in required
            or filters[n].test == "context"
            or (filters[n].test == "equal" and not self._schemas)
        ]
        self._set(filters=filters, needs=needs)
        return found

    def _learn_order(self) -> None:
        if any(rule.test == "any_word" for rule in self.search.filters.values()):
            # Such rows come best match first.
            return
        pages = [page for _, page in self._pages()]
        sorts = {
            name: {
                value: order
                for value in sorted({page.query.sorts[name] for page in pages if name in page.query.sorts})
                if (order := self._order([p for p in pages if p.query.sorts.get(name) == value]))
            }
            for name in self.search.sorts
        }
        self._set(order=self._order([page for page in pages if not page.query.sorts]), sorts=sorts)

    def _order(self, pages: Sequence[Page]) -> str | None:
        """The field that neighbours are in order of, nine times in ten. A date goes before an id."""
        steps = {folded(list(pair)): pair for page in pages for pair in pairwise(page.rows[:_MOST_ROWS])}
        ranked = []
        for name in self.search.fields:
            field = paths.spell((name,))
            keys = [(sort_key(field, one), sort_key(field, other)) for one, other in steps.values()]
            up, down = sum(a < b for a, b in keys), sum(a > b for a, b in keys)
            # A status is in order by chance, when the rows are in order of age.
            varied = len({key for pair in keys for key in pair}) > ENOUGH and not name.startswith("-")
            if varied and max(up, down) >= max(ENOUGH + 1, 9 * min(up, down)):
                dated = keys[0][0][0] == "datetime"
                ranked.append(
                    (
                        (not min(up, down), abs(up - down) * (1 + dated / 4)),
                        field if up > down else f"-{field}",
                    )
                )
        return max(ranked, key=lambda found: found[0], default=(0, None))[1]

    def _tighten(self, found: Mapping[str, Argument], checks: Sequence[Check]) -> absences.Agreement:
        """Other conversations' rows count against a test only if they then prove to be everyone's."""
        loose, whole = self.search, [check for check in checks if check.listing.complete]
        self._set(filters=_tightened(loose, found, [(c, row) for c in whole for row in c.own + c.foreign]))
        agreed = absences.agreement(self.search, checks)
        if not agreed.shared:
            self._set(filters=_tightened(loose, found, [(c, row) for c in whole for row in c.own]))
        lacking = [c for c in whole if any(matches(self.search, c.listing.query.wanted, r) for r in c.own)]
        if 20 * len(lacking) > len(whole):
            doubted = {
                n: f.model_copy(update={"guess": bool(f.fields)}) for n, f in self.search.filters.items()
            }
            self._set(filters=doubted)
        return agreed

    def _learn_cap(self, checks: Sequence[Check], *, shared: bool) -> None:
        """With nothing to say that there is more, a cap shows as the longest lists lacking rows."""
        search = self.search
        cut = [
            page.query
            for check in checks
            for page in check.listing.pages[:1]
            if page.more is None and page.is_first and len(check.listing.positions) == page.query.room
            if any(matches(search, page.query.wanted, r) for r in check.own + shared * check.foreign)
        ]
        unsized = [query.room for query in cut if query.size is None]
        if len(unsized) > 1:
            self._set(most=unsized[0], longest_unsized=None)
        if sum(query.room < (query.size or 0) for query in cut) > 1:
            self._set_paging(largest=search.longest)

    def _learn_emptiness(self) -> None:
        """Of the lists whose rows no other list had shown, how many had no rows at all."""
        search = self.search
        keys = [
            {
                (search.shared is False and conversation, key_of(search, row))
                for row in listing.positions.values()
            }
            for conversation, listing in self.listings
        ]
        seen = Counter(key for each in keys for key in each)
        new = [each for each in keys if all(seen[key] == 1 for key in each)]
        self._set(often_empty=search.none is not None and 2 * new.count(set()) >= len(new) > 0)

    def _learn_cursors(self) -> None:
        search = self.search
        given = [
            (cursor, listing.positions[end - 1], end, listing.query.size)
            for _, listing in self.listings
            for end, cursor in listing.cursors.items()
            if end - 1 in listing.positions
        ]
        found = paging.find_cursor_spelling(search.paging, given)
        if search.paging.cursor and "cursor" not in search.places and search.key:
            found = found.model_copy(update={"cursor_is": hole(spell("last", (search.key,)))})
        self._set(paging=found)

    def _evidence(self, agreed: absences.Agreement) -> str:
        lists = f"the filters hold for the rows of {count(len(self._pages()), 'result')}"
        if not agreed.agreeing + agreed.differing:
            return f"{lists}; no two conversations asked for the same rows"
        return (
            f"{lists}; {agreed.agreeing} agreed with what other conversations saw, "
            f"and {agreed.differing} did not"
        )


def _tightened(
    search: Search, found: Mapping[str, Argument], absent: Sequence[tuple[Check, Row]]
) -> dict[str, Filter]:
    """Each test, made stricter for as long as that explains an absence and keeps every returned row."""
    filters = dict(search.filters)
    for name, rule in search.filters.items():
        cases = [(c.listing.query.wanted[name], row) for c, row in absent if name in c.listing.query.wanted]
        while cases := [(value, row) for value, row in cases if passes(rule, value, row)]:
            tried = [(sum(passes(v, *case) for case in cases), v) for v in stricter(rule)]
            better = (v for left, v in sorted(tried, key=lambda t: t[0]) if left < len(cases))
            argument = found[name]
            keeps = (
                v
                for v in better
                if all(
                    passes(v, x, r) or not passes(rule, x, r) for x, rows in argument.answered for r in rows
                )
            )
            if (variant := next(keeps, None)) is None:
                break
            rule = filters[name] = variant
    return filters
