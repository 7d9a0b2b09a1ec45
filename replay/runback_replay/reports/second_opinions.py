"""What reports say of the verdicts that people gave, and of a judge that read the answers."""

import dataclasses
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from runback_replay.basics.settlement import count_effects, describe_effects
from runback_replay.basics.wording import count, listed, percent
from runback_replay.grading.answer_judge import JUDGED
from runback_replay.pilots.results import PilotResults
from runback_replay.runs.results import RunResults
from runback_replay.scoring.intervals import Estimate, rate


def peoples_part(results: PilotResults) -> tuple[str, bool] | None:
    """What people did, with the figures without them, and whether that changed a decision or a gate."""
    each = [describe_effects(count_effects(trial.by_person for trial in arm.results)) for arm in results.arms]
    if not any(each):
        return None
    several = len(results.arms) > 1
    places = [f" in {name}" * several for name in results.names]
    done = "; ".join(f"{text or 'decided nothing'}{place}" for text, place in zip(each, places, strict=True))
    before = dataclasses.replace(results, arms=[_as_graded(arm) for arm in results.arms])
    scores = [
        f"{score.curve[0].estimate.value:.3f}{place}" if score and score.curve else f"unknown{place}"
        for score, place in zip(before.scores, places, strict=True)
    ]
    text = f"They {done}. Every figure counts their verdicts. Without them, pass^1 is {', '.join(scores)}"
    compared = list(zip(results.names, before.comparisons, results.comparisons, strict=True))[1:]
    for name, was, now in compared:
        if was and now:
            text += f", and {name} is {'still ' * (was.decision == now.decision)}{was.decision}"
    gates = zip(before.checks, results.checks, strict=True)
    changed = [f"{was.gate} (which was {was.status})" for was, now in gates if was.status != now.status]
    if changed:
        text += f". They changed the result of {listed(list(dict.fromkeys(changed)))}"
    is_decisive = any(was and now and was.decision != now.decision for _, was, now in compared)
    return f"{text}.", is_decisive or bool(changed)


def _as_graded(arm: RunResults) -> RunResults:
    trials = [replace(t, grade=t.settled.original, settled=None) if t.settled else t for t in arm.trials]
    return dataclasses.replace(arm, trials=trials)


class JudgeRecord(Struct, frozen=True):
    """How many trials' answers the judge read and rejected, and how people then decided the same trials.

    `too_lenient` counts those that it accepted and a person failed, and `too_strict` the reverse.
    """

    read: int
    rejected: int
    also_by_people: int
    too_lenient: int
    too_strict: int
    agreement: Estimate | None


def judge_record(results: PilotResults) -> JudgeRecord | None:
    """Over all arms, as one judge read them all. None if the run had no such judge."""
    if not results.arms[0].run.settings.judge_answers:
        return None
    read = [trial for arm in results.arms for trial in arm.trials if JUDGED in trial.grade.checks]
    clusters = {scenario.id: scenario.cluster for scenario in results.arms[0].run.scenarios}
    both = [(t.grade.checks[JUDGED], t.settled.verdict == "pass", t.scenario) for t in read if t.settled]
    ways = Counter((judge, person) for judge, person, _ in both)
    agreed = [float(judge == person) for judge, person, _ in both]
    return JudgeRecord(
        read=len(read),
        rejected=sum(not trial.grade.checks[JUDGED] for trial in read),
        also_by_people=len(both),
        too_lenient=ways[True, False],
        too_strict=ways[False, True],
        agreement=rate(agreed, [clusters[scenario] for _, _, scenario in both]) if both else None,
    )


def judge_text(results: PilotResults, record: JudgeRecord) -> str:
    passed = [t for arm in results.arms for t in arm.trials if t.grade.verdict == "pass" and not t.settled]
    text = (
        f"It read {count(record.read, 'trial')} that had passed every other check, and rejected "
        f"{record.rejected:,}."
    )
    if unread := sum(JUDGED not in trial.grade.checks for trial in passed):
        text += f" Another {unread:,} passed unread, with no good recorded answer to hold them against."
    if (agreement := record.agreement) is None:
        return f"{text} No person has decided any of those, so nothing measures how often the judge is right."
    agreed = record.also_by_people - record.too_lenient - record.too_strict
    return (
        f"{text} People decided {record.also_by_people:,} of those, and it agreed with them in {agreed:,} "
        f"({percent(agreement.value)}; 95% interval {percent(agreement.low)} to {percent(agreement.high)}). "
        f"It accepted {record.too_lenient:,} that they failed, and rejected {record.too_strict:,} that they "
        "passed. That holds for the rest only if people did not pick which trials to decide."
    )
