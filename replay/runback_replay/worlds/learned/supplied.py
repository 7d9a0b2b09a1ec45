"""gaps.yaml: the answers that a team supplied for calls that the learned world could not answer."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.textfile import write_text
from runback_replay.basics import yamlfile
from runback_replay.basics.world import Answer
from runback_replay.basics.yamlfile import Section
from runback_replay.specs.expectation import Value
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.recorded import Recorded, call_key
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.state import WorldState

FILE = "gaps.yaml"
_HEADER = """\
Answers to calls that the learned world could not answer. `runback gaps` adds to this file, and `runback mine`
leaves it alone. After an edit, `runback gaps RUN --rerun` brings a run up to date."""


class SuppliedAnswer(Section):
    """What the backend says to one call. It holds in `scenarios`, or with none listed in all.

    `after` has the writes whose effect the result shows. A `guess` may be out of date. Nothing reads `note`.
    """

    tool: str
    arguments: dict[str, Value] = {}
    after: list[str] = []
    scenarios: list[str] = []
    note: str = ""
    result: Value = None
    refused: bool | None = None
    guess: bool = False

    @property
    def call(self) -> str:
        return call_key(self.tool, self.arguments)

    def action(self, rules: Rules) -> Recorded:
        """As if it had been recorded. A result that is not text is written as its tool would write it."""
        form = rules.tool(self.tool).result
        text = form.write(self.result, self.arguments) if form and not isinstance(self.result, str) else None
        content = results.write(self.result, rules.style) if text is None else text
        refused = results.sounds_refused(content, self.arguments)
        found = Recorded(self.tool, self.arguments, content, refused).in_format(form)
        return found if self.refused is None else replace(found, refused=self.refused)


class AnswersFile(Section):
    """gaps.yaml, and a file that a team has filled in. An entry with no `result` is still unanswered."""

    version: Literal[2]
    answers: list[SuppliedAnswer] = []


class Supplied:
    """A suite's supplied answers. Of two for the same call in the same circumstances, the later holds."""

    def __init__(self, answers: Iterable[SuppliedAnswer] = ()) -> None:
        self._answers: defaultdict[tuple[str, str | None], dict[tuple[str, ...], SuppliedAnswer]]
        self._answers = defaultdict(dict)
        self._by_tool: defaultdict[tuple[str, str | None], dict[str, SuppliedAnswer]] = defaultdict(dict)
        for answer in answers:
            if answer.result is not None:
                bare = answer.model_copy(update={"scenarios": [], "note": ""})
                scenarios: list[str | None] = [*answer.scenarios] or [None]
                for scenario in scenarios:
                    self._answers[answer.call, scenario][tuple(answer.after)] = bare
                    if not answer.after:
                        self._by_tool[answer.tool, scenario][answer.call] = bare

    @classmethod
    def load(cls, folder: Path) -> "Supplied":
        path = folder / FILE
        return cls(yamlfile.load(path, AnswersFile).answers if path.exists() else ())

    def save(self, folder: Path) -> None:
        answers = [answer.model_dump(exclude_defaults=True) for answer in self.entries()]
        write_text(folder / FILE, yamlfile.dump({"version": 2, "answers": answers}, header=_HEADER))

    def entries(self) -> list[SuppliedAnswer]:
        """In a fixed order, and with the scenarios that share an answer under one entry."""
        alike: dict[tuple[str, bool], tuple[SuppliedAnswer, list[str]]] = {}
        for (_, scenario), answers in self._answers.items():
            for answer in answers.values():
                key = jsontext.canonical(answer.model_dump()), scenario is None
                alike.setdefault(key, (answer, []))[1].extend([scenario] if scenario else [])
        entries = (a.model_copy(update={"scenarios": sorted(names)}) for a, names in alike.values())
        return sorted(entries, key=lambda answer: (answer.call, answer.after, answer.scenarios))

    @property
    def digest(self) -> str:
        """Empty when there are no answers."""
        entries = [answer.model_dump(exclude_defaults=True) for answer in self.entries()]
        text = jsontext.dumps(entries).encode(errors="replace")
        return hashlib.sha256(text).hexdigest()[:8] if entries else ""

    def at_start(self, rules: Rules, scenario: str, tool: str) -> list[Recorded]:
        """All that a tool is known to answer in a scenario before any write."""
        found = self._by_tool.get((tool, None), {}) | self._by_tool.get((tool, scenario), {})
        return [answer.action(rules) for answer in found.values()]

    def find(self, scenario: str, tool: str, arguments: JsonObject) -> list[SuppliedAnswer]:
        """The scenario's own come first."""
        if not self._answers:
            return []
        call = call_key(tool, arguments)
        return [a for name in (scenario, None) for a in self._answers.get((call, name), {}).values()]


def writes_before(world_state: WorldState, tool: str, arguments: JsonObject, content: str) -> list[str]:
    """The trial's writes so far that may have changed what this call gives, if it gave `content` before."""
    rules = world_state.rules
    follows = rules.tool(tool).follows
    return [
        write.call
        for write in world_state.writes_done
        if write.may_change(arguments, content)
        and not rules.tool(write.tool).optional
        and not (write.tool in follows and write.address and write.address[1] not in content)
    ]


def with_supplied(world_state: WorldState, own: Answer, answers: Sequence[SuppliedAnswer]) -> Answer:
    """The answer to a call that the world could not vouch for. One that a write has outdated is a guess."""
    done = {write.call for write in world_state.writes_done}
    fitting = [answer for answer in answers if done.issuperset(answer.after)]
    if not fitting:
        return own
    best = max(fitting, key=lambda answer: len(answer.after))
    action = best.action(world_state.rules)
    content, refused = action.content, action.refused
    if not best.guess and set(writes_before(world_state, best.tool, best.arguments, content)) <= {
        *best.after
    }:
        return Answer(content, "supplied", refused)
    return Answer(content, "guessed", refused) if own.source == "unknown" else own
