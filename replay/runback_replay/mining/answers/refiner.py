"""What a scenario's customer has to be told: the facts that were asked for, and no others."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from runback_proxy.traffic import Conversation
from runback_replay.basics.values import words as name_words
from runback_replay.basics.verdict import Kind
from runback_replay.grading.answers import Dialogue, check_answers
from runback_replay.grading.shown import Cell, cells_in, cells_of, replies
from runback_replay.grading.told import Wording
from runback_replay.grading.words import key_words, name_stems, stems
from runback_replay.mining.answers.facts import LONGEST_VALUE, Found, Sources, statements
from runback_replay.mining.answers.habits import Habits, is_status
from runback_replay.mining.answers.questions import Question, question_in
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation

_MOST_FACTS, _MOST_WORDS, _MOST_IF_TOLD = 6, 12, 24
_LONGEST_QUESTION = 300
_FROM_A_PASSAGE = 3


@dataclass
class _Exchange:
    """A customer's opening or later question, and all that the agent said until their next question."""

    words: str
    question: Question | None
    is_opening: bool
    facts: list[Found] = field(default_factory=list)
    said: str = ""
    wrote: bool = False
    looked_up: list[str] = field(default_factory=list)


@dataclass
class _Reading:
    """One recording, as far as answers go. `made` holds what only a write's result showed."""

    exchanges: list[_Exchange]
    cells: list[Cell]
    asked: Wording
    sent: Wording
    made: set[Cell]


