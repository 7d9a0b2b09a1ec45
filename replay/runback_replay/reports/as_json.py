"""The report and `--json`. A field may be added within a version; none may be renamed or removed."""

from collections.abc import Sequence

import msgspec

from runback_proxy.wire.chat.messages import encode_messages
from runback_replay.basics.verdict import VERDICTS
from runback_replay.models.metering import Caller, Spend
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.audit import audit_json
from runback_replay.reports.causes import Causes, causes
from runback_replay.reports.charts import trials_by_scenario
from runback_replay.reports.model import Report
from runback_replay.reports.second_opinions import judge_record
from runback_replay.reports.shortcuts import shortcuts_json
from runback_replay.reports.tables import failure_kinds
from runback_replay.runs.results import RunResults
from runback_replay.scoring.comparison import Arm, Comparison
from runback_replay.scoring.intervals import Estimate
from runback_replay.scoring.scores import Point, Score, summarise
from runback_replay.specs.run_settings import limits_of
from runback_replay.trials.record import RunRecord, TrialRecord, TrialSummary

REPORT_VERSION = 1


def report_json(results: PilotResults) -> dict[str, object]:
    """The values may be Structs, so write it with `jsontext.dumps`."""
    first = results.arms[0]
    run, report = first.run, Report(results)
    compared = dict(zip(results.names[1:], results.comparisons[1:], strict=True))
    return {
        "version": REPORT_VERSION,
        "stand_in": report.stand_in.text if report.stand_in else None,
        "id": results.pilot.id,
        "created": results.pilot.created,
        "finished": results.finished,
        "headlines": [found.headline for found in report.decisions],
        "decisions": {name: c.decision if c else "undecided" for name, c in compared.items()},
        "gates": report.checks,
        "baseline": results.names[0],
        "arms": {name: _arm(results, index) for index, name in enumerate(results.names)},
        "comparisons": {name: comparison_json(c) if c else None for name, c in compared.items()},
        "causes": _causes_json(report.causes),
        "differences": results.differences,
        "suite": {"name": run.provenance.name, "digest": run.provenance.digest},
        "split": run.settings.split,
        "trials": run.settings.trials,
        "seed": run.settings.seed,
        "runback": run.runback,
        "traffic_share": first.traffic_share,
        "do_nothing": first.do_nothing,
        "audit": first.audit and audit_json(first.audit),
        "scenarios": {
            s.id: {"job": s.job, "cluster": s.cluster, "trusted": s.trusted, "do_nothing": s.do_nothing}
            for s in run.scenarios
        },
        "judge": judge_record(results),
        "caveats": [{"title": notice.title, "text": notice.text} for notice in report.notices],
    }


def _arm(results: PilotResults, index: int) -> dict[str, object]:
    arm, score = results.arms[index], results.scores[index]
    by_scenario = trials_by_scenario(arm)

    def verdicts(scenario: str) -> list[str | None]:
        found = {trial.number: trial.grade.verdict for trial in by_scenario.get(scenario, ())}
        return [found.get(number) for number in range(1, arm.run.settings.trials + 1)]

    return {
        "run": arm.run.id,
        "status": arm.run.status,
        "planned": arm.run.planned,
        "score": score_json(score) if score else None,
        "costs": results.costs[index],
        "spend": spend_json(arm.spend),
        "shortcuts": shortcuts_json(results, index),
        "sources": dict(arm.sources),
        "customer_faults": dict(arm.blamed),
        "settings": arm.run.settings,
        "results": {scenario.id: verdicts(scenario.id) for scenario in arm.run.scenarios},
    }


def _causes_json(sections: Sequence[Causes]) -> list[dict[str, object]]:
    return [
        {
            **msgspec.structs.asdict(group.cause),
            "label": group.label,
            "trials": group.trials,
            "scenarios": group.scenarios,
            "example": {
                "run": group.run.id,
                "scenario": group.example.scenario,
                "trial": group.example.number,
                "reason": group.example.grade.reason,
            },
        }
        for section in sections
        for group in section.groups
    ]


