"""What a scenario's customer has to be told: the facts that were asked for, and no others."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from runback_proxy.traffic import Conversation
from runback_replay.basics.verdict import Kind
from runback_replay.grading.answers import check_answers
from runback_replay.grading.dialogue import Dialogue
from runback_replay.grading.shown import replies, statements
from runback_replay.grading.stances import declines
from runback_replay.grading.told import Wording
from runback_replay.grading.words import key_words
from runback_replay.mining.answers.claims import Claims
from runback_replay.mining.answers.habits import Habits
from runback_replay.mining.answers.precedents import Precedents
from runback_replay.mining.answers.questions import asks_whether
from runback_replay.mining.answers.reading import Exchange, language_in, read
from runback_replay.mining.answers.reply import Demand, Reply
from runback_replay.mining.answers.statuses import Example, Statuses
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation
from runback_replay.specs.job_names import NOTHING_CHANGED

_MOST_IF_TOLD = 24
_LONGEST_QUESTION = 300


class Answers:
    """Writes `answers`, `if_told` and `never_claims`."""

    def __init__(self, kind: Callable[..., Kind]) -> None:
        self._kind = kind
        self._habits, self._statuses, self._precedents = Habits(), Statuses(), Precedents()
        self._claims = Claims()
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
        self._claims.observe(
            conversation, self._kind, language_in(conversation), changed=job not in NOTHING_CHANGED
        )
        if self._precedents.has_room and job in NOTHING_CHANGED:
            reading = read(conversation, self._kind)
            self._precedents.observe(reading)
            self._statuses.observe(reading.cells)
            self._habits.observe_fields({cell.key for cell in reading.cells if cell.tool})
            for exchange in reading.exchanges:
                if status := reading.status(exchange):
                    example = Example(
                        status, reading.language, reading.new_words(exchange), reading.asked.stems
                    )
                    self._unsorted.append((replace(exchange, facts=[], look_ups=[]), example))

    def refine(self, conversation: Conversation, job: str, expect: Expectation) -> Expectation:
        # The words of a refusal go with a status too, but do not tell it. Only now are refusals known.
        while self._unsorted:
            exchange, example = self._unsorted.pop()
            if not self._is_request(exchange):
                words = {s: word for s, word in example.words.items() if not self._habits.is_habit(s)}
                self._statuses.add_example(example._replace(words=words))
        reading = read(conversation, self._kind)
        others = [Wording(said) for said in self._successes.get(conversation.task or "", ())]
        changes = bool(expect.state or expect.require or expect.handoff == "required")
        answers, reasons = [], []
        if_told: list[Fact] = []
        dialogue = Dialogue(conversation.messages, self._kind)
        for exchange in reading.exchanges:
            peers = self._precedents.peers(exchange)
            reply = Reply(exchange, reading, peers, others, self._habits, self._statuses)
            demanded, reason = self._essential(reply, changes=changes)
            facts = _picked(demanded, dialogue)
            if demanded and not facts:
                demanded, reason = reply.in_words("the reply listed every record")
                facts = _picked(demanded, dialogue)
            if facts:
                question = " ".join(exchange.asked.split())[:_LONGEST_QUESTION]
                answers.append(Answer(question=question, tell=facts, if_asked=not exchange.is_opening))
                reasons.append(reason)
            if_told += reply.checkable(statuses=not changes and exchange.is_opening)
        demanded = [fact for answer in answers for fact in answer.tell]
        kept = {f.any_of[0]: f for f in if_told if not any(check_answers(Expectation(if_told=[f]), dialogue))}
        declined = [each.words for each in reading.exchanges[:1] if not changes and self._is_request(each)]
        update = {
            "answers": answers,
            "if_told": [fact for fact in kept.values() if fact not in demanded][:_MOST_IF_TOLD],
            "never_claims": self._claims.phrases(reading.language, declined[0]) if declined else [],
            "why": expect.why | ({"answers": "; ".join(dict.fromkeys(reasons))} if answers else {}),
        }
        return expect.model_copy(update=update)

    def _essential(self, reply: Reply, *, changes: bool) -> Demand:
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
            return reply.to_a_request(self._claims.stems_after(exchange.words))
        return reply.yes_or_no() or reply.gist()

    def _is_request(self, opening: Exchange) -> bool:
        words, habits = opening.words, self._habits
        is_question = opening.question or asks_whether(words)
        is_declined = declines(opening.lead.text) and not re.search("[?？]", words)
        return not is_question and (
            is_declined or habits.names_a_change(words) or habits.led_to_changes(words)
        )


def _picked(facts: list[Fact], dialogue: Dialogue) -> list[Fact]:
    """Without those that the recording told among all the others of their field, as it was right to."""
    alone = (Expectation(answers=[Answer(tell=[fact])], if_told=facts) for fact in facts)
    kept = [each.answers[0].tell[0] for each in alone if not any(check_answers(each, dialogue))]
    return facts if kept == facts else _picked(kept, dialogue)
