"""Which writes are optional: notes, logs and tags that successes of the same job make only sometimes.

That a write is made only sometimes is not enough, since so is a ticket that some faults call for. It must
also be named as a note, or have the shape of one and go with several jobs whatever the customer says.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import ids_in_text, is_id, is_number, leaves, names_an_id, words
from runback_replay.mining.notes import asks_for, is_annotation, names_what_it_adds, subject_of
from runback_replay.mining.similar import Requests, word_set
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.examples import Traffic
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tool_names import kind_from_description, plain_words

_MONEY = frozenset(
    """amount balance bill cash cents charge compensation cost coupon credit debit discount fee invoice money
    pay payment points price refund transfer voucher importe monto reembolso pago betrag gutschrift montant
    remboursement valor""".split()
)
_PUBLISHED = frozenset("notify public publish recipient recipients reply send visibility".split())
_OUTWARD = re.compile(r"\b(e ?mail|sms|to|phone)\b")
_NOTING = frozenset("add append log record save store write".split())
_INTERNAL = re.compile(r"\b(intern[aeo]?l?[ns]?|private|staff)\b", re.IGNORECASE)
# A write that goes with this share of some kind of conversation belongs to it. Agents forget now and then.
_ALWAYS = 0.9
_MOST_WORDS = 12
# Shorter text may turn up in a result by chance.
_OWN_WORDING = 12


@dataclass(frozen=True)
class _Success:
    """A conversation that did not fail. `done` are its writes and hand-offs."""

    task: str | None
    labelled: bool
    text: str
    done: frozenset[str]

    @cached_property
    def words(self) -> frozenset[str]:
        return word_set(self.text)


def find_optional(rules: Rules, traffic: Traffic) -> dict[str, dict[str, Any]]:
    """The keys to add to each tool's rules."""
    calls: dict[str, list[Recorded]] = defaultdict(list)
    successes = []
    for actions, asked in zip(traffic.conversations, traffic.requests, strict=True):
        done = [a for a in actions if not a.refused and rules.kind(a.tool) in ("write", "handoff")]
        for action in done:
            calls[action.tool].append(action)
        if asked.outcome != "failure":
            tools = frozenset(action.tool for action in done)
            successes.append(_Success(asked.task, asked.outcome == "success", asked.text, tools))
    writes = [spec for name, spec in traffic.specs.items() if rules.kind(name) == "write"]
    candidates = [spec for spec in writes if not _has_consequences(spec, calls[spec.name])]
    notes = {spec.name for spec in candidates if is_annotation(spec)}
    found = {}
    for spec in candidates:
        keys = _Use(spec, rules, calls[spec.name], successes, notes).keys()
        if keys and _is_shown(rules, spec.name, traffic):
            advice = "a read shows it, so it is demanded; if no job needs it, add `optional: true`"
            keys = {"doubt": f"{keys['evidence']}, but {advice}"} if spec.name in notes else {}
        elif keys:
            keys["evidence"] = f"{rules.tools[spec.name].evidence}; optional, as {keys['evidence']}"
        found[spec.name] = keys
    return found


def _has_consequences(spec: ToolSpec, calls: Sequence[Recorded]) -> bool:
    """Whether it may move money or reach the customer. Any quantity may be money, or hours to be billed."""
    schemas = arguments.properties(spec)
    given = [(str(place[-1]), leaf) for call in calls for place, leaf in leaves(call.arguments)]
    numbers = {name for name, leaf in given if is_number(leaf)}
    numbers |= {name for name, schema in schemas.items() if schema.get("type") in ("number", "integer")}
    names = [name for name in {*schemas, *(name for name, _ in given)} if not names_an_id(name)]
    worded = any(not (_MONEY | _PUBLISHED).isdisjoint(words(name)) for name in (spec.name, *names))
    return worded or not all(map(names_an_id, numbers))


