"""Bringing a run up to date with its suite's supplied answers, by reopening the trials that they concern."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_replay.gaps.finding import find_outdated
from runback_replay.models.metering import add_spends, spend_by_caller
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults
from runback_replay.suites.suite import Suite
from runback_replay.trials.continuing import Beginning
from runback_replay.trials.record import RunRecord, TimedStep, TrialRecord


def require_reopenable(arms: Sequence[RunResults], suite: Suite) -> None:
    for run in (arm.run for arm in arms):
        name = run.pilot or run.id
        if run.status == "running":
            raise RunbackError(f"{name} is under way. Let it finish. If it was killed, wait half a minute.")
        if not suite.has_scenarios_of(run.provenance.digest):
            raise RunbackError(
                f"{suite.folder} has changed since {name} began, and one score cannot mix two versions of "
                "it. Give --only-keep to keep the answers alone, and start a new run."
            )


def reopen_outdated(repository: RunRepository, arm: RunResults, suite: Suite) -> int:
    """Gives how many were reopened. The run then has the suite's digest, and resumes like any other."""
    run = arm.run
    # A person has read and decided a settled trial, and running it again would throw that verdict away.
    outdated = [found for found in find_outdated(repository, arm, suite) if not found[0].summary.settled]
    kept = [_beginning(run, trial, step) for trial, step in outdated]
    # A beginning's calls are a prefix of its trial's, and count with the trial that goes on from it.
    lost = (t.transcript.calls[len(b.calls) :] for (t, _), b in zip(outdated, kept, strict=True))
    updated = replace(
        run,
        provenance=dataclasses.replace(run.provenance, digest=suite.provenance.digest),
        status="interrupted" if outdated else run.status,
        abandoned=add_spends([run.abandoned, *map(spend_by_caller, lost)]),
        beginnings=(*run.waiting(arm.trials), *(each for each in kept if each.messages)),
        redone=run.redone + len(outdated),
    )
    repository.drop_trials(updated, [(trial.summary.scenario, trial.summary.number) for trial, _ in outdated])
    return len(outdated)


def _beginning(run: RunRecord, trial: TrialRecord, step: TimedStep) -> Beginning:
    summary, transcript = trial.summary, trial.transcript
    if not run.can_continue_trials:
        return Beginning(scenario=summary.scenario, number=summary.number)
    return Beginning(
        scenario=summary.scenario,
        number=summary.number,
        messages=transcript.messages[: step.position],
        calls=tuple(c for c in transcript.calls if c.position is None or c.position < step.position),
        blamed=summary.blamed[: run.settings.customer.reruns],
    )
