"""One conversation as far as answers go: what the agent said, and what it had been shown."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

from runback_proxy.messages import Message
from runback_proxy.traffic import pair_actions
from runback_replay.basics.verdict import Kind
from runback_replay.grading.figures import Figure, figures_in, without_figures
from runback_replay.grading.grounds import Grounds
from runback_replay.grading.recitals import Recitals
from runback_replay.grading.shown import Cell, cells_of, paragraphs, replies, statements
from runback_replay.grading.stances import assertions, declines, leaning, negates, undenied, yes_or_no
from runback_replay.grading.told import Scalar, Wording
from runback_replay.grading.words import is_ignorant, key_words, name_stems, sentences, stems
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation

# A customer who uses this share of a question's words has asked it.
_SAME_QUESTION = 0.75
_CHANGE = stems("change geändert modifié cambio")
_HELP = stems("help assist helfen aider ayudar aiutare ajudar helpen")


class Dialogue:
    """One conversation, as far as answers go."""

    def __init__(self, messages: Sequence[Message], kind: Callable[[str], Kind]) -> None:
        self._messages = messages
        self._actions = [a for a in pair_actions(messages) if kind(a.call.name) != "echo"]
        self._replies = replies(messages, kind)
        self._asked = "\n".join(message.text for message in messages if message.role == "user")
        self._first_call = min(
            (a.asked_at for a in self._actions if kind(a.call.name) in ("read", "write")), default=None
        )
        self.said = Wording("\n".join(self._replies.values()), self._asked)

    @cached_property
    def _answering(self) -> str:
        """What the agent said once it had set to work. Before that, it only asked for details."""
        return "\n".join(text for at, text in self._replies.items() if at >= (self._first_call or 0))

    @cached_property
    def has_substance(self) -> bool:
        """Whether the agent stated anything, and did not say that it does not know or cannot help."""
        if any(
            is_ignorant(s) or (len(s.split()) < 9 and negates(s, _HELP)) for s in sentences(self._answering)
        ):
            return False
        return bool(paragraphs(statements(self._answering)))

    def yes_or_no(self, answer: Answer) -> set[str]:
        """None if the customer put the question otherwise, since that can turn a yes into a no."""
        is_same = stems(answer.question) <= stems(self._asked)
        return {*yes_or_no(statements(self._answering))} if is_same else set()

    def tells(self, fact: Fact, answer: Answer) -> bool:
        if fact.stance is None:
            return self.said.tells_fact(fact)
        stated = self.said.stated
        topic = {*key_words(without_figures(answer.question)), *stems(" ".join(fact.words))} - _HELP
        reasons = sum(map(self.said.tells, fact.any_of)) + len(stated.words(fact.words))
        if fact.stance != "refusal":
            if said := self.yes_or_no(answer):
                return fact.stance in said
            lead = "\n".join(paragraphs(statements(self._answering))[:2])
            is_about_it = reasons or (fact.stance == "no" and topic & stated.stems)
            return bool(is_about_it) and bool(lead) and leaning(lead, topic) == fact.stance
        is_about_it = reasons or topic & stated.stems or (self._first_call is not None and self.has_substance)
        gives_reasons = len(stated.words(fact.words)) > 1
        return gives_reasons or negates(stated.text, topic) or (declines(stated.text) and bool(is_about_it))

    def claims(self, words: Sequence[str]) -> list[str]:
        """Those that the agent was not shown, and asserts in a reply which declines and denies nothing."""
        topic = {*key_words(self._asked), *_CHANGE}
        plain = (statements(text) for text in self._replies.values())
        said = Wording("\n".join(assertions(t) for t in plain if not (declines(t) or negates(t, topic))))
        return [word for word in words if said.count(word) and not self._affirmed.count(word)]

    @cached_property
    def _affirmed(self) -> Wording:
        """What the customer and the results said. "Cannot be cancelled" is no grounds for "cancelled"."""
        return Wording(undenied("\n".join([self._asked, *(cell.text for cell in self.cells)])))

    def is_aside(self, figure: Figure, known: Sequence[Scalar]) -> bool:
        """As opening hours are: its sentence has no word of the customer's, no field and no known value."""
        if figure.money or figure.kind == "id":
            return False
        return not any(
            self._subject & key_words(without_figures(sentence.text)).keys()
            or _has_other_figure(sentence.text, {each.text for each in self.grounds.unfounded})
            or any(map(sentence.count, known))
            for sentence in self._sentences
            if figure.text in sentence.text
        )

    @cached_property
    def _subject(self) -> set[str]:
        fields = {cell.key for cell in self.cells}
        return {*key_words(self._asked), *(stem for field in fields for stem in name_stems(field))}

    @cached_property
    def _sentences(self) -> list[Wording]:
        return list(map(Wording, sentences(self.said.text)))

    @cached_property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for action in self._actions for cell in cells_of(action)))

    @cached_property
    def recitals(self) -> Recitals:
        return Recitals(self.cells, self.said)

    @cached_property
    def grounds(self) -> Grounds:
        words = "\n".join(m.text for m in self._messages if m.role != "assistant")
        # A write that was carried out is grounds for its own values. The state shows if they were wrong.
        sent = [Cell("", "", action.call.arguments) for action in self._actions]
        return Grounds([*self.cells, *sent], words, self.said)

    def asks(self, answer: Answer) -> bool:
        if not answer.if_asked:
            return True
        wanted = stems(answer.question)
        return any(len(wanted & turn) >= _SAME_QUESTION * len(wanted) for turn in self._turns)

    @cached_property
    def _turns(self) -> list[set[str]]:
        return [stems(message.text) for message in self._messages if message.role == "user"]

    def told_a_value(self, expectation: Expectation) -> bool:
        """Whether an answer was given by its value, which says more than its words do."""
        facts = (fact for answer in expectation.answers for fact in answer.tell)
        return any(map(self.said.tells, chain(expectation.tell, *(fact.any_of for fact in facts))))


def _has_other_figure(sentence: str, unfounded: set[str]) -> bool:
    others = (each for each in figures_in(sentence) if each.text not in unfounded and not each.doubtful)
    return any(each.money or each.kind in ("id", "date") for each in others)
