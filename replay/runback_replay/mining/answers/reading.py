"""A recording as far as answers go: what the customer asked, and what the agent then found and said."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runback_proxy.messages import Message
from runback_proxy.traffic import Action, Conversation
from runback_replay.basics.verdict import Kind
from runback_replay.customers.language import asked_in
from runback_replay.grading.figures import figures_in, names_a_date, without_figures
from runback_replay.grading.shown import Cell, cells_in, cells_of, replies, statements
from runback_replay.grading.told import Wording
from runback_replay.grading.words import key_words, language_of, name_stems, sentences
from runback_replay.mining.answers.facts import Found, Sources
from runback_replay.mining.answers.questions import Question, question_in
from runback_replay.mining.answers.statuses import status_meant

_LANGUAGE_FROM = 2000


@dataclass
class Exchange:
    """A turn of the customer's, and all that the agent did until they asked another question or moved on.

    `said` is what the agent stated after its last look-up, leaving out its reply to the customer's farewell.
    """

    words: str
    question: Question | None
    is_opening: bool
    facts: list[Found] = field(default_factory=list)
    said: str = ""
    wrote: bool = False
    looked_up: list[str] = field(default_factory=list)
    last_look_up: Action | None = None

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

    def status(self, exchange: Exchange) -> Cell | None:
        """The one that the reply is about. Beside an amount, a status is at most an aside."""
        has_amount = any(fact.kind == "money" for fact in exchange.facts)
        look_up = None if has_amount else exchange.last_look_up
        return status_meant(look_up, Wording(exchange.said), self.asked) if look_up else None

    def new_words(self, exchange: Exchange) -> dict[str, str]:
        """The key words of the reply that the customer had not used, by their stems."""
        words = key_words(without_figures(exchange.said))
        return {
            stem: word
            for stem, word in words.items()
            if stem not in self.asked.stems and not names_a_date(word)
        }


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
                exchange.looked_up += [action.call.name] * (kind == "read")
                exchange.last_look_up = action if kind == "read" else exchange.last_look_up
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
                exchange.said += f"{reply}\n"
            has_answered |= bool(reply.strip() and exchange.looked_up)
    asked = Wording("\n".join(messages[position].text for position in turns))
    sent = Wording("\n".join(action.call.arguments for action in conversation.actions))
    language = language_of(without_figures("\n".join([*said.values(), asked.text])[:_LANGUAGE_FROM]))
    return Reading(exchanges, list(sources.cells), asked, sent, made, language)


def _without_asides(facts: list[Found], reply: str, exchange: Exchange, sources: Sources) -> list[Found]:
    """A number from nowhere, as in "open 24/7", was not worked out unless its sentence is to the point."""
    parts, doubted = sentences(reply), [f for f in facts if f.cell is None and f.kind != "money"]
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
    return not figures_in(turn.text) and not any(message.tool_calls for message in after)
