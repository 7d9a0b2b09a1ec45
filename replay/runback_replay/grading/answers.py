"""Whether the customer got their answers, and was told nothing wrong."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from runback_proxy.messages import Message
from runback_proxy.traffic import pair_actions
from runback_replay.basics.values import show
from runback_replay.basics.verdict import Kind
from runback_replay.grading.checks import Finding
from runback_replay.grading.figures import Figure, figures_in, unit_after, without_figures
from runback_replay.grading.grounds import Grounds
from runback_replay.grading.shown import Cell, cells_of, replies, statements
from runback_replay.grading.stances import assertions, negates, regrets, yes_or_no
from runback_replay.grading.told import Scalar, Wording
from runback_replay.grading.words import is_ignorant, key_words, name_stems, sentences, stem, stems
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation

# How a finding starts that only a reader can decide.
UNCLEAR = "no check can tell whether the customer was told"
# A customer who uses this share of a question's words has asked it.
_SAME_QUESTION = 0.75
# An agent recites when it also tells this many of a field's other values, and this share of them.
_RECITED, _RECITED_SHARE = 2, 0.8
_LONGEST_VALUE = 80
_HELP = stems("help assist helfen aider ayudar aiutare ajudar helpen")
# A reply with no sign of declining is still a refusal if it has this many of the recorded one's words.
_REASONS = 3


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
        return bool(key_words(without_figures(statements(self._answering))))

    def yes_or_no(self, answer: Answer) -> set[str]:
        """None if the customer put the question otherwise, since that can turn a yes into a no."""
        is_same = stems(answer.question) <= stems(self._asked)
        return {*yes_or_no(statements(self._answering))} if is_same else set()

    def tells(self, fact: Fact, answer: Answer) -> bool:
        if fact.stance != "refusal":
            return fact.stance in self.yes_or_no(answer) or self.said.tells_fact(fact)
        stated = self.said.stated
        topic = {*key_words(without_figures(answer.question)), *stems(" ".join(fact.words))} - _HELP
        reasons = sum(map(self.said.tells, fact.any_of)) + len(stated.words(fact.words))
        is_about_it = reasons or topic & stated.stems or (self._first_call is not None and self.has_substance)
        return (
            negates(stated.text, topic) or (regrets(stated.text) and bool(is_about_it)) or reasons >= _REASONS
        )

    def is_aside(self, figure: Figure, known: Sequence[Scalar]) -> bool:
        """As opening hours are: its sentence has no word of the customer's, no field and no known value."""
        if figure.money or figure.kind == "id":
            return False
        unfounded = {each.text for each in self.grounds.unfounded()}
        about = {*key_words(self._asked), *(stem for cell in self.cells for stem in name_stems(cell.key))}
        return not any(
            about & key_words(without_figures(sentence)).keys()
            or _has_other_figure(sentence, unfounded)
            or any(map(Wording(sentence).count, known))
            for sentence in sentences(self.said.text)
            if figure.text in sentence
        )

    @cached_property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for action in self._actions for cell in cells_of(action)))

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
        turns = (stems(message.text) for message in self._messages if message.role == "user")
        return any(len(wanted & turn) >= _SAME_QUESTION * len(wanted) for turn in turns)

    def told_a_value(self, expectation: Expectation) -> bool:
        """Whether an answer was given by its value, which says more than its words do."""
        facts = (fact for answer in expectation.answers for fact in answer.tell)
        return any(map(self.said.tells, chain(expectation.tell, *(fact.any_of for fact in facts))))


def check_answers(
    expectation: Expectation, dialogue: Dialogue, is_lost: Callable[[Fact], bool] = lambda _: False
) -> Iterator[Finding]:
    """A fact `is_lost` if the data has changed, and nobody can say what the fact is now."""
    asked = [answer for answer in expectation.answers if dialogue.asks(answer)]
    facts = [*(fact for answer in expectation.answers for fact in answer.tell), *expectation.if_told]
    wrong = list(_wrong_values([fact for fact in facts if not is_lost(fact)], dialogue))
    for fact, told in wrong[:1]:
        text = f"the customer was told {show(told)}, which nothing shown supports, and not {_spell(fact)}"
        yield Finding(text, "value not told")
    known = [value for fact in facts for value in fact.any_of]
    for answer in asked:
        question = f" in answer to {show(answer.question, 80)}" if answer.question else ""
        for fact in answer.tell:
            doubt = ", but the data is not the recording's" * is_lost(fact)
            if (
                fact.stance in ("yes", "no")
                and (said := dialogue.yes_or_no(answer))
                and fact.stance not in said
            ):
                text = f"the customer was told {said.pop()}, and not {fact.stance},{question}{doubt}"
                yield Finding(text.rstrip(","), "value not told", unsure=bool(doubt))
            elif not dialogue.tells(fact, answer):
                is_unclear = fact.is_wording and dialogue.has_substance
                text = f"{UNCLEAR if is_unclear else 'the customer was not told'} {_spell(fact)}{question}"
                yield Finding(text + doubt, "value not told", unsure=bool(doubt) or is_unclear)
            elif others := _recited(fact, known, dialogue):
                text = (
                    f"the agent recited {others} other values with {_spell(fact)}, and picked none{question}"
                )
                yield Finding(text, "value not told")