def _is_shown(rules: Rules, name: str, traffic: Traffic) -> bool:
    """Whether a read shows what the write does: by its rules, its record's fields, or a later result."""
    tool = rules.tools[name]
    if tool.sets or tool.appends or tool.also or tool.deletes or tool.creates is not None:
        return True
    collection = rules.collections.get(tool.collection or "")
    if collection and any(names_what_it_adds(name, field) for field in collection.fields):
        return True
    return tool.evidence.startswith(("changed", "a read gave")) or _is_read_back(rules, name, traffic)


def _is_read_back(rules: Rules, name: str, traffic: Traffic) -> bool:
    """Whether its text is a value in a later result, or part of one about the same id."""
    written: set[str] = set()
    about: dict[str, set[str]] = defaultdict(set)
    for actions in traffic.conversations:
        shown: list[str] = []
        for action in (action for action in actions if not action.refused):
            if rules.kind(action.tool) == "read":
                texts = [leaf for _, leaf in leaves(action.value) if isinstance(leaf, str)]
                shown.append("\n".join(texts))
                own = (text for key in ids_in(action.arguments) for text in about.get(key, ()))
                if not written.isdisjoint(texts) or any(text in shown[-1] for text in own):
                    return True
            elif action.tool == name:
                for text in map(action.arguments.get, rules.tools[name].free_text):
                    # What a note only quotes from a result will be in that result again.
                    if isinstance(text, str) and len(text) >= _OWN_WORDING and text not in "\n".join(shown):
                        written.add(text)
                        for key in ids_in(action.arguments):
                            about[key].add(text)
    return False


