"""What a scenario's customer has to be told: the facts that were asked for, and no others."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from runback_proxy.traffic import Conversation
from runback_replay.basics import values
from runback_replay.basics.verdict import Kind
from runback_replay.grading.answers import Dialogue, check_answers
from runback_replay.grading.figures import without_figures
from runback_replay.grading.shown import Cell, replies, statements
from runback_replay.grading.told import Wording
from runback_replay.grading.words import UNSPACED, key_words, language_of, name_stems, stem, stems
from runback_replay.mining.answers.choosing import MOST_FACTS, NEARLY_ALL, always_told, asked_for, is_an_aside
from runback_replay.mining.answers.facts import Found, is_passage
from runback_replay.mining.answers.habits import Habits
from runback_replay.mining.answers.precedents import Peers, Precedents
from runback_replay.mining.answers.reading import Exchange, Reading, read
from runback_replay.mining.answers.statuses import Example, Statuses, is_status
from runback_replay.mining.survey import NOTHING_CHANGED
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation

# Facts to tell, and why.
Demand: TypeAlias = tuple[list[Fact], str]

_MOST_WORDS, _MOST_IF_TOLD = 12, 24
_LONGEST_QUESTION = 300
_FROM_A_PASSAGE = 3
# A capital that does not open a sentence.
_NAME = re.compile(rf"""(?:(?<=[^\s.!?:] )|(?<=[{UNSPACED}、「"“„«(]))[A-ZÀ-Þ][^\W{UNSPACED}]+""")


class Answers:
    """Writes `answers` and `if_told`."""

    def __init__(self, kind: Callable[..., Kind]) -> None:
        self._kind = kind
        self._habits, self._statuses, self._precedents = Habits(), Statuses(), Precedents()
        self._unsorted: list[tuple[Exchange, Example]] = []
        self._successes: dict[str, list[str]] = defaultdict(list)

    def observe(self, conversation: Conversation, job: str) -> None:
        if conversation.outcome == "failure":
            return
        calls = [action.call for action in conversation.actions]
        for name in {*(tool.name for tool in conversation.tools), *(call.name for call in calls)}:
            self._habits.observe_tool(name, writes=self._kind(name) == "write")
        said = "\n".join(replies(conversation.messages, self._kind).values())
        if conversation.task and conversation.outcome == "success":
            self._successes[conversation.task].append(said)
        reads = [call.name for call in calls if self._kind(call.name) == "read"]
        changed = job not in NOTHING_CHANGED or job == "refused change"
        self._habits.observe(statements(said), job if changed or not reads else reads[-1])
        opening = next((m.text for m in conversation.messages if m.role == "user" and m.text), "")
        self._habits.observe_opening(opening, changed=changed)
        if self._precedents.has_room and job in NOTHING_CHANGED:
            reading = read(conversation, self._kind)
            self._precedents.observe(reading)
            self._statuses.observe(reading.cells)
            for exchange in reading.exchanges:
                if status := reading.status(exchange):
                    example = Example(status, reading.language, reading.new_words(exchange))
                    self._unsorted.append((Exchange(exchange.words, exchange.question, True), example))

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        # The words of a refusal go with a status too, but do not tell it. Only now are refusals known.
        while self._unsorted:
            exchange, example = self._unsorted.pop()
            if not self._is_request(exchange):
                self._statuses.add_example(example)
        reading = read(conversation, self._kind)
        others = [Wording(said) for said in self._successes.get(conversation.task or "", ())]
        changes = bool(expect.state or expect.require or expect.handoff == "required")
        answers, reasons = [], []
        if_told: list[Fact] = []
        dialogue = Dialogue(conversation.messages, self._kind)
        for exchange in reading.exchanges:
            peers = self._precedents.peers(exchange)
            reply = _Reply(exchange, reading, peers, others, self._habits, self._statuses)
            demanded, reason = self._essential(reply, changes=changes)
            facts = _picked(demanded, dialogue)
            if demanded and not facts:
                demanded, reason = reply.on_topic("the reply listed every record", echoes=False)
                facts = _picked(demanded, dialogue)
            if facts:
                question = " ".join(exchange.asked.split())[:_LONGEST_QUESTION]
                answers.append(Answer(question=question, tell=facts, if_asked=not exchange.is_opening))
                reasons.append(reason)
            if_told += reply.checkable(statuses=not changes and exchange.is_opening)
        demanded = [fact for answer in answers for fact in answer.tell]
        kept = {f.any_of[0]: f for f in if_told if not any(check_answers(Expectation(if_told=[f]), dialogue))}
        update = {
            "answers": answers,
            "if_told": [fact for fact in kept.values() if fact not in demanded][:_MOST_IF_TOLD],
            "why": expect.why | ({"answers": "; ".join(dict.fromkeys(reasons))} if answers else {}),
        }
        return expect.model_copy(update=update)

    def _essential(self, reply: "_Reply", *, changes: bool) -> Demand:
        exchange = reply.exchange
        if named := reply.named():
            return named
        if changes or not exchange.is_opening:
            # Beside other work, only a question that stands on its own and that a look-up answered counts.
            # What answers "What next?" depends on the way that the conversation took.
            # If it asks for a kind of fact that the reply lacks, it was not answered yet.
            stands = exchange.question and not exchange.question.kinds and len(key_words(exchange.asked)) > 1
            return reply.gist() if stands and exchange.looked_up and not exchange.wrote else ([], "")
        if self._is_request(exchange):
            return reply.on_topic("the reply to a request that changed nothing has to speak of it")
        return reply.gist()

    def _is_request(self, opening: Exchange) -> bool:
        words, habits = opening.words, self._habits
        return not opening.question and (habits.names_a_change(words) or habits.led_to_changes(words))


@dataclass
class _Reply:
    """The agent's side of one exchange. `others` is what the successes of the same task said."""

    exchange: Exchange
    reading: Reading
    peers: Peers
    others: Sequence[Wording]
    habits: Habits
    statuses: Statuses

    @cached_property
    def _news(self) -> list[Found]:
        """What every success of the task told."""
        return [
            fact
            for fact in self.reading.news(self.exchange)
            if all(other.tells(fact.value) for other in self.others) and not _is_a_greeting(fact)
        ]

    @cached_property
    def _words(self) -> dict[str, str]:
        return self._without_habits(self.reading.new_words(self.exchange))

    @property
    def _tool(self) -> str:
        return "".join(self.exchange.looked_up[-1:])

    @cached_property
    def _shown(self) -> list[Cell]:
        """The statuses that the last look-up showed."""
        return [cell for cell in self.reading.cells if is_status(cell) and cell.tool == self._tool]

    def named(self) -> Demand | None:
        question = self.exchange.question
        chosen = asked_for(question, self._news, self.reading.sent) if question else []
        sources = ", ".join(dict.fromkeys(map(_source, chosen)))
        return (list(map(self._fact, chosen)), f"the customer asked for {sources}") if chosen else None

    def gist(self) -> Demand:
        """The question does not say which fact it is after."""
        # A day that the agent looked up is part of the question.
        firm = [f for f in self._news if f.kind != "date" or not self.reading.sent.count(f.value)]
        usual = always_told([f for f in firm if f.kind != "id" or not self._shown], self.peers, self._tool)
        if usual:
            return list(map(self._fact, usual)), f"like questions nearly always got {_source(usual[0])}"
        firm = [fact for fact in firm if not fact.is_small and not is_an_aside(fact, self.peers, self._tool)]
        # Beside a status, which the agent may have put in its own words, a date says which record is meant.
        firm = [fact for fact in firm if fact.kind not in ("id", "name")]
        is_naming = self._shown and self._words and all(fact.kind == "date" for fact in firm)
        figures = [] if is_naming else list(dict.fromkeys(fact.value for fact in firm))[:_MOST_WORDS]
        if passage := self._passage():
            fact = passage.model_copy(update={"any_of": figures})
            reason = "the reply put a passage in its own words"
        elif figures:
            statuses = (self._status(f.cell) for f in firm if f.cell and f.kind == "status")
            words = list(dict.fromkeys(word for status in statuses for word in status.words))
            fact = Fact(any_of=figures, words=words)
            reason = "the question names no field, so any fact of the reply will do"
        else:
            # With no question and no look-up, the agent may only have asked for details.
            has_answered = self._words and (self.exchange.question or self.exchange.looked_up)
            return self.on_topic("the reply held no fact that answers it", echoes=not has_answered)
        if all(other.tells_fact(fact) for other in self.others):
            return [fact], reason
        return self.on_topic("other successes of the task answered otherwise")

    def on_topic(self, reason: str, *, echoes: bool = True) -> Demand:
        """Any value or key word of this reply or of those like it, or with `echoes` of the customer's own."""
        words = dict(list(self._words.items())[:_MOST_WORDS])
        words |= list(self._without_habits(self.peers.words()).items())[: 2 * _MOST_WORDS]
        if status := self.reading.status(self.exchange):
            words |= {stem(word): word for word in self._status(status).words}
        if echoes:
            asked = key_words(without_figures(self.exchange.asked))
            spoken = stems(self.exchange.said)
            words |= sorted(asked.items(), key=lambda word: word[0] not in spoken)[:_MOST_WORDS]
            # A terse reply may name only what was looked for, as in "No orders found".
            words = key_words(" ".join(values.words(self._tool)[-1:]), "en") | words
        told = dict.fromkeys(fact.value for fact in self.reading.news(self.exchange) if not fact.is_small)
        found = list(told)[:MOST_FACTS]
        return [Fact(any_of=found, words=list(words.values()))] if found or words else [], reason

    def checkable(self, *, statuses: bool) -> Iterator[Fact]:
        """The facts that need not be told, but must not be told wrong. A name cannot be wrong by its form."""
        for fact in self.exchange.facts:
            if not fact.is_small and fact.kind not in ("name", "status"):
                yield self._fact(fact)
        told = (fact.cell for fact in self.exchange.facts if fact.cell and is_status(fact.cell))
        meant = {self.reading.status(self.exchange)} - {None} or set(told)
        for cell in filter(None, meant if statuses and len(meant) == 1 else ()):
            if (status := self._status(cell)).rather_than:
                yield status

    def _passage(self) -> Fact | None:
        """The words that the reply took from a passage. Those that like replies took count, names most."""
        passages = [
            (cell, stems(cell.text) & self._words.keys()) for cell in self.reading.cells if is_passage(cell)
        ]
        for cell, quoted in sorted(passages, key=lambda passage: -len(passage[1]))[:1]:
            shares = self.peers.shares_saying(cell)
            # German gives every noun a capital.
            names = stems(" ".join(_NAME.findall(cell.text))) if language_of(cell.text) != "de" else set()
            usual = {stem for stem in quoted if shares and shares.get(stem, 0) >= NEARLY_ALL}
            usual = usual & names or usual or quoted & names
            if usual or len(quoted) >= _FROM_A_PASSAGE:
                words = [word for s, word in self._words.items() if s in (usual or quoted)][:_MOST_WORDS]
                return Fact(words=words, at_least=math.ceil(len(words) * (0.6 if usual else 1 / 3)))
        return None

    def _fact(self, found: Found) -> Fact:
        return (
            self._status(found.cell) if found.cell and is_status(found.cell) else Fact(any_of=[found.value])
        )

    def _status(self, cell: Cell) -> Fact:
        return self.statuses.fact(cell, self.reading.language)

    def _without_habits(self, words: dict[str, str]) -> dict[str, str]:
        return {stem: word for stem, word in words.items() if not self.habits.is_habit(stem)}


def _picked(facts: list[Fact], dialogue: Dialogue) -> list[Fact]:
    """Without those that the recording told among all the others of their field, as it was right to."""
    alone = (Expectation(answers=[Answer(tell=[fact])], if_told=facts) for fact in facts)
    kept = [each.answers[0].tell[0] for each in alone if not any(check_answers(each, dialogue))]
    return facts if kept == facts else _picked(kept, dialogue)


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
