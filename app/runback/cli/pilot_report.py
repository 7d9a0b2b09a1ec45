"""Printing a pilot."""

from collections.abc import Callable, Sequence

from runback.cli.comparison import print_comparison
from runback.cli.gates import print_checks
from runback.cli.terminal import print_json, print_table, say
from runback_replay.basics.wording import count, dollars
from runback_replay.models.metering import Spend, add_spends
from runback_replay.pilots.costs import Costs
from runback_replay.pilots.results import PilotResults, differences
from runback_replay.pilots.running import Plan
from runback_replay.trials.record import RunRecord

_LONGEST_VALUE = 60
_COSTS: dict[str, Callable[[Costs], str]] = {
    "calls": lambda costs: f"{costs.calls:.2f}",
    "tokens in": lambda costs: _tokens(costs.input_tokens),
    "tokens out": lambda costs: _tokens(costs.output_tokens),
    "cost": lambda costs: dollars(costs.dollars),
    "cost per passed job": lambda costs: dollars(costs.dollars_per_pass),
    "model time, median": lambda costs: f"{costs.median_seconds:.2f} s",
    "model time, 95th percentile": lambda costs: f"{costs.p95_seconds:.2f} s",
}


def describe_plan(plan: Plan) -> str:
    first = plan.runs[0]
    each = [f"{run.settings.name} {dollars(run.estimate)}" for run in plan.runs]
    estimates = [run.estimate for run in plan.runs]
    total = None if None in estimates else sum(filter(None, estimates), 0.0)
    unpriced = total is None and any(gate.kind.startswith("cost") for gate in plan.pilot.gates)
    return (
        f"{count(len(plan.runs), 'arm')}, {count(len(first.scenarios), 'test scenario')}, "
        f"{count(first.settings.trials, 'trial')} each. Estimated cost: {dollars(total)} ({', '.join(each)})."
        + " A cost gate cannot decide without prices: add [prices] to runback.toml, or a `price` to each arm."
        * unpriced
    )


def print_plan(plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "scenarios": [scenario.id for scenario in plan.runs[0].scenarios],
                "trials": plan.runs[0].settings.trials,
                "estimate": {run.settings.name: run.estimate for run in plan.runs},
                "differences": differences(plan.runs),
            }
        )
    else:
        say(f"{describe_plan(plan)}\n")
        _print_differences(plan.runs)


def print_pilot(results: PilotResults) -> None:
    for comparison in filter(None, results.comparisons):
        print_comparison(comparison)
        say()
    if not results.finished:
        done, planned = sum(len(a.trials) for a in results.arms), sum(a.run.planned for a in results.arms)
        say(
            f"Only {done:,} of {count(planned, 'trial')} are done. "
            f"`runback pilot --resume {results.pilot.id}` runs the rest.\n",
            style="yellow",
        )
    _print_differences([arm.run for arm in results.arms])
    say()
    rows = [[name, *(show(c) if c else "unknown" for c in results.costs)] for name, show in _COSTS.items()]
    print_table(["The agent, per conversation", *results.names], rows, right=results.names)
    for caller, spend in add_spends(arm.spend for arm in results.arms).items():
        if caller != "agent":
            say(f"Apart from that, the {caller} made {_spent(spend)}.")
    say(f"\nAn agent that does nothing would score {results.arms[0].do_nothing:.3f}.")
    if note := results.arms[0].run.provenance.note:
        say(note)
    print_checks(results.checks)


def _print_differences(runs: Sequence[RunRecord]) -> None:
    rows = [[found.setting, *map(_short, found.values)] for found in differences(runs)]
    if rows:
        print_table(["What differs", *(run.settings.name or run.id for run in runs)], rows)
    else:
        say("Nothing differs between the arms' settings.")


def _short(value: str | None) -> str:
    text = "-" if value is None else " ".join(value.split())
    return (
        text
        if len(text) <= _LONGEST_VALUE
        else f"{text[: _LONGEST_VALUE // 2]}…{text[-_LONGEST_VALUE // 2 :]}"
    )


def _tokens(mean: float | None) -> str:
    return "unknown" if mean is None else f"{mean:,.0f}"


def _spent(spend: Spend) -> str:
    return f"{count(spend.calls, 'call')} in all (cost: {dollars(spend.cost)})"
