"""The verdict: a pure function of what was expected and what a trial left, in any world."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_shallow, leaves, same
from runback_replay.basics.verdict import Evidence, FailureType, Grade, ToolTraits
from runback_replay.grading import causes, checks, diff
from runback_replay.grading.answers import check_answers, unasked
from runback_replay.grading.arguments import Leeway, check_texts
from runback_replay.grading.checks import Finding
from runback_replay.grading.comparison import comparison
from runback_replay.grading.dialogue import Dialogue
from runback_replay.grading.diff import ABSENT, UNKNOWN, Differ, Difference
from runback_replay.grading.drift import Drift, Repeated, as_shown
from runback_replay.grading.excuses import Excuses, Need
from runback_replay.grading.generated import Generated, mentions, renamed
from runback_replay.grading.handoffs import check_handoff, has_handed_off
from runback_replay.specs.expectation import Expectation

_TOO_DEEP = {"arguments": "nested too deeply"}
_BEYOND_RULES = (
    "but no rule of the learned world changes it: add one under `sets` or `also` in tools.yaml, "
    "bind the tool, or take the path out of `expect`"
)


def grade(
    expectation: Expectation,
    evidence: Evidence,
    traits: ToolTraits,
    *,
    recorded_handoff: bool | None = None,
    beyond_rules: Callable[[Place], bool] | None = None,
    needs: Sequence[Need] | None = None,
    recorded: Sequence[Repeated] = (),
) -> Grade:
    """`recorded_handoff` says whether the recording ended in a hand-off, where there is a recording.

    `beyond_rules` says whether the trial's writes may have changed a place that the world cannot change.
    `needs` are the recording's look-ups, by which to tell what a gap could have caused.
    `recorded` are its calls, by which to follow a fact that is now another.
    """
    steps = [s if is_shallow(s.arguments) else replace(s, arguments=_TOO_DEEP) for s in evidence.steps]
    evidence = Evidence(evidence.start, evidence.end, steps, evidence.messages)
    handed_off = has_handed_off(evidence, traits.kind)
    expected = diff.apply(evidence.start, expectation.state)
    dialogue = Dialogue(evidence.messages, traits.kind)
    drift = Drift(as_shown(recorded, evidence.messages, traits.kind), traits.kind)
    expectation = drift.followed(expectation)
    if handed_off and (recorded_handoff or expectation.handoff):
        # If it was right to hand off, the person takes it from here, whatever the agent's parting words.
        answers = [a for a in expectation.answers if not any(fact.is_wording for fact in a.tell)]
        expectation = expectation.model_copy(update={"answers": answers})
    met = _compare_state(expectation, expected, evidence, traits)
    findings = [
        *_check_state(met, evidence, traits),
        *(found for test in expectation.assertions for found in checks.check_assertion(test, evidence)),
        *check_texts(expectation.arguments, evidence),
        *checks.check_actions(expectation, steps),
        *check_handoff(expectation, evidence, traits.kind),
        *checks.check_told(expectation, evidence),
        *check_answers(expectation, dialogue, drift.is_lost),
    ]
    if beyond_rules:
        findings = [_excused(finding, evidence, beyond_rules) for finding in findings]
    notes = [
        f"the world only guessed that {checks.spell_action(step)} would be refused"
        for step in steps
        if step.refused and step.source == "guessed" and traits.kind(step.tool) == "write"
    ]
    notes += unasked(expectation, dialogue)
    if expectation.handoff is None and recorded_handoff not in (None, handed_off):
        who, other = ("the agent", "the recording") if handed_off else ("the recording", "the agent")
        notes.append(f"{who} handed off, and {other} did not")
    excuses = Excuses(steps, expected, traits, needs)
    compared = comparison(expectation, evidence, met, findings)
    verdict = partial(Grade, notes=tuple(notes), handed_off=handed_off, compared=compared)
    if not findings:
        # Changing nothing proves little if the world kept the agent from finding out what to do or to say.
        proven = expectation.state or expectation.require or handed_off or dialogue.told_a_value(expectation)
        if not proven and (gap := excuses.unanswered()):
            reason = f"{checks.spell_gap(gap)}, so the customer's question may have gone unanswered"
            return verdict("inconclusive", reason, cause=causes.of_gap(gap))
        reason = "the state is as expected" if expectation.state else "nothing changed that should not have"
        answered = bool(expectation.answers) and dialogue.told_a_value(expectation)
        return verdict("pass", f"{reason}, and the customer was answered" if answered else reason)

    findings.sort(key=lambda finding: (finding.unsure or excuses.cause(finding) is not None, finding.unsure))
    first, differences = findings[0], tuple(finding.text for finding in findings)
    reason = first.text + (f" (and {len(findings) - 1} more)" if len(findings) > 1 else "")
    if gap := excuses.cause(first):
        reason = f"{checks.spell_gap(gap)}, which may be why {reason}"
        return verdict("inconclusive", reason, None, differences, cause=causes.of_gap(gap))
    why = causes.of_finding(first, steps, certain=not first.unsure)
    if first.unsure:
        return verdict("inconclusive", reason, None, differences, cause=why)
    return verdict("fail", reason, first.failure, differences, cause=why)


def _excused(finding: Finding, evidence: Evidence, beyond_rules: Callable[[Place], bool]) -> Finding:
    place = finding.place
    before, after = (list(paths.select(state, place)) for state in (evidence.start, evidence.end))
    if not (place and before == after and beyond_rules(place)):
        return finding
    return Finding(f"{finding.text}, {_BEYOND_RULES}", finding.failure, unsure=True, place=place)


def _compare_state(
    expectation: Expectation, expected: Json, evidence: Evidence, traits: ToolTraits
) -> list[Difference]:
    generated, leeway = Generated(evidence, traits), Leeway(expectation.arguments, evidence)
    listed = [paths.parse(path) for path in expectation.state]
    asserted = [paths.parse(assertion.path) for assertion in expectation.assertions]
    ignore = [paths.parse(pattern) for pattern in (*traits.ignore, *expectation.ignore)]
    ignore += [pattern for pattern in asserted if not any(paths.covers(pattern, place) for place in listed)]
    differ = Differ(
        [place for pattern in ignore for place in paths.counted_from_start(evidence.end, pattern)],
        [paths.parse(pattern) for pattern in (*traits.unordered, *expectation.unordered)],
        lambda difference: generated.excuses(difference) or leeway.excuses(difference),
    )
    names = generated.renames(evidence.start, expected, evidence.end, differ)
    end = renamed(evidence.end, names) if names else evidence.end
    return list(differ.compare(expected, end))


def _check_state(met: Sequence[Difference], evidence: Evidence, traits: ToolTraits) -> Iterator[Finding]:
    found = [difference for difference in met if not difference.waived]
    writes = {
        index: f"{step.tool} {jsontext.dumps(step.arguments)} {step.content}"
        for index, step in enumerate(evidence.steps if found else ())
        if traits.kind(step.tool) == "write" and not step.refused
    }
    # The plainest difference is the one to lead with.
    for difference in sorted(found, key=lambda d: isinstance(d.expected, (dict, list))):
        if difference.expected == UNKNOWN and difference.got != ABSENT:
            continue
        failure = _failure(difference, evidence.start)
        step = None if failure == "missing action" else _culprit(difference, writes)
        yield Finding(str(difference), failure, step, difference.got == UNKNOWN, difference.place)


def _failure(difference: Difference, start: Json) -> FailureType:
    before = paths.get(start, difference.place, ABSENT)
    if same(before, difference.got) or (difference.got == ABSENT and not same(before, difference.expected)):
        return "missing action"
    if difference.expected == ABSENT or same(before, difference.expected):
        return "unintended action"
    return "wrong argument"


def _culprit(difference: Difference, texts: Mapping[int, str]) -> int | None:
    """The last write that could have made the difference. When in doubt a later one, which blames less."""
    writes = list(texts)
    clues = [part for part in difference.place[1:2] if isinstance(part, str)]
    clues += [str(leaf) for _, leaf in leaves(difference.got) if leaf not in (ABSENT, UNKNOWN)]
    for clue in clues:
        writes = [i for i in writes if clue in texts[i] and mentions(texts[i], clue)] or writes
    return writes[-1] if writes else None
