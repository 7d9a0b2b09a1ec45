"""Stored runs of one suite with chosen verdicts, and weeks of bike-hire traffic."""

import secrets
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from runback_proxy.messages import Message
from runback_proxy.store.runs import RunStore
from runback_replay.basics.verdict import Grade
from runback_replay.models.metering import MeteredCall
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.specs.scenario_set import Provenance
from runback_replay.trials.record import PlannedScenario, RunRecord, Transcript, TrialRecord, TrialSummary
from tests.support.bike_hire import cancellation, hand_off, recording

MODEL = ModelSettings(base_url="http://127.0.0.1:9/v1")
# The Monday of 2025-W01.
MONDAY = datetime(2024, 12, 30, tzinfo=UTC)
_VERDICTS = {"P": "pass", "F": "fail", "?": "inconclusive", "E": "error"}


def made_run(
    store,
    verdicts,
    *,
    folder="/suite",
    digest="d1",
    model="big",
    sent="Be kind.",
    call=None,
    pilot=None,
    **settings,
):
    """A run that is a day later than the last. `verdicts` is as in {"cancel-1": "PF", "refund-1": "?."}."""
    latest = RunStore(store).latest(1)
    created = RunRepository(store).find(latest[0].id).run.created + timedelta(days=1) if latest else MONDAY
    shared = RunSettings(
        source=SuiteSource(str(folder)),
        agent=RebuiltAgentSettings(MODEL),
        customer=CustomerSettings(strategy="script"),
        trials=len(next(iter(verdicts.values()))),
    )
    run = RunRecord(
        id=f"run-{secrets.token_hex(4)}",
        created=created,
        runback="0.1.0",
        settings=replace(shared, **settings),
        provenance=Provenance(str(folder), digest),
        scenarios=tuple(
            PlannedScenario(id=name, cluster=name, job=name.rpartition("-")[0], model=model, trusted=True)
            for name in verdicts
        ),
        pilot=pilot,
        status="interrupted" if "." in "".join(verdicts.values()) else "finished",
    )
    calls = (MeteredCall(id="1", caller="agent", **{"model": model} | (call or {})),)
    transcript = Transcript(messages=(Message.of("system", sent),), calls=calls)
    summaries = (
        TrialSummary(
            scenario=name,
            number=number,
            seed=0,
            grade=Grade(_VERDICTS[letter], ""),
            started=created,
            duration=1,
        )
        for name, letters in verdicts.items()
        for number, letter in enumerate(letters, 1)
        if letter != "."
    )
    RunRepository(store).add(run)
    RunRepository(store).add_trials(run, [TrialRecord(summary, transcript) for summary in summaries])
    return run


def scenarios(letters, number=4, job="cancel", first=0):
    return {f"{job}-{n}": letters for n in range(first, first + number)}


def refusal(rental):
    *opening, result, _, _ = cancellation(rental)
    return [*opening, result | {"content": "Error: this rental has already begun"}]


def visits(*groups):
    """Each group is how many, their dialogue, their outcome, and the days since `MONDAY` or None."""
    kinds = {"cancel": cancellation, "hand off": hand_off, "refused": refusal}
    each = [group[1:] for group in groups for _ in range(group[0])]
    return [
        recording(
            kinds[kind](f"R{1000 + n}"),
            str(n),
            outcome=outcome,
            started=None if days is None else MONDAY + timedelta(days=days),
        )
        for n, (kind, outcome, days) in enumerate(each)
    ]
