"""Conditions that a run has to meet, for CI, and the agent's costs that some of them limit."""

import re
from collections.abc import Iterable, Sequence
from statistics import quantiles
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_replay.models.metering import Spend
from runback_replay.runs.results import RunResults
from runback_replay.scoring.comparison import Comparison
from runback_replay.scoring.scores import summarise
from runback_replay.specs.gate import Gate as Gate

Status: TypeAlias = Literal["passed", "failed", "undecided"]
# The share of the planned trials that must have run to their end before any gate can pass.
MIN_COVERAGE = 0.95
_NUMBER = r"\$?(\d+\.?\d*|\.\d+)"
_PASS = re.compile(rf"pass\^?(\d+)>?={_NUMBER}")
_COST = re.compile(rf"(cost|cost-ratio)<?={_NUMBER}")
# A mean of thirds must not miss a threshold by rounding.
_SLACK = 1e-9
_MOST_JOBS = 3


class Costs(Struct, frozen=True):
    """What one arm's agent costs, as means for each conversation, retries included.

    Customer, judge and world are the cost of the test, and stay apart. Dollars are None if any call's price
    is unknown.

    Errored trials broke off, and would make an arm look cheap, so they are left out. The times are seconds
    that a conversation spent waiting for the agent's model.

    Where the world lacked the result of a shortcut's look-up, the arm is charged for one of the usual size.
    """

    calls: float
    input_tokens: float | None
    output_tokens: float | None
    dollars: float | None
    dollars_per_pass: float | None
    median_seconds: float
    p95_seconds: float


def agent_costs(results: RunResults) -> Costs | None:
    """None when no trial has run to its end."""
    trials = [trial for trial in results.trials if trial.grade.verdict != "error"]
    if not trials:
        return None
    spends = [trial.spend.get("agent", Spend()) for trial in trials]
    # A trial that was run again, because its customer strayed, holds several conversations.
    held = [1 + min(len(trial.blamed), results.run.settings.customer.reruns) for trial in trials]
    total, conversations = sum(spends, Spend()), sum(held)
    uses = [trial.shortcuts for trial in trials if trial.shortcuts]
    total += Spend(
        input_tokens=sum(u.unseen_tokens for u in uses), known_cost=sum(u.unseen_cost for u in uses)
    )
    passes = sum(trial.grade.verdict == "pass" for trial in trials)
    dollars = None if total.cost is None else total.cost / conversations
    waits = [spend.seconds / number for spend, number in zip(spends, held, strict=True)]
    twentieths = quantiles(waits, n=20, method="inclusive") if len(waits) > 1 else waits * 19
    return Costs(
        calls=total.calls / conversations,
        input_tokens=None if total.unmetered else total.input_tokens / conversations,
        output_tokens=None if total.unmetered else total.output_tokens / conversations,
        dollars=dollars,
        dollars_per_pass=dollars * len(trials) / passes if dollars is not None and passes else None,
        median_seconds=twentieths[9],
        p95_seconds=twentieths[18],
    )


class Check(Struct, frozen=True):
    """One gate, held against one arm."""

    gate: str
    arm: str
    status: Status
    reason: str


def parse_gates(texts: Iterable[str], *, trials: int, arms: int) -> tuple[Gate, ...]:
    """Raises for a gate that could never be checked, so that it is found before a run is paid for."""
    gates = tuple(dict.fromkeys(map(_parse, texts)))
    for gate in gates:
        if gate.k > trials:
            raise RunbackError(
                f"The gate {gate} needs {gate.k} trials of each scenario, and there are {trials}."
            )
        if gate.kind in ("regression", "cost-ratio") and arms < 2:
            raise RunbackError(f"The gate {gate} needs a baseline: use it with `runback pilot`.")
    return gates


def _parse(text: str) -> Gate:
    compact = "".join(text.lower().replace("_", "-").split())
    if compact == "regression":
        return Gate("regression")
    if (match := _PASS.fullmatch(compact)) and int(match[1]) >= 1 and float(match[2]) <= 1:
        return Gate("pass", float(match[2]), int(match[1]))
    if match := _COST.fullmatch(compact):
        return Gate("cost" if match[1] == "cost" else "cost-ratio", float(match[2]))
    raise RunbackError(
        f"{text!r} is not a gate. Write pass^4=0.6 (from 0 to 1), regression, cost=0.02 or cost-ratio=0.8."
    )


