"""The ways to say what one reply told, from its exact facts down to its words."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from runback_replay.basics import values
from runback_replay.grading.figures import without_figures
from runback_replay.grading.shown import Cell
from runback_replay.grading.stances import declines, leaning, yes_or_no
from runback_replay.grading.told import Scalar, Wording
from runback_replay.grading.words import UNSPACED, key_words, language_of, name_stems, stems
from runback_replay.mining.answers.choosing import (
    ALWAYS,
    MOST_FACTS,
    NEARLY_ALL,
    asked_for,
    is_an_aside,
    likeliest,
    shares_of,
    with_its_list,
)
from runback_replay.mining.answers.facts import Found
from runback_replay.mining.answers.habits import Habits
from runback_replay.mining.answers.precedents import Peers
from runback_replay.mining.answers.questions import Question, asks_whether
from runback_replay.mining.answers.reading import Exchange, Reading
from runback_replay.mining.answers.statuses import Statuses, is_status
from runback_replay.specs.answers import Fact

# Facts to tell, and why.
Demand: TypeAlias = tuple[list[Fact], str]

_MOST_WORDS = 12
_FROM_A_PASSAGE = 3
# A reply with no more new words than this makes one point, so a figure or a name in it is the answer.
_ONE_POINT = 8
_PAST = stems("created opened placed issued ordered submitted reported")
_CAPITAL = rf"[A-ZÀ-Þ][^\W{UNSPACED}]+"
# Capitals that do not open a sentence.
_NAME = re.compile(rf"""(?:(?<=[^\s.!?:] )|(?<=[{UNSPACED}、「"“„«(])){_CAPITAL}(?: {_CAPITAL})*""")


@dataclass
class Reply:
    """The agent's side of one exchange. `others` is what the successes of the same task said."""

    exchange: Exchange
    reading: Reading
    peers: Peers
    others: Sequence[Wording]
    habits: Habits
    statuses: Statuses

    @cached_property
    def _lead(self) -> list[Found]:
        return self._agreed(self.reading.leading(self.exchange))

    def _agreed(self, facts: list[Found]) -> list[Found]:
        """What every success of the task told."""
        return [
            fact
            for fact in facts
            if all(other.tells(fact.value) for other in self.others) and not _is_a_greeting(fact)
        ]

    @cached_property
    def _words(self) -> dict[str, str]:
        return self._without_habits(self.reading.new_words(self.exchange))

    @cached_property
    def _status_meant(self) -> Cell | None:
        return self.reading.status(self.exchange)

    @property
    def _makes_one_point(self) -> bool:
        size = sum(1 / 3 if re.match(f"[{UNSPACED}]", word) else 1 for word in self._words)
        return size <= _ONE_POINT and self.exchange.lead.text.count("\n") < 2

    @property
    def _tool(self) -> str:
        return "".join(self.exchange.looked_up[-1:])

    def named(self) -> Demand | None:
        """The facts that the question's words ask for. How like questions were answered overrules them."""
        if (question := self.exchange.question) is None:
            return None
        news = list(dict.fromkeys([*self._agreed(self.reading.news(self.exchange)), *self._lead]))
        shares = shares_of(self._lead, self.peers, self._tool, question.kinds)
        always = {fact: share for fact, share in shares.items() if share >= ALWAYS}
        answering = [fact for fact in always if fact.kind != "id" and not _dates_a_record(fact)]
        chosen = asked_for(question, news, self._lead, self.reading.sent)
        if answering and any(shares.get(fact, 1) < ALWAYS for fact in chosen):
            chosen = asked_for(question, list(always), self._lead, self.reading.sent) or [likeliest(always)]
        if (meant := self._status_meant) and self._asks_for_the_status(question, chosen):
            return [self._status(meant)], f"the customer asked for `{meant.key}` from {meant.tool}"
        if not chosen:
            return None
        reason = f"the customer asked for {', '.join(dict.fromkeys(map(_source, chosen)))}"
        best = max(shares.get(fact, 1) for fact in chosen)
        chosen = [fact for fact in chosen if shares.get(fact, 1) >= min(best, ALWAYS)]
        facts = map(self._fact, with_its_list(chosen, news, self.peers))
        return _doubting(facts, reason) if best < ALWAYS else (list(facts), reason)

    def _asks_for_the_status(self, question: Question, chosen: list[Found]) -> bool:
        """ "What about the order that I placed?" names an id and a date, and asks for neither."""
        if "status" in question.kinds:
            dates = (f for f in self._lead if f.kind == "date" and not _dates_a_record(f))
            return {fact.kind for fact in chosen} <= {"status"} and not any(dates)
        identify = (fact.kind == "id" or _dates_a_record(fact) for fact in chosen)
        return bool(chosen) and not question.kinds and all(identify)

    def yes_or_no(self) -> Demand | None:
        """An agent that gives the facts and leaves out the yes has answered too."""
        lead, words = self.exchange.lead.text, self.exchange.words
        said = yes_or_no(lead)
        if self.exchange.question or not (asks_whether(words) or (said and re.search("[?？]", words))):
            return None
        values = [f.value for f in self._lead if f.kind != "id" and not f.is_small][:MOST_FACTS]
        own = list(self._words.values())[:_MOST_WORDS]
        stance = min(said) if len(said) == 1 else leaning(lead, key_words(words))
        fact = Fact(stance=stance, implied=len(said) != 1, any_of=list(dict.fromkeys(values)), words=own)
        return ([fact], f"the answer was {stance}") if lead else None

    def to_a_request(self, after_a_change: set[str]) -> Demand:
        """The customer asked for a change, and none was made.

        `after_a_change` has the stems of the replies to granted requests. They show no refusal.
        """
        words = self._words | self._without_habits(self.peers.words())
        reasons = [word for stem, word in words.items() if stem not in after_a_change][: 2 * _MOST_WORDS]
        gave_reasons = after_a_change and len(self._words.keys() - after_a_change) > 1
        if declines(self.exchange.said) or (gave_reasons and not self.exchange.was_offered):
            fact = Fact(stance="refusal", any_of=self._values(), words=reasons)
            return [fact], "the agent declined the request"
        return self.in_words("the reply to a request that changed nothing has to speak of it", echoes=True)

    def gist(self) -> Demand:
        """The question does not say which fact it is after."""
        # A day that the agent looked up is part of the question.
        firm = [f for f in self._lead if f.kind != "date" or not self.reading.sent.count(f.value)]
        firm = [fact for fact in firm if not _dates_a_record(fact)]
        if not self._makes_one_point:
            firm = [fact for fact in firm if not fact.is_from_a_passage]
        if self._status_meant:
            # Beside a status, which the agent may have put in its own words, these say which record is meant.
            firm = [f for f in firm if f.kind not in ("id", "name", "status") or f.cell == self._status_meant]
        shares = shares_of(firm, self.peers, self._tool)
        for least in (ALWAYS, NEARLY_ALL):
            if usual := {fact: share for fact, share in shares.items() if share >= least}:
                best = likeliest(usual)
                facts = map(self._fact, with_its_list([best], firm, self.peers))
                reason = f"like questions nearly always got {_source(best)}"
                return (list(facts), reason) if least == ALWAYS else _doubting(facts, reason)
        firm = [fact for fact in firm if not fact.is_small]
        amounts = [fact for fact in firm if fact.kind == "money"]
        firm = [fact for fact in firm if not is_an_aside(fact, self.peers, self._tool)] or amounts
        firm = [fact for fact in firm if fact.kind not in ("id", "name")]
        figures = list(dict.fromkeys(fact.value for fact in firm))[:_MOST_WORDS]
        if passage := self._passage(figures):
            fact, reason = passage, "the reply drew on a passage"
        elif figures:
            statuses = (self._status(f.cell) for f in firm if f.cell and f.kind == "status")
            words = list(dict.fromkeys(word for status in statuses for word in status.words))
            fact = Fact(any_of=figures, words=words)
            reason = "the question names no field, so any fact of the reply will do"
        elif self._status_meant and (fact := self._status(self._status_meant)).words:
            reason = f"the reply was about `{self._status_meant.key}` from {self._tool}"
        else:
            # With no question and no look-up, the agent may only have asked for details.
            has_answered = self._words and (self.exchange.question or self.exchange.looked_up)
            return self.in_words("the reply held no fact that answers it", echoes=not has_answered)
        if all(other.tells_fact(fact) for other in self.others):
            return [fact], reason
        return self.in_words("other successes of the task answered otherwise", echoes=True)

    def in_words(self, reason: str, *, echoes: bool = False) -> Demand:
        """Any value or key word of this reply or of those like it, or with `echoes` of the customer's own."""
        words = dict(list(self._words.items())[:_MOST_WORDS])
        words |= list(self._without_habits(self.peers.words()).items())[:_MOST_WORDS]
        if echoes:
            asked = key_words(without_figures(self.exchange.asked))
            spoken = stems(self.exchange.said)
            words |= sorted(asked.items(), key=lambda word: word[0] not in spoken)[:_MOST_WORDS]
            # A terse reply may name only what was looked for, as in "No orders found".
            words = key_words(" ".join(values.words(self._tool)[-1:]), "en") | words
        found = self._values()
        return [Fact(any_of=found, words=list(words.values()))] if found or words else [], reason

    def checkable(self, *, statuses: bool) -> Iterator[Fact]:
        """The facts that need not be told, but must not be told wrong. A name cannot be wrong by its form."""
        counts = Counter(unit for unit, _ in {(fact.unit, fact.value) for fact in self.exchange.facts})
        for fact in self.exchange.facts:
            # Where the recording had several numbers before one word, others may be right too.
            is_counted = fact.kind == "number" and fact.unit and counts[fact.unit] == 1
            if is_counted and (fact.is_from_a_passage or not fact.is_small):
                yield Fact(any_of=[fact.value], unit=fact.unit)
            elif not fact.is_small and fact.kind not in ("name", "status"):
                yield self._fact(fact)
        told = (fact.cell for fact in self.exchange.facts if fact.cell and is_status(fact.cell))
        meant = {self._status_meant} - {None} or set(told)
        for cell in filter(None, meant if statuses and len(meant) == 1 else ()):
            if (status := self._status(cell)).rather_than:
                yield status

    def _values(self) -> list[Scalar]:
        told = (fact.value for fact in self.reading.leading(self.exchange) if not fact.is_small)
        return list(dict.fromkeys(told))[:MOST_FACTS]

    def _passage(self, figures: list[Scalar]) -> Fact | None:
        """The words that the reply took from a passage. Those that like replies took count, names most."""
        own = set(self._words)
        passages = [(cell, known & own) for cell, known in self.reading.passages]
        for cell, quoted in sorted(passages, key=lambda passage: -len(passage[1]))[:1]:
            # German gives every noun a capital.
            names = _NAME.findall(cell.text) if language_of(cell.text) != "de" else []
            said = Wording(self.exchange.said)
            names = [name for name in names if said.tells(name) and stems(name) & quoted]
            if names and not figures and self._makes_one_point:
                return Fact(any_of=[max(names, key=len)])
            shares = self.peers.shares_saying(cell) or {}
            usual = {stem for stem in quoted if shares.get(stem, 0) >= NEARLY_ALL}
            if usual or len(quoted) >= _FROM_A_PASSAGE:
                words = [word for s, word in self._words.items() if s in (usual or quoted)][:_MOST_WORDS]
                share = 0.6 if 0 < len(usual) <= _FROM_A_PASSAGE else 1 / 3
                return Fact(any_of=figures, words=words, at_least=math.ceil(len(words) * share))
        return None

    def _fact(self, found: Found) -> Fact:
        cell = found.cell
        return self._status(cell) if cell and is_status(cell) else Fact(any_of=[found.value])

    def _status(self, cell: Cell) -> Fact:
        return self.statuses.fact(cell, self.reading.language)

    def _without_habits(self, words: dict[str, str]) -> dict[str, str]:
        return {stem: word for stem, word in words.items() if not self.habits.is_habit(stem)}


def _doubting(facts: Iterable[Fact], reason: str) -> Demand:
    unsure = [fact.model_copy(update={"sure": False}) for fact in facts]
    return unsure, f"{reason}, though some successes left it out"


def _is_a_greeting(fact: Found) -> bool:
    """The customer's own name answers nothing."""
    is_named = fact.cell is not None and "name" in name_stems(fact.cell.key)
    return fact.kind == "name" and is_named and len(fact.line.split()) <= 3 and ":" not in fact.line


def _source(fact: Found) -> str:
    if fact.cell is None:
        return "a figure that the agent worked out"
    origin = fact.cell.tool or "the prompt"
    is_field = fact.cell.key and not fact.is_from_a_passage
    return f"`{fact.cell.key}` from {origin}" if is_field else f"a value from {origin}"


def _dates_a_record(fact: Found) -> bool:
    """As "your ticket of May 5" does, and "it is due on May 5" does not."""
    return fact.kind == "date" and fact.cell is not None and not _PAST.isdisjoint(name_stems(fact.cell.key))
