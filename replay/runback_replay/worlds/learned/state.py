"""What one trial's world has to go on, and what has happened in it so far."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import compress, count, starmap, zip_longest
from operator import attrgetter, eq, ne
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import field_name, is_id, leaves, names_an_id
from runback_replay.basics.world import Answer
from runback_replay.grading.generated import mentions
from runback_replay.specs.scenario import WorldStart
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.cursors import Cursors
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.history import Address, Event, History, Write, nearest
from runback_replay.worlds.learned.invented import Inventor, has_format
from runback_replay.worlds.learned.memory import Memory, ReadRows, finder
from runback_replay.worlds.learned.recorded import Recorded, call_key, ids_in
from runback_replay.worlds.learned.records import Records
from runback_replay.worlds.learned.rules import Rules, ToolRules

# Free text that is shorter than this may be part of a result by chance.
_OWN_WORDING = 12


class WorldState:
    """What one trial's learned world knows, and what has happened in it."""

    def __init__(
        self, rules: Rules, memory: Memory, history: History, start: WorldStart, time: datetime | None
    ) -> None:
        self.rules, self.memory, self.history = rules, memory, history
        self.records = Records(rules, memory, history, start)
        self.inventor = Inventor(time)
        self.writes_done: list[Write] = []
        self.log: dict[str, list[Json]] = {}
        # What the agent was told by the calls that were accepted.
        self.answers: list[str] = []
        # The writes that were accepted although no rule could vouch for it.
        self.presumed: list[str] = []
        # The call that is being answered, whose tool's format the answer takes.
        self.call: tuple[str, JsonObject] = ("", {})
        # The cursors that each search has handed out.
        self.cursors: dict[str, Cursors] = {}
        # A team's answers to each tool, as of the scenario's start.
        self.supplied: Callable[[str], list[Recorded]] = lambda _: []
        self._rewordings: dict[str, str] = {}
        self._asked: Counter[tuple[str, int]] = Counter()

    def scope(self, arguments: JsonObject, **names: Any) -> Scope:
        reads = self.history.kept("rows", lambda: ReadRows(self.history.untouched_reads))
        world = {
            "find": finder(self.records.rows, reads, lambda clue: self.memory.rows(clue)),
            "new_id": self.inventor.new_id,
            "now": self.inventor.now,
        }
        known = {name: value for name, value in names.items() if value is not None}
        return Scope({**self.records.lookups(), **world, "args": arguments, **known})

    def disturbances(self, arguments: JsonObject, content: str) -> list[Write]:
        """The edits and the writes so far that may have made a recorded result untrue."""
        return [
            write
            for write in (*self.records.edits, *self.writes_done)
            if write.may_change(arguments, content)
        ]

    def is_edited(self, arguments: JsonObject, content: str) -> bool:
        return self.records.complete or any(
            edit.may_change(arguments, content) for edit in self.records.edits
        )

    def own_entries(self, tool: str, arguments: JsonObject) -> list[Event]:
        return self.history.by_call.get(call_key(tool, arguments), [])

    def like_entries(self, tool: str, arguments: JsonObject) -> list[Event]:
        """The recording's calls of the tool. Of very many, those near this stage or with one of its ids."""

        def index() -> dict[str, list[Event]]:
            found = defaultdict(list)
            for entry in self.history.by_tool.get(tool, ()):
                for name in ("", *ids_in(entry.action.arguments)):
                    found[name].append(entry)
            return found

        by_id, stage = self.history.kept(("ids", tool), index), len(self.writes_done)
        alike = {e.place: e for name in ("", *ids_in(arguments)) for e in nearest(by_id.get(name, ()), stage)}
        return [alike[place] for place in sorted(alike)]

    def has_done(self, writes: Sequence[Write]) -> bool:
        """Whether the trial has made just these calls."""
        done = self.writes_done
        is_possible = len(writes) == len(done) and _calls(writes[-1:]) == _calls(done[-1:])
        return is_possible and _calls(writes) == _calls(done)

    def own_entry(self, tool: str, arguments: JsonObject) -> Event | None:
        """This call in the recording, after the same writes. A repeated call has its answers in turn."""
        done, asked = self.writes_done, ids_in(arguments)

        def is_after_the_same_that_matter(entry: Event) -> bool:
            then, now = (
                (w.call for w in writes if w.may_change(arguments, entry.action.content, asked))
                for writes in _between_like_ends(entry.writes_done, done)
            )
            return all(starmap(eq, zip_longest(then, now)))

        own = nearest(self.own_entries(tool, arguments), len(done))
        entries = [entry for entry in own if not self.is_edited(arguments, entry.action.content)]
        fitting = [entry for entry in entries if self.has_done(entry.writes_done)]
        fitting = fitting or list(filter(is_after_the_same_that_matter, entries))
        if not fitting:
            return None
        turn = (fitting[0].action.call, len(self.writes_done))
        self._asked[turn] += 1
        return fitting[min(self._asked[turn], len(fitting)) - 1]

    def spelled(self, value: Json) -> str:
        """The value as the tool that is being called would write it."""
        name, arguments = self.call
        result = self.rules.tool(name).result
        text = result.write(value, arguments) if result else None
        return results.write(value, self.rules.style) if text is None else text

    def answer(self, value: Any, *, sure: bool, refused: bool = False) -> Answer:
        content = self.spelled(templates.shown(value))
        sure = sure and not templates.has_guess(value) and not self.inventor.is_new(content)
        return Answer(content, "derived" if sure else "guessed", refused)

    def reword(self, texts: Mapping[str, tuple[Json, Json]]) -> None:
        """From now on, recorded results have the agent's own free text in place of the recorded agent's."""
        self._rewordings |= {
            old: new
            for old, new in texts.values()
            if isinstance(old, str) and isinstance(new, str) and old != new and old
        }

    def recorded(self, action: Recorded, *, sure: bool = True) -> Answer:
        value = new = action.value if self._rewordings else None
        for place, leaf in leaves(value):
            for old, text in self._rewordings.items():
                if isinstance(leaf, str) and (leaf == old or (len(old) >= _OWN_WORDING and old in leaf)):
                    new = paths.put(new, place, leaf.replace(old, text))
        if new != value:
            return self.answer(new, sure=sure, refused=action.refused)
        return Answer(action.content, "recorded" if sure else "guessed", action.refused)

    def error(self, message: str) -> Any:
        return templates.fill(self.rules.error, Scope({"message": message}))

    def unknown(self) -> Answer:
        content = self.answer(self.error("this information is not available right now"), sure=False).content
        return Answer(content, "unknown")

    def missing(self, address: Address, scope: Scope) -> Answer | None:
        """The refusal of a key that does not exist, or that is not spelled as the collection's keys are."""
        collection = self.rules.collections.get(address[0])
        wording = collection.missing if collection else None
        if not self.records.is_missing(address):
            spelling = collection.key_format if collection and wording else None
            if not spelling or self.records.glimpse(address) or has_format(address[1], spelling):
                return None
        if wording is None:
            return self.answer(
                self.error(f"{address[1]} not found"), sure=self.records.complete, refused=True
            )
        return self.answer(templates.fill(wording, scope.with_names(key=address[1])), sure=True, refused=True)

    def misspelt(self, tool: ToolRules, arguments: JsonObject, address: Address | None) -> Answer | None:
        """The refusal of a write whose key, or another id in it, is not spelled as such ids always were."""
        given = [(arguments.get(name), spelling) for name, spelling in tool.formats.items()]
        if address and tool.creates is None and self.records.glimpse(address) is None:
            collection = self.rules.collections.get(address[0])
            given[:0] = [(address[1], collection.key_format)] if collection and collection.key_format else []
        for value, spelling in given:
            if isinstance(value, str) and not has_format(value, spelling) and not self._was_shown(value):
                return self.answer(self.error(f"{value} not found"), sure=False, refused=True)
        return None

    def _was_shown(self, text: str) -> bool:
        """Whether the backend has used the text as an id, so that the format is wider than was learned."""
        if any(address[1] == text for address in self.records.local()):
            return True
        recorded = [entry.action for entry in self.history.entries if not entry.action.refused]
        contents = [*self.answers, *(action.content for action in recorded)]
        if is_id(text) and not text.isdigit() and any(mentions(content, text) for content in contents):
            return True
        # A word or a number, such as a card's last digits, is an id only under a name that says so.
        return any(
            str(leaf) == text and names_an_id(field_name(place))
            for value in (
                *map(results.read, self.answers),
                *(part for action in recorded for part in (action.value, action.arguments)),
            )
            for place, leaf in leaves(value)
        )

    def refusal(self, tool: ToolRules, scope: Scope, *, sure: bool) -> Answer | None:
        met = [rule for rule in tool.refuses if rule.when and scope.holds(rule.when)]
        if not met:
            return None
        rule = min(met, key=lambda rule: rule.guess)
        # Which of two faults a backend reports first is not known.
        alone = all(other.says == rule.says for other in met)
        return self.answer(
            templates.fill(rule.says, scope), sure=sure and alone and not rule.guess, refused=True
        )

    def accepts(self, tool: ToolRules, scope: Scope) -> bool:
        """Whether the rules rule out every refusal that was seen, and all that they assume is so."""
        return all(rule.when and scope.holds(rule.when) is False for rule in tool.refuses) and all(
            scope.holds(condition) for condition in tool.assumes
        )


def _calls(writes: Iterable[Write]) -> list[str]:
    return list(map(attrgetter("call"), writes))


def _between_like_ends(
    one: Sequence[Write], other: Sequence[Write]
) -> tuple[Sequence[Write], Sequence[Write]]:
    """The two without the writes that they start and end with alike."""
    shorter = min(len(one), len(other))
    start = next(compress(count(), map(ne, one, other)), shorter)
    end = min(next(compress(count(), map(ne, reversed(one), reversed(other))), shorter), shorter - start)
    return one[start : len(one) - end], other[start : len(other) - end]
