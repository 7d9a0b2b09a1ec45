"""The report as JSON. A field may be added within a version; none may be renamed or removed."""

from runback_replay.pilots.results import PilotResults
from runback_replay.reports.caveats import caveats
from runback_replay.reports.decision import decisions, gate_checks, stand_in_notice
from runback_replay.reports.fields import comparison_json, score_json, spend_json
from runback_replay.reports.grid import trials_by_scenario

REPORT_VERSION = 1


def report_json(results: PilotResults) -> dict[str, object]:
    """The values may be Structs, so write it with `jsontext.dumps`."""
    first = results.arms[0]
    run, stand_in = first.run, stand_in_notice(results)
    compared = dict(zip(results.names[1:], results.comparisons[1:], strict=True))
    return {
        "version": REPORT_VERSION,
        "stand_in": stand_in.text if stand_in else None,
        "id": results.pilot.id,
        "created": results.pilot.created,
        "finished": results.finished,
        "headlines": [found.headline for found in decisions(results)],
        "decisions": {name: c.decision if c else "undecided" for name, c in compared.items()},
        "gates": gate_checks(results),
        "baseline": results.names[0],
        "arms": {name: _arm(results, index) for index, name in enumerate(results.names)},
        "comparisons": {name: comparison_json(c) if c else None for name, c in compared.items()},
        "differences": results.differences,
        "suite": {"name": run.provenance.name, "digest": run.provenance.digest},
        "split": run.settings.split,
        "trials": run.settings.trials,
        "seed": run.settings.seed,
        "runback": run.runback,
        "traffic_share": first.traffic_share,
        "do_nothing": first.do_nothing,
        "scenarios": {
            s.id: {"job": s.job, "cluster": s.cluster, "trusted": s.trusted, "do_nothing": s.do_nothing}
            for s in run.scenarios
        },
        "caveats": caveats(results),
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
        "sources": dict(arm.sources),
        "customer_faults": dict(arm.blamed),
        "settings": arm.run.settings,
        "results": {scenario.id: verdicts(scenario.id) for scenario in arm.run.scenarios},
    }