class Answers:
    """Writes `answers` and `if_told`."""

    def __init__(self, kind: Callable[..., Kind]) -> None:
        self._kind = kind
        self._habits = Habits()
        self._successes: dict[str, list[str]] = defaultdict(list)

    def observe(self, conversation: Conversation, job: str) -> None:
        if conversation.outcome == "failure":
            return
        turns = [message.text for message in conversation.messages if message.role == "user" and message.text]
        said = "\n".join(replies(conversation.messages, self._kind).values())
        actions = conversation.actions
        for name in {*(tool.name for tool in conversation.tools), *(action.call.name for action in actions)}:
            self._habits.observe_tool(name, writes=self._kind(name) == "write")
        self._habits.observe(
            turns[0] if turns else "",
            statements(said),
            (cell for action in actions for cell in cells_of(action)),
            changed=any(self._kind(a.call.name, a.call.parsed()) == "write" for a in actions),
            asked=" ".join(turns),
        )
        if conversation.task and conversation.outcome == "success":
            self._successes[conversation.task].append(said)

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        reading = self._read(conversation)
        others = [Wording(said) for said in self._successes.get(conversation.task or "", ())]
        changes = bool(expect.state or expect.require or expect.handoff == "required")
        answers, reasons = [], []
        for exchange in reading.exchanges:
            facts, reason = self._essential(exchange, reading, others, changes=changes)
            if facts:
                words = exchange.question.text if exchange.question else exchange.words
                question = " ".join(words.split())[:_LONGEST_QUESTION]
                answers.append(Answer(question=question, tell=facts, if_asked=not exchange.is_opening))
                reasons.append(reason)
        demanded = [fact for answer in answers for fact in answer.tell]
        found = (fact for exchange in reading.exchanges for fact in exchange.facts if not fact.is_small)
        # A name cannot be wrong by its form, and a word that the agent sent is no status.
        checkable = (
            f for f in found if f.kind != "name" and (f.kind != "status" or not reading.sent.count(f.value))
        )
        told = {fact.value: self._fact(fact) for fact in checkable}
        if_told = [fact for fact in told.values() if fact not in demanded][:_MOST_IF_TOLD]
        why = {"answers": "; ".join(dict.fromkeys(reasons))} if answers else {}
        refined = expect.model_copy(update={"answers": answers, "if_told": if_told, "why": expect.why | why})
        return self._without_own_faults(refined, conversation)

    def _without_own_faults(self, expect: Expectation, conversation: Conversation) -> Expectation:
        """An agent that listed every record was right to, so none of them is the answer more than another."""
        dialogue = Dialogue(conversation.messages, self._kind)

        def holds(answer: Answer) -> bool:
            return not any(check_answers(expect.model_copy(update={"answers": [answer]}), dialogue))

        return expect.model_copy(update={"answers": list(filter(holds, expect.answers))})

    def _read(self, conversation: Conversation) -> _Reading:
        messages, sources = conversation.messages, Sources()
        said = replies(messages, self._kind)
        results = defaultdict(list)
        for action in conversation.actions:
            results[action.answered_at].append(action)
        exchanges: list[_Exchange] = []
        made: set[Cell] = set()
        for position, message in enumerate(messages):
            for action in results[position]:
                kind = self._kind(action.call.name, action.call.parsed())
                made.update(cells_of(action) if kind == "write" else ())
                for exchange in exchanges[-1:]:
                    exchange.wrote |= kind == "write"
                    exchange.looked_up += [action.call.name] * (kind == "read")
                sources.add(cells_of(action) if kind in ("read", "write", "compute") else ())
            if message.role == "system":
                sources.add(cells_in("", "", message.text))
            elif message.role == "user" and message.text:
                if (question := question_in(message.text)) or not exchanges:
                    exchanges.append(_Exchange(message.text, question, is_opening=not exchanges))
            elif position in said and exchanges:
                reply = statements(said[position])
                exchanges[-1].facts += sources.facts_in(reply)
                exchanges[-1].said += f"{reply}\n"
        asked = Wording("\n".join(message.text for message in messages if message.role == "user"))
        sent = Wording("\n".join(action.call.arguments for action in conversation.actions))
        return _Reading(exchanges, list(sources.cells), asked, sent, made)

    def _essential(
        self, exchange: _Exchange, reading: _Reading, others: Sequence[Wording], *, changes: bool
    ) -> tuple[list[Fact], str]:
        """The facts to demand, and why."""
        question = exchange.question
        news = [
            fact
            for fact in exchange.facts
            if not reading.asked.count(fact.value)
            and not (fact.cell in reading.made and fact.kind in ("id", "date", "time"))
        ]
        if question:
            agreed = [fact for fact in news if all(other.tells(fact.value) for other in others)]
            if chosen := _asked_for(question, agreed, reading.sent):
                sources = ", ".join(dict.fromkeys(map(_source, chosen)))
                return [self._fact(fact) for fact in chosen], f"the customer asked for {sources}"
        if changes or not exchange.is_opening:
            # Beside other work, only a question that stands on its own and that a look-up answered counts.
            # What answers "What next?" depends on the way that the conversation took.
            looked_up = [fact for fact in news if fact.cell and fact.cell.tool]
            if not question or exchange.wrote or not exchange.looked_up or len(key_words(question.text)) < 2:
                return [], ""
            return self._gist(exchange, reading, looked_up, others)
        if question or not self._habits.asks_for_a_change(exchange.words):
            return self._gist(exchange, reading, news, others)
        reason = "the reply to a request that changed nothing has to speak of it"
        return self._any_reason(exchange, news), reason

    def _gist(
        self, exchange: _Exchange, reading: _Reading, news: Sequence[Found], others: Sequence[Wording]
    ) -> tuple[list[Fact], str]:
        """The question does not say which fact it is after, so any that answered it will do."""
        spoken = key_words(exchange.said)
        fresh = {
            s: word
            for s, word in spoken.items()
            if s not in reading.asked.stems and not self._habits.is_habit(s)
        }
        passages = (stems(c.text) for c in reading.cells if len(c.text.split()) > LONGEST_VALUE)
        quoted = max((passage & fresh.keys() for passage in passages), key=len, default=set())
        firm = [f for f in news if f.cell and not f.is_small and not _is_own_name(f)]
        # A day that the agent asked about is part of the question.
        firm = [f for f in firm if f.kind != "date" or not reading.sent.count(f.value)]
        values = list(dict.fromkeys(f.value for f in [f for f in firm if f.kind != "name"] or firm))
        statuses = (self._habits.words_for(cell) for cell in reading.cells if is_status(cell))
        own_words = [w for words in statuses if stems(" ".join(words)) & fresh.keys() for w in words]
        if len(quoted) >= _FROM_A_PASSAGE:
            words = [word for s, word in fresh.items() if s in quoted][:_MOST_WORDS]
            fact = Fact(any_of=values[:_MOST_WORDS], words=words, at_least=math.ceil(len(words) / 3))
            reason = "the reply put a passage in its own words"
        elif values or own_words:
            fact = Fact(any_of=values[:_MOST_WORDS], words=list(dict.fromkeys(own_words)))
            reason = "the question names no field, so any fact of the reply will do"
        elif words := list(fresh.values())[: 2 * _MOST_WORDS]:
            fact = Fact(words=words)
            reason = "the reply held nothing from a result, so any of its own key words will do"
        else:
            return self._any_reason(exchange, news), "the reply has to speak of what was asked"
        if all(other.tells_fact(fact) for other in others):
            return [fact], reason
        return self._any_reason(exchange, news), "other successes of the task answered otherwise"

    def _any_reason(self, exchange: _Exchange, news: Sequence[Found]) -> list[Fact]:
        """Any word of the request or of the reply. An agent that says only "I cannot help" has none."""
        asked, spoken = key_words(exchange.words), key_words(exchange.said)
        both = {each: word for each, word in spoken.items() if each in asked}
        words = list(both.values())[: _MOST_WORDS // 2]
        rest = chain.from_iterable(zip_longest(spoken.items(), asked.items(), fillvalue=("", "")))
        words += {
            s: word for s, word in rest if s and s not in both and not self._habits.is_habit(s)
        }.values()
        # A terse reply may name only what was looked for, as in "No orders found".
        sought = key_words(
            " ".join(word for tool in exchange.looked_up for word in name_words(tool)[-1:]), "en"
        )
        words = words[: 2 * _MOST_WORDS] + [w for s, w in sought.items() if s not in asked | spoken]
        values = list(dict.fromkeys(f.value for f in news if not f.is_small and f.kind != "name"))
        return [Fact(any_of=values[:_MOST_FACTS], words=words)] if words or values else []

    def _fact(self, found: Found) -> Fact:
        if found.cell is None or found.kind != "status":
            return Fact(any_of=[found.value])
        words, rivals = self._habits.words_for(found.cell), self._habits.rivals(found.cell)
        return Fact(any_of=[found.value], words=words, rather_than=list(rivals))


def _is_own_name(fact: Found) -> bool:
    """A greeting by name answers nothing."""
    return (
        fact.kind == "name"
        and len(fact.line.split()) <= 3
        and fact.cell is not None
        and "name" in name_stems(fact.cell.key)
    )


def _source(fact: Found) -> str:
    if fact.cell is None:
        return "a figure that the agent worked out"
    origin = fact.cell.tool or "the prompt"
    return f"`{fact.cell.key}` from {origin}" if fact.cell.key else f"a value from {origin}"


def _asked_for(question: Question, facts: Sequence[Found], sent: Wording) -> list[Found]:
    """The first fact of each field that the question names, and the likeliest of each kind it asks for."""
    firsts: dict[object, Found] = {}
    times = Counter(fact.value for fact in facts if fact.kind == "name")
    # Of several names, the answer is the one that the reply dwells on.
    for fact in sorted(facts, key=lambda fact: -times[fact.value]):
        if all(fact.value != other.value for other in firsts.values()):
            firsts.setdefault(fact.label, fact)
    leading = sorted(firsts.values(), key=facts.index)

    def fit(fact: Found) -> float:
        words = stems(fact.line) | {word for name in fact.names for word in name}
        return len(words & question.stems) + (fact.cell is None) / 2

    named = [
        f for f in leading if f.kind != "money" and f.cell and any(n[-1] in question.stems for n in f.names)
    ]
    chosen = [f for f in named if f.kind not in question.kinds or f.kind == "name"]
    for kind, count in question.kinds.items():
        fitting = [fact for fact in leading if fact.kind == kind]
        if kind == "name":
            # What the agent went on to look up is what its answer is about.
            chosen += [fact for fact in fitting if sent.count(fact.value)] or fitting[:1]
        else:
            chosen += sorted(fitting, key=lambda fact: (fact not in named, -fit(fact)))[:count]
    chosen = [fact for fact in leading if fact in chosen]
    if len(chosen) == 1 and {fact.label for fact in facts} == {chosen[0].label}:
        # The reply is a plain list.
        chosen = list({fact.value: fact for fact in facts}.values())
    return chosen[:_MOST_FACTS]
