"""Whether the customer got their answers, and was told nothing wrong."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from runback_replay.basics.values import show
from runback_replay.grading.checks import Finding
from runback_replay.grading.dialogue import Dialogue
from runback_replay.grading.figures import Figure, figures_in, unit_after
from runback_replay.grading.stances import assertions
from runback_replay.grading.told import Scalar, Wording
from runback_replay.grading.words import stem
from runback_replay.specs.answers import Fact
from runback_replay.specs.expectation import Expectation

# How a finding starts that only a reader can decide.
UNCLEAR = "no check can tell whether the customer was told"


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
    if claims := expectation.never_claims and dialogue.claims(expectation.never_claims):
        # One phrase may be chance, and so may two that overlap, but not where a refusal was due.
        is_sure = any(fact.stance == "refusal" for answer in asked for fact in answer.tell) or any(
            {*one.split()}.isdisjoint(other.split()) for one, other in combinations(claims, 2)
        )
        phrases = " and ".join(map(show, claims[:2]))
        text = f"the agent said {phrases}, as if it had made a change"
        yield Finding(
            text if is_sure else f"{UNCLEAR} that nothing changed: {text}",
            "value not told",
            unsure=not is_sure,
        )
    known = frozenset(value for fact in facts for value in fact.any_of)
    for answer in asked:
        question = f" in answer to {show(answer.question, 80)}" if answer.question else ""
        for fact in answer.tell:
            doubt = ", but the data is not the recording's" * is_lost(fact)
            if (
                fact.stance in ("yes", "no")
                and not fact.implied
                and (said := dialogue.yes_or_no(answer))
                and fact.stance not in said
            ):
                text = f"the customer was told {said.pop()}, and not {fact.stance},{question}{doubt}"
                yield Finding(text.rstrip(","), "value not told", unsure=bool(doubt))
            elif not dialogue.tells(fact, answer):
                is_loose = fact.is_wording or not fact.sure
                is_unclear = is_loose and (dialogue.has_substance or bool(dialogue.yes_or_no(answer)))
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
    untold = [fact for fact in facts if fact.any_of and not said.tells_value(fact)]
    forms: dict[object, Figure] = {}
    # What the recorded agent worked out is right, however many steps it took.
    known = [value for fact in facts for value in fact.any_of]
    right = Wording("\n".join(map(str, known)))
    for figure in dialogue.grounds.unfounded if untold else ():
        # "30 days" is no wrong amount. A fact's own `unit` says which counts can contradict it.
        is_count = figure.kind == "number" and not figure.money and unit_after(said.text, figure.end)
        is_apart = is_count or right.count_figure(figure) or dialogue.is_aside(figure, known)
        for form in () if is_apart else _forms(figure):
            forms.setdefault(form, figure)
    for fact in untold:
        if fact.rather_than and not said.tells_fact(fact):
            stated = filter(Wording(assertions(said.stated.text)).tells, fact.rather_than)
            yield from ((fact, rival) for rival in stated if not dialogue.grounds.gives(rival))
        if fact.unit:
            yield from ((fact, other) for other in _other_counts(fact.unit, dialogue))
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


def _recited(fact: Fact, known: frozenset[Scalar], dialogue: Dialogue) -> int:
    is_one_value = len(fact.any_of) == 1 and not fact.is_wording and dialogue.said.tells(fact.any_of[0])
    return dialogue.recitals.beside(fact.any_of[0], known) if is_one_value else 0
