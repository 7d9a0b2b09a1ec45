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
from runback_replay.grading.figures import Figure, figures_in
from runback_replay.grading.grounds import Grounds
from runback_replay.grading.shown import Cell, cells_of, replies
from runback_replay.grading.told import Scalar, Wording
from runback_replay.grading.words import stems
from runback_replay.specs.answers import Answer, Fact
from runback_replay.specs.expectation import Expectation

# A customer who uses this share of a question's words has asked it.
_SAME_QUESTION = 0.75
# An agent recites when it also tells this many of a field's other values, and this share of them.
_RECITED, _RECITED_SHARE = 2, 0.8
_LONGEST_VALUE = 80


class Dialogue:
    """One conversation, as far as answers go."""

    def __init__(self, messages: Sequence[Message], kind: Callable[[str], Kind]) -> None:
        self._messages = messages
        self._actions = [a for a in pair_actions(messages) if kind(a.call.name) != "echo"]
        self.said = Wording("\n".join(replies(messages, kind).values()))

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
            if not dialogue.said.tells_fact(fact):
                doubt = ", but the data is not the recording's" * is_lost(fact)
                text = f"the customer was not told {_spell(fact)}{question}{doubt}"
                yield Finding(text, "value not told", unsure=bool(doubt))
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
    if fact.any_of:
        return " or ".join(map(show, fact.any_of[:3]))
    return f"anything about {', '.join(fact.words[:4])}"


def _wrong_values(facts: Sequence[Fact], dialogue: Dialogue) -> Iterator[tuple[Fact, Scalar]]:
    """Where a fact was left out, and something of its form that has no grounds was said instead."""
    said = dialogue.said
    untold = [fact for fact in facts if fact.any_of and not any(map(said.tells, fact.any_of))]
    forms: dict[object, Figure] = {}
    # What the recorded agent worked out is right, however many steps it took.
    right = Wording("\n".join(str(value) for fact in facts for value in fact.any_of))
    for figure in dialogue.grounds.unfounded() if untold else ():
        for form in () if right.count_figure(figure) else _forms(figure):
            forms.setdefault(form, figure)
    for fact in untold:
        stated = () if said.tells_fact(fact) else filter(said.stated.tells, fact.rather_than)
        rivals = (rival for rival in stated if not dialogue.grounds.gives(rival))
        yield from ((fact, rival) for rival in rivals)
        own = (form for figure in figures_in(str(fact.any_of[0]))[:1] for form in _forms(figure))
        yield from ((fact, forms[form].text) for form in own if form in forms)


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
    if len(fact.any_of) != 1 or fact.words or not said.tells(value := fact.any_of[0]):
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
