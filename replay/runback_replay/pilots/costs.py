"""What one arm's agent costs to run. Customer, judge and world are the cost of the test, and stay apart."""

from statistics import quantiles

from msgspec import Struct

from runback_replay.models.metering import Spend
from runback_replay.runs.results import RunResults


class Costs(Struct, frozen=True):
    """Means for each conversation, retries included. Dollars are None if any call's price is unknown.

    Errored trials broke off, and would make an arm look cheap, so they are left out. The times are seconds
    that a conversation spent waiting for the agent's model.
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