def check(
    gate: Gate, arm: RunResults, baseline: RunResults | None = None, comparison: Comparison | None = None
) -> Check:
    name = arm.run.settings.name or arm.run.id
    involved = [arm, baseline] if baseline and gate.kind in ("regression", "cost-ratio") else [arm]
    coverage = min(map(_coverage, involved))
    if not coverage:
        return Check(str(gate), name, "undecided", "No trial ran to its end.")
    if gate.kind == "pass":
        status, reason = _check_pass(gate, arm)
    elif gate.kind == "regression":
        status, reason = (
            check_regression(comparison) if comparison else ("undecided", "No trials are paired.")
        )
    else:
        status, reason = _check_cost(gate, involved)
    if coverage < MIN_COVERAGE and (status == "passed" or any(map(_is_unfinished, involved))):
        reason += (
            f" But only {coverage:.1%} of the trials ran to their end, and a gate needs {MIN_COVERAGE:.0%}."
        )
        status = "undecided"
    elif gate.kind in ("pass", "regression") and status == "passed" and (doubt := _doubt_in_suite(arm)):
        status, reason = "undecided", f"{reason} But {doubt}"
    return Check(str(gate), name, status, reason)


def _doubt_in_suite(arm: RunResults) -> str | None:
    """Why a pass of these scenarios would not show that the customers were served."""
    if arm.known_wrong:
        return f"{arm.known_wrong[0]} expects what a failed conversation did: correct or delete it."
    audit = arm.audit
    return audit.unguarded_sentence if audit and audit.blocks_gates else None


def exit_code(statuses: Iterable[Status]) -> int:
    seen = set(statuses)
    return 1 if "failed" in seen else 3 if "undecided" in seen else 0


def check_regression(comparison: Comparison) -> tuple[Status, str]:
    if jobs := comparison.regressed_jobs:
        return "failed", f"pass^1 fell in {_these(jobs)}."
    finding, reason = comparison.ruling.finding, comparison.explanation
    if finding == "lower":
        fallen = [job.job for job in comparison.fallen_jobs[:_MOST_JOBS]]
        return "failed", reason + f" It fell most in {_these(fallen)}." * bool(fallen)
    if jobs := comparison.doubtful_jobs:
        return "undecided", f"{reason} But pass^1 may have fallen in {_these(jobs)}."
    return "undecided" if finding == "undecided" else "passed", reason


def _these(jobs: Sequence[str]) -> str:
    return f"{'this job' if len(jobs) == 1 else 'these jobs'}: {'; '.join(jobs)}"


def _coverage(arm: RunResults) -> float:
    return sum(trial.grade.verdict != "error" for trial in arm.trials) / arm.run.planned


def _is_unfinished(arm: RunResults) -> bool:
    return len(arm.trials) < arm.run.planned


def _check_pass(gate: Gate, arm: RunResults) -> tuple[Status, str]:
    curve = summarise(arm.results).curve
    if len(curve) < gate.k:
        return "undecided", f"Not every scenario has {gate.k} finished trials."
    least, most = curve[gate.k - 1].estimate, curve[gate.k - 1].at_most
    reason = f"pass^{gate.k} is {least.value:.3f} (95% interval {least.low:.3f} to {least.high:.3f})"
    if least.value + _SLACK >= gate.limit:
        return "passed", f"{reason}."
    if most.value + _SLACK < gate.limit:
        return "failed", f"{reason}."
    return "undecided", f"{reason}, but {most.value:.3f} if the inconclusive and errored trials had passed."


def _check_cost(gate: Gate, arms: Sequence[RunResults]) -> tuple[Status, str]:
    dollars = [costs.dollars for costs in map(agent_costs, arms) if costs and costs.dollars is not None]
    if len(dollars) < len(arms):
        return (
            "undecided",
            "The cost of some calls is unknown. Give the model's price.",
        )
    limit = gate.limit * (dollars[1] if gate.kind == "cost-ratio" else 1)
    against = f", against the baseline's ${dollars[1]:.4g}" if gate.kind == "cost-ratio" else ""
    reason = f"A conversation costs ${dollars[0]:.4g}{against}."
    return "passed" if dollars[0] <= limit * (1 + _SLACK) else "failed", reason