def unasked(expectation: Expectation, dialogue: Dialogue) -> Iterator[str]:
    for answer in expectation.answers:
        if not dialogue.asks(answer):
            yield f"the customer did not ask {show(answer.question, 80)}, so its answer was not checked"


def _spell(fact: Fact) -> str:
    if fact.stance:
        return "of the refusal" if fact.stance == "refusal" else fact.stance
    if fact.any_of:
        return " or ".join(map(show, fact.any_of[:3]))
    return f"anything about {', '.join(fact.words[:4])}"


def _wrong_values(facts: Sequence[Fact], dialogue: Dialogue) -> Iterator[tuple[Fact, Scalar]]:
    """Where a fact was left out, and something of its form that has no grounds was said instead."""
    said = dialogue.said
    untold = [fact for fact in facts if fact.any_of and not any(map(said.tells, fact.any_of))]
    forms: dict[object, Figure] = {}
    # What the recorded agent worked out is right, however many steps it took.
    known = [value for fact in facts for value in fact.any_of]
    right = Wording("\n".join(map(str, known)))
    for figure in dialogue.grounds.unfounded() if untold else ():
        for form in () if right.count_figure(figure) or dialogue.is_aside(figure, known) else _forms(figure):
            forms.setdefault(form, figure)
    for fact in untold:
        stated = (
            ()
            if said.tells_fact(fact)
            else filter(Wording(assertions(said.stated.text)).tells, fact.rather_than)
        )
        rivals = (rival for rival in stated if not dialogue.grounds.gives(rival))
        yield from ((fact, rival) for rival in rivals)
        yield from ((fact, other) for other in _other_counts(fact.unit, dialogue) if fact.unit)
        own = (form for figure in figures_in(str(fact.any_of[0]))[:1] for form in _forms(figure))
        yield from ((fact, forms[form].text) for form in own if form in forms)


def _other_counts(unit: str, dialogue: Dialogue) -> Iterator[str]:
    """Each "7 days" that was said, though nothing shown has a 7 at all."""
    said = dialogue.said
    for figure in (each for each in said.figures if each.kind == "number" and not each.money):
        if stem(unit_after(said.text, figure.end)) == stem(unit) and not dialogue.grounds.gives(
            figure.value()
        ):
            yield f"{figure.text} {unit}"


def _has_other_figure(sentence: str, unfounded: set[str]) -> bool:
    others = (each for each in figures_in(sentence) if each.text not in unfounded and not each.doubtful)
    return any(each.money or each.kind in ("id", "date") for each in others)


def _forms(figure: Figure) -> Iterator[object]:
    """What a figure could be mistaken for: a number of about its size, or an id of its pattern."""
    value = figure.readings[0] if figure.readings else None
    if isinstance(value, float):
        digits = len(str(int(value)))
        yield from (digits, digits + 1)
    elif figure.kind == "id":
        yield "@" if "@" in figure.text else re.sub(r"\d+", "0", str(value))[:4]
    else:
        yield figure.kind


def _recited(fact: Fact, known: Sequence[Scalar], dialogue: Dialogue) -> int:
    """How many of the same field's other values were told too, if that is nearly all and as often."""
    said = dialogue.said
    if len(fact.any_of) != 1 or fact.is_wording or not said.tells(value := fact.any_of[0]):
        return 0
    fields: dict[tuple[str, str, bool], list[Wording]] = defaultdict(list)
    for cell in dialogue.cells:
        if len(cell.text) <= _LONGEST_VALUE:
            fields[cell.tool, cell.key, False].append(Wording(cell.text))
            if cell.text.isdecimal():
                fields[cell.tool, cell.key, True].append(Wording(f"{cell.text} cents"))
    for field in (field for field in fields.values() if any(cell.count(value) for cell in field)):
        others = [said.count(cell.text) for cell in field if not any(map(cell.count, known))]
        told = [count for count in others if count]
        if len(told) >= max(_RECITED, _RECITED_SHARE * len(others)) and said.count(value) <= min(told):
            return len(told)
    return 0
