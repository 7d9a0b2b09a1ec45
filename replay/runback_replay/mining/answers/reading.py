"""A recording as far as answers go: what the customer asked, and what the agent then found and said."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import dropwhile

from runback_proxy.messages import Message
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics.verdict import Kind
from runback_replay.customers.language import asked_in
from runback_replay.grading.figures import figures_in, names_a_date, without_figures
from runback_replay.grading.shown import Cell, cells_in, cells_of, own_names, paragraphs, replies, statements
from runback_replay.grading.stances import leaning, yes_or_no
from runback_replay.grading.told import Wording
from runback_replay.grading.words import key_words, language_of, name_stems, sentences, stems
from runback_replay.mining.answers.facts import Found, Sources, is_passage
from runback_replay.mining.answers.questions import Question, question_in
from runback_replay.mining.answers.statuses import status_meant

_LANGUAGE_FROM = 2000
_MOST_SPELLED = 21
_BRIEF = 25


@dataclass
class Exchange:
    """A turn of the customer's, and all that the agent did until they asked another question or moved on.

    `said` is what the agent stated after its last look-up, leaving out its reply to the customer's farewell.
    `was_offered` says that it then put a question to the customer, as it does before a change.
    """

    words: str
    question: Question | None
    is_opening: bool
    facts: list[Found] = field(default_factory=list)
    said: str = ""
    wrote: bool = False
    was_offered: bool = False
    look_ups: list[Action] = field(default_factory=list)

    @property
    def looked_up(self) -> list[str]:
        return [action.call.name for action in self.look_ups]

    @cached_property
    def lead(self) -> Wording:
        """The paragraph that answers: the first that is to the point. Beside a change, the likest."""
        parts, asked = paragraphs(self.said) or [self.said], Wording(self.asked)
        topic = key_words(self.asked)
        parts = list(dropwhile(lambda part: not self._is_to_the_point(part, topic), parts)) or parts
        if self.wrote and self.question:
            ids = [figure.text for figure in asked.figures if figure.kind == "id"]
            parts.sort(key=lambda p: (not any(i in p for i in ids), -len(key_words(p).keys() & asked.stems)))
        return Wording("".join(parts[:1]), self.words)

    def _is_to_the_point(self, paragraph: str, topic: Iterable[str]) -> bool:
        """ "I have had a look for you" is not."""
        said = Wording(paragraph)
        return (
            len(key_words(paragraph)) > 2
            or bool(yes_or_no(paragraph) or said.stems.intersection(topic))
            or leaning(paragraph, topic) == "no"
            or any(map(said.tells, (*(fact.value for fact in self.facts), *range(2, _MOST_SPELLED))))
        )

    @property
    def asked(self) -> str:
        return self.question.text if self.question else self.words


@dataclass
class Reading:
    """`asked` has the customer's words, `sent` the agent's arguments, and `made` the results of writes."""

    exchanges: list[Exchange]
    cells: list[Cell]
    asked: Wording
    sent: Wording
    made: set[Cell]
    language: str

    def news(self, exchange: Exchange) -> list[Found]:
        """The facts that the customer did not have, and that would be the same in another trial."""
        return [
            fact
            for fact in exchange.facts
            if not self.asked.count(fact.value)
            and not (fact.cell in self.made and fact.kind in ("id", "date", "time"))
        ]

    def leading(self, exchange: Exchange) -> list[Found]:
        """The news in the paragraph that answers. A count may be in words there."""
        lead = exchange.lead
        found = [fact for fact in self.news(exchange) if lead.count(fact.value)]
        if (
            exchange.question
            and "number" in exchange.question.kinds
            and all(f.kind != "number" for f in found)
        ):
            counts = [n for n in (*range(2, _MOST_SPELLED), 1) if lead.tells(n) and not self.asked.count(n)]
            for count in counts[:1]:
                cell = next((cell for cell in reversed(self.cells) if cell.text == str(count)), None)
                found.append(Found(count, "number", cell, 0, "", ""))
        return found

    def status(self, exchange: Exchange) -> Cell | None:
        """The one that the reply is about. Beside an amount, a status is at most an aside."""
        if any(fact.kind == "money" for fact in self.leading(exchange)) or not exchange.look_ups:
            return None
        ids = [figure.text for figure in figures_in(exchange.asked) if figure.kind == "id"]
        named = [a for a in exchange.look_ups if a.result and any(each in a.result.content for each in ids)]
        for look_up in reversed(named or exchange.look_ups[-1:]):
            if status := status_meant(look_up, exchange.lead, self.asked):
                return status
        return None

    def new_words(self, exchange: Exchange) -> dict[str, str]:
        """The key words of the answer that the customer had not used, by their stems."""
        words, known = (
            key_words(without_figures(exchange.lead.text), self.language),
            self.asked.stems | self._names,
        )
        return {stem: word for stem, word in words.items() if stem not in known and not names_a_date(word)}

    @cached_property
    def passages(self) -> list[tuple[Cell, set[str]]]:
        """Each with its stems."""
        return [(cell, stems(cell.text)) for cell in self.cells if is_passage(cell)]

    @cached_property
    def _names(self) -> set[str]:
        return own_names(self.cells)


def read(conversation: Conversation, kind_of: Callable[..., Kind]) -> Reading:
    messages, sources = conversation.messages, Sources()
    said = replies(messages, kind_of)
    results = defaultdict(list)
    for action in conversation.actions:
        results[action.answered_at].append(action)
    turns = [position for position, message in enumerate(messages) if message.role == "user" and message.text]
    exchanges: list[Exchange] = []
    made: set[Cell] = set()
    has_answered = False
    for position, message in enumerate(messages):
        for action in results[position]:
            kind = kind_of(action.call.name, action.call.parsed())
            made.update(cells_of(action) if kind == "write" else ())
            sources.add(cells_of(action) if kind in ("read", "write", "compute") else ())
            for exchange in exchanges[-1:] if kind in ("read", "write") else ():
                exchange.wrote |= kind == "write"
                exchange.look_ups += [action] * (kind == "read")
                has_answered = False
                exchange.said *= kind == "write"
        if message.role == "system":
            sources.add(cells_in("", "", message.text))
        elif message.role == "user" and message.text:
            question = question_in(message.text)
            if question or not exchanges or _moves_on(exchanges[-1], messages, position):
                exchanges.append(Exchange(message.text, question, is_opening=not exchanges))
                has_answered = False
        elif position in said and exchanges:
            reply, exchange = statements(said[position]), exchanges[-1]
            exchange.facts += _without_asides(sources.facts_in(reply), reply, exchange, sources)
            if not (has_answered and position > turns[-1]):
                exchange.said += f"{reply}\n\n"
            is_answered = position < turns[-1] and "?" in asked_in(said[position])
            exchange.was_offered |= bool(exchange.look_ups) and is_answered
            has_answered |= bool(reply.strip() and exchange.looked_up)
    asked = Wording("\n".join(messages[position].text for position in turns))
    sent = Wording("\n".join(action.call.arguments for action in conversation.actions))
    return Reading(exchanges, list(sources.cells), asked, sent, made, language_in(conversation))


def language_in(conversation: Conversation) -> str:
    spoken = (message.text for message in conversation.messages if message.role in ("user", "assistant"))
    return language_of(without_figures("\n".join(spoken)[:_LANGUAGE_FROM]))


def _without_asides(facts: list[Found], reply: str, exchange: Exchange, sources: Sources) -> list[Found]:
    """A number from nowhere, as in "open 24/7", was not worked out unless its sentence is to the point."""
    # A count that comes before all else is no aside.
    others = facts[1:] if facts and facts[0].is_small else facts
    parts, doubted = sentences(reply), [f for f in others if f.cell is None and f.kind != "money"]
    if len(parts) < 2 or not doubted:
        return facts
    about = {*key_words(exchange.words), *(stem for cell in sources.cells for stem in name_stems(cell.key))}
    asides, end = [], 0
    for sentence in parts:
        start = reply.index(sentence, end)
        end = start + len(sentence)
        inside = [fact for fact in facts if start <= fact.start < end]
        is_bare = not (words := key_words(without_figures(sentence)))
        if all(fact in doubted for fact in inside) and not is_bare and about.isdisjoint(words):
            asides += inside
    return [fact for fact in facts if fact not in asides]


def _moves_on(exchange: Exchange, messages: Sequence[Message], position: int) -> bool:
    """Whether the agent had given its answer before this turn. What it says when pressed is no part of that.

    Not every request for details reads as one, so a turn that gives a value or leads to a call may go on.
    """
    before, turn, *after = messages[position - 1 : position + 2]
    if not exchange.said.strip() or asked_in(before.text) or len(key_words(exchange.words)) < 2:
        return False
    kinds = exchange.question.kinds if exchange.question else ()
    if exchange.looked_up and kinds and {fact.kind for fact in exchange.facts}.issuperset(kinds):
        return True
    # A word or two, with work still to come, is the detail that was asked for.
    is_detail = len(turn.text) < _BRIEF and any(m.tool_calls for m in messages[position:])
    return not is_detail and not figures_in(turn.text) and not any(message.tool_calls for message in after)