class _Use:
    """How the successes used one write."""

    def __init__(
        self,
        spec: ToolSpec,
        rules: Rules,
        calls: Sequence[Recorded],
        successes: Sequence[_Success],
        notes: set[str],
    ) -> None:
        self._spec, self._name, self._calls = spec, spec.name, calls
        self._free_text = rules.tools[spec.name].free_text
        self._is_note = spec.name in notes
        self._aside = notes | {spec.name}
        self._successes = successes

    def keys(self) -> dict[str, Any]:
        if not (self._is_note or self._has_the_shape_of_a_note()):
            return {}
        asked_by = subject_of(self._spec) if self._is_note else []
        rest = [s for s in self._successes if not asks_for(self._name, asked_by, s.text, s.words)]
        needed_with = self._always_with(rest)
        rest = [success for success in rest if success.done.isdisjoint(needed_with)]
        telling = self._telling_words(rest)
        rest = [success for success in rest if success.words.isdisjoint(telling)]
        keys = {"optional": True, "asked_by": [*asked_by, *telling], "needed_with": needed_with}
        if self._is_note and not self._calls and self._successes:
            doubt = "it was never called; if a job needs it, or a read shows it, remove `optional`"
            return keys | {"evidence": "it is named as a note, and no success made one", "doubt": doubt}
        if self._is_note:
            evidence = self._within_tasks(rest) or self._within_jobs(rest, 1, 1)
        else:
            evidence = self._within_tasks(rest) or ("" if telling else self._within_jobs(rest, 3, 2))
            keys["doubt"] = (
                "only the traffic suggests that it is a note; if a job needs it, remove `optional`"
            )
        return keys | {"evidence": evidence} if evidence else {}

    def _has_the_shape_of_a_note(self) -> bool:
        """It takes text about a record, sends it to nobody, and gives no reference to pass on."""
        names = {name for call in self._calls for name in call.arguments}
        worded = (*words(self._name), *plain_words(self._spec.description or "")[:1])
        verbs = {word.removesuffix("s") for word in worded if kind_from_description(word)}
        if set(self._free_text) <= {"reason"} or not verbs <= _NOTING:
            return False
        return not any(_OUTWARD.search(" ".join(words(name))) for name in (self._name, *names)) and all(
            all(name in self._free_text or is_id(value, name) for name, value in call.arguments.items())
            and all(token in call.call for token in ids_in_text(call.content))
            for call in self._calls
        )

    def _job(self, success: _Success) -> frozenset[str]:
        return success.done - self._aside

    def _counts(self, groups: Iterable[tuple[object, _Success]]) -> dict[Any, Counter[bool]]:
        counts: dict[Any, Counter[bool]] = defaultdict(Counter)
        for group, success in groups:
            counts[group][self._name in success.done] += 1
        return counts

    def _within_tasks(self, successes: Sequence[_Success]) -> str:
        """Labelled successes of one task that did all else alike show best what the task can do without."""
        counts = self._counts(((s.task, self._job(s)), s) for s in successes if s.task and s.labelled)
        repeated = [count for count in counts.values() if count[True] and count.total() > 1]
        split = sum(bool(count[False]) for count in repeated)
        if split < 3 or 2 * split < len(repeated):
            return ""
        return f"in {split} of {len(repeated)} tasks one success made it and another did not"

    def _within_jobs(self, successes: Sequence[_Success], each_way: int, jobs: int) -> str:
        counts = self._counts((self._job(success), success) for success in successes)
        mixed = [job for job, count in counts.items() if min(count[True], count[False]) >= each_way]
        # Conversations with no other write are of many kinds, and in some of them it may be the whole job.
        if frozenset() in mixed and not (self._is_note and self._is_incidental_alone(successes)):
            mixed.remove(frozenset())
        made, total = sum(counts[job][True] for job in mixed), sum(counts[job].total() for job in mixed)
        if len(mixed) < jobs or made >= _ALWAYS * total:
            return ""
        return f"{made} of {total} successes of the same jobs made it unasked"

    def _is_incidental_alone(self, successes: Sequence[_Success]) -> bool:
        if _INTERNAL.search(f"{' '.join(words(self._name))} {self._spec.description}"):
            return True
        alone = [success for success in successes if not self._job(success)]
        requests: Requests[bool] = Requests()
        for success in alone:
            requests.add(success.words, self._name in success.done)
        made = [success for success in alone if self._name in success.done][-50:]
        return 2 * sum(bool(requests.like(success.words, 4, 0.6)[False]) for success in made) >= len(made)

    def _always_with(self, successes: Sequence[_Success]) -> list[str]:
        """The writes after which the policy seems to call for it."""
        counts = self._counts((tool, s) for s in successes for tool in self._job(s))
        made = sum(self._name in success.done for success in successes)
        return sorted(
            tool
            for tool, count in counts.items()
            if _is_habit(count, (made - count[True]) / max(len(successes) - count.total(), 1), len(counts))
        )

    def _telling_words(self, successes: Sequence[_Success]) -> list[str]:
        """The customer's words after which it was nearly always made, more often than its job explains."""
        jobs = self._counts((self._job(success), success) for success in successes)
        rates = {job: count[True] / count.total() for job, count in jobs.items()}
        found: list[str] = []
        while len(found) < _MOST_WORDS:
            counts = self._counts((word, success) for success in successes for word in success.words)
            likely = {w for w, count in counts.items() if count[True] >= max(3, _ALWAYS * count.total())}
            usual: Counter[str] = Counter()
            for success in successes:
                usual.update(dict.fromkeys(success.words & likely, rates[self._job(success)]))
            telling = [w for w in likely if _is_habit(counts[w], usual[w] / counts[w].total(), len(counts))]
            if not telling:
                return found
            found.append(max(telling, key=lambda word: (counts[word][True], len(word), word)))
            successes = [success for success in successes if found[-1] not in success.words]
        return found


def _is_habit(count: Counter[bool], usual: float, tried: int) -> bool:
    """Whether it was made nearly always, and too often for luck in one of `tried` groups.

    Luck is taken to be at least even, since a job's rate is an average over requests that differ.
    """
    share, luck = count[True] / count.total(), min(max(usual, 0.5), 0.99)
    if share < _ALWAYS or share <= luck:
        return False
    # Chernoff's bound on the binomial tail.
    missed = (1 - share) * math.log((1 - share) / (1 - luck)) if share < 1 else 0
    return count.total() * (share * math.log(share / luck) + missed) >= math.log(tried / 0.05)
