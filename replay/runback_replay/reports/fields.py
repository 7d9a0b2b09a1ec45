"""Scores, comparisons and spend as JSON, in reports and after `--json`. This imports nothing heavy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Sequence

    from runback_replay.models.metering import Caller, Spend
    from runback_replay.scoring.comparison import Arm, Comparison
    from runback_replay.scoring.intervals import Estimate
    from runback_replay.scoring.scores import Point, Score


def score_json(score: "Score") -> dict[str, object]:
    """The fields of `score --json`. A command may add its own."""
    return _curve_json(score.curve) | {
        "verdicts": score.verdicts,
        "coverage": score.coverage,
        "inconclusive_rate": score.inconclusive_rate,
        "hand_off_rate": score.hand_off_rate,
        "scenarios": score.scenarios,
        "clusters": score.clusters,
        "trials": score.trials,
        "unlabelled": score.unlabelled,
        "jobs": {job.job: {"scenarios": job.scenarios} | _curve_json(job.curve) for job in score.jobs},
    }


def _curve_json(curve: "Sequence[Point]") -> dict[str, object]:
    return {
        "pass_hat_k": {str(p.k): p.estimate.value for p in curve},
        "intervals": {str(p.k): [p.estimate.low, p.estimate.high] for p in curve},
        "at_most": {str(p.k): p.at_most.value for p in curve},
        "at_most_intervals": {str(p.k): [p.at_most.low, p.at_most.high] for p in curve},
        "scenarios_at_k": {str(p.k): p.scenarios for p in curve},
    }


def comparison_json(comparison: "Comparison") -> dict[str, object]:
    """The fields of `compare --json`."""
    ruling = comparison.ruling
    return {
        "pairs": len(comparison.pairs),
        **_difference_json(comparison.differences[1]),
        "decision": comparison.decision,
        "explanation": comparison.explanation,
        "margin": comparison.margin,
        "more_scenarios": ruling.more_scenarios,
        "at_worst": _difference_json(ruling.worst),
        "at_best": _difference_json(ruling.best),
        "labelled": comparison.labelled,
        "paired_by": comparison.paired_by,
        "same_state": comparison.same_state,
        "by_k": {str(k): _difference_json(estimate) for k, estimate in comparison.differences.items()},
        "a": _arm_json(comparison.a),
        "b": _arm_json(comparison.b),
        "regressed_jobs": comparison.regressed_jobs,
        "jobs": {
            job.job: {"pairs": job.pairs, "a": job.a, "b": job.b, "p_value": job.p_value}
            | _difference_json(job.difference)
            for job in comparison.jobs
        },
        "changed": {
            pair.a.scenario: {"a": pair.a.worst(), "b": pair.b.worst()}
            for pair in comparison.pairs
            if pair.difference()
        },
        "warnings": comparison.warnings,
    }


def _difference_json(estimate: "Estimate") -> dict[str, object]:
    return {"difference": estimate.value, "interval": [estimate.low, estimate.high]}


def _arm_json(arm: "Arm") -> dict[str, object]:
    return {"name": arm.name, "unpaired": arm.unpaired} | score_json(arm.score)


def spend_json(spends: "dict[Caller, Spend]") -> dict[str, object]:
    return {
        caller: {name: getattr(spend, name) for name in (*spend.__struct_fields__, "cost")}
        for caller, spend in spends.items()
    }