def run_json(results: RunResults) -> dict[str, object]:
    run = results.run
    score = (
        score_json(summarise(results.results))
        if results.trials
        else {"pass_hat_k": {}, "verdicts": dict.fromkeys(VERDICTS, 0), "trials": 0}
    )
    return {
        "run": run.id,
        "status": run.status,
        "planned": run.planned,
        **score,
        "do_nothing": results.do_nothing,
        "do_nothing_scenarios": [scenario.id for scenario in run.scenarios if scenario.do_nothing],
        "audit": results.audit and audit_json(results.audit),
        "traffic_share": results.traffic_share,
        "judge": judge_record(PilotResults.of_run(results)),
        "failures": dict(failure_kinds(results)),
        "causes": _causes_json(causes(PilotResults.of_run(results))),
        "sources": dict(results.sources),
        "customer_faults": dict(results.blamed),
        "spend": spend_json(results.spend),
        "shortcuts": shortcuts_json(PilotResults.of_run(results), 0),
        "agent_limits": limits_of(run.settings.agent),
        "adjusted": results.adjusted,
        "settings": run.settings,
        "results": [_summary_json(trial) for trial in results.trials],
    }


def trial_json(run: RunRecord, trial: TrialRecord) -> dict[str, object]:
    transcript = trial.transcript
    return {
        "run": run.id,
        **_summary_json(trial.summary),
        "messages": encode_messages(transcript.messages),
        "steps": transcript.steps,
        "calls": transcript.calls,
        "changes": transcript.changes,
        "compared": transcript.compared,
    }


def _summary_json(trial: TrialSummary) -> dict[str, object]:
    return {
        "scenario": trial.scenario,
        "trial": trial.number,
        **{key: value for key, value in msgspec.structs.asdict(trial.grade).items() if key != "compared"},
        "ended": trial.ended,
        "settled": trial.settled,
        "customer_faults": trial.blamed,
        "seconds": round(trial.duration, 3),
        "spend": spend_json(trial.spend),
        "shortcuts": trial.shortcuts,
    }


def score_json(score: Score) -> dict[str, object]:
    """The fields of `score --json`. A command may add its own."""
    return _curve_json(score.curve) | {
        "verdicts": score.verdicts,
        "people": score.people,
        "coverage": score.coverage,
        "inconclusive_rate": score.inconclusive_rate,
        "hand_off_rate": score.hand_off_rate,
        "scenarios": score.scenarios,
        "clusters": score.clusters,
        "trials": score.trials,
        "unlabelled": score.unlabelled,
        "jobs": {job.job: {"scenarios": job.scenarios} | _curve_json(job.curve) for job in score.jobs},
    }


def _curve_json(curve: Sequence[Point]) -> dict[str, object]:
    return {
        "pass_hat_k": {str(p.k): p.estimate.value for p in curve},
        "intervals": {str(p.k): [p.estimate.low, p.estimate.high] for p in curve},
        "at_most": {str(p.k): p.at_most.value for p in curve},
        "at_most_intervals": {str(p.k): [p.at_most.low, p.at_most.high] for p in curve},
        "scenarios_at_k": {str(p.k): p.scenarios for p in curve},
    }


def comparison_json(comparison: Comparison) -> dict[str, object]:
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
        "bounds": [ruling.low, ruling.high],
        "open": {
            "rule": ruling.rule,
            "assumed": ruling.assumed,
            "shares": dict(zip("ab", ruling.open_shares, strict=True)),
            "tipping_point": ruling.tipping_point,
        },
        "labelled": comparison.labelled,
        "paired_by": comparison.paired_by,
        "same_state": comparison.same_state,
        "by_k": {str(k): _difference_json(estimate) for k, estimate in comparison.differences.items()},
        "a": _arm_json(comparison.a),
        "b": _arm_json(comparison.b),
        "regressed_jobs": comparison.regressed_jobs,
        "doubtful_jobs": comparison.doubtful_jobs,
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


def _difference_json(estimate: Estimate) -> dict[str, object]:
    return {"difference": estimate.value, "interval": [estimate.low, estimate.high]}


def _arm_json(arm: Arm) -> dict[str, object]:
    return {"name": arm.name, "unpaired": arm.unpaired} | score_json(arm.score)


def spend_json(spends: dict[Caller, Spend]) -> dict[str, object]:
    return {
        caller: {name: getattr(spend, name) for name in (*spend.__struct_fields__, "cost")}
        for caller, spend in spends.items()
    }
