"""Printing a run and its trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import msgspec

from runback.cli.scores import print_jobs, print_score
from runback.cli.terminal import print_table, say
from runback.cli.transcript import print_messages
from runback_replay.basics.wording import count, dollars, listed, percent
from runback_replay.models.metering import Caller, Spend, add_spends
from runback_replay.reports.fields import score_json, spend_json
from runback_replay.runs.results import RunResults
from runback_replay.scoring.scores import summarise
from runback_replay.specs.run_settings import RealAgentSettings, limits_of
from runback_replay.trials.record import RunRecord, TrialRecord, TrialSummary

_SHOWN = 5
_MARKS = {"pass": "+", "fail": "F", "inconclusive": "?", "error": "E"}
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow", "error": "magenta"}


def run_json(results: RunResults) -> dict[str, object]:
    run = results.run
    score = (
        score_json(summarise(results.results))
        if results.trials
        else {"pass_hat_k": {}, "verdicts": dict.fromkeys(_MARKS, 0), "trials": 0}
    )
    return {
        "run": run.id,
        "status": run.status,
        "planned": run.planned,
        **score,
        "do_nothing": results.do_nothing,
        "do_nothing_scenarios": [scenario.id for scenario in run.scenarios if scenario.do_nothing],
        "traffic_share": results.traffic_share,
        "failures": dict(_failure_types(results.trials)),
        "sources": dict(results.sources),
        "customer_faults": dict(results.blamed),
        "spend": spend_json(results.spend),
        "agent_limits": limits_of(run.settings.agent),
        "adjusted": results.adjusted,
        "settings": run.settings,
        "results": [_summary_json(trial) for trial in results.trials],
    }


def trial_json(run: RunRecord, trial: TrialRecord) -> dict[str, object]:
    from runback_proxy.wire.chat_messages import encode_messages

    transcript = trial.transcript
    return {
        "run": run.id,
        **_summary_json(trial.summary),
        "messages": encode_messages(transcript.messages),
        "steps": transcript.steps,
        "calls": transcript.calls,
        "changes": transcript.changes,
    }


def _summary_json(trial: TrialSummary) -> dict[str, object]:
    return {
        "scenario": trial.scenario,
        "trial": trial.number,
        **msgspec.structs.asdict(trial.grade),
        "customer_faults": trial.blamed,
        "seconds": round(trial.duration, 3),
        "spend": spend_json(trial.spend),
    }


def print_run(results: RunResults, *, every_scenario: bool = False) -> None:
    """The score, what went wrong, what the score stands for, and what it cost."""
    run = results.run
    say(f"{run.id}: {describe_cast(run)}", style="bold")
    if len(results.trials) < run.planned:
        why = "reached its spending cap" if run.status == "capped" else "is unfinished"
        more = " --max-cost DOLLARS" * (run.status == "capped")
        say(
            f"This run {why}: {len(results.trials):,} of {count(run.planned, 'trial')} are done. "
            f"`runback replay --resume {run.id}{more}` runs the rest.",
            style="yellow",
        )
    if results.trials:
        score = summarise(results.results)
        print_score(score)
        print_jobs(score)
        if every_scenario:
            _print_grid(results)
        for verdict, title in (("fail", "Failures"), ("inconclusive", "Inconclusive"), ("error", "Errors")):
            trials = [trial for trial in results.trials if trial.grade.verdict == verdict]
            _print_reasons(run, title, trials, limit=None if every_scenario else _SHOWN)
        say()
        say("\n".join(_notes(results, every_scenario)))
    print_spend(results.spend)
    if results.trials:
        example = next(
            (trial for trial in results.trials if trial.grade.verdict != "pass"), results.trials[0]
        )
        say()
        if not every_scenario:
            say(f"Every scenario: runback runs {run.id}", style="dim")
        say(f"A transcript:   runback runs {run.id} {example.scenario} {example.number}", style="dim")


def describe_cast(run: RunRecord) -> str:
    models = ", ".join(sorted({scenario.model for scenario in run.scenarios if scenario.model}))
    customer = run.settings.customer
    played_by = f" played by {customer.model.model or models}" if customer.model else ""
    personas = f" ({', '.join(customer.personas)})" if customer.personas else ""
    agent = run.settings.agent
    if isinstance(agent, RealAgentSettings):
        name = agent.entry.rpartition("/")[2] if agent.form == "python" else agent.entry
        on = f" on {agent.model.model}" if agent.model.model else ""
        described = f"{name}{on} in {'the served world' if agent.served else 'the sandbox'}"
    else:
        described = models + " with a new prompt" * (agent.prompt is not None)
    return f"agent {described}, {customer.strategy} customer{played_by}{personas}"


def _failure_types(trials: Sequence[TrialSummary]) -> Counter[str]:
    return Counter(trial.grade.failure or "other" for trial in trials if trial.grade.verdict == "fail")


def _print_grid(results: RunResults) -> None:
    marks: defaultdict[str, list[str]] = defaultdict(lambda: ["."] * results.run.settings.trials)
    for trial in results.trials:
        marks[trial.scenario][trial.number - 1] = _MARKS[trial.grade.verdict]
    say()
    print_table(
        ["scenario", "trials", ""],
        (
            (scenario.id, "".join(marks[scenario.id]), "passes by doing nothing" * scenario.do_nothing)
            for scenario in results.run.scenarios
        ),
    )
    say(", ".join(f"{mark} {verdict}" for verdict, mark in _MARKS.items()), style="dim")


def _print_reasons(run: RunRecord, title: str, trials: Sequence[TrialSummary], limit: int | None) -> None:
    """Trials that went wrong in the same way share a line."""
    if not trials:
        return
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in _failure_types(trials).most_common())
    say()
    say(f"{title}: {kinds or f'{len(trials):,}'}", style="bold")
    by_reason: defaultdict[str, list[TrialSummary]] = defaultdict(list)
    for trial in trials:
        by_reason[trial.grade.reason].append(trial)
    groups = sorted(by_reason.values(), key=len, reverse=True)
    for first, *others in groups[:limit]:
        more = f" and {len(others):,} more" if others else ""
        kind = f" ({first.grade.failure})" if first.grade.failure else ""
        say(f"  {first.scenario}, trial {first.number}{more}{kind}")
        say(f"    {first.grade.reason}", style=_COLOURS[first.grade.verdict])
    if limit is not None and (left := sum(len(group) for group in groups[limit:])):
        say(f"  and {count(left, 'other trial')}")
    if trials[0].grade.verdict == "error":
        say(f"  `runback replay --resume {run.id}` runs them again.")


def _notes(results: RunResults, marked: bool) -> list[str]:
    scenarios = results.run.scenarios
    notes = [note] if (note := results.run.provenance.note) else []
    trusted = sum(scenario.trusted for scenario in scenarios)
    if trusted and results.run.provenance.conversations is not None:
        where = "A" if trusted == len(scenarios) else f"In {count(trusted, 'scenario')}, a"
        notes.append(
            f'{where} pass means "correct": the expected state was labelled a success or reviewed. '
            "What the agent said is graded only where a scenario has `tell` or `judge`."
        )
    if wrong := results.known_wrong:
        notes.append(
            f"These came from FAILED conversations, and still expect the mistake: {listed(wrong, 3)}."
        )
    if noted := sum(bool(trial.grade.notes) for trial in results.trials if trial.grade.verdict == "pass"):
        first = next(t for t in results.trials if t.grade.verdict == "pass" and t.grade.notes)
        notes.append(
            f"{count(noted, 'trial')} passed with a note, such as {first.scenario}: {first.grade.notes[0]}."
        )
    if (share := results.traffic_share) is not None:
        conversations = count(results.run.provenance.conversations or 0, "recorded conversation")
        rest = " The score says nothing about the rest." * (share < 1)
        notes.append(f"The scenarios stand for {percent(share)} of the {conversations}.{rest}")
    idle = [scenario.id for scenario in scenarios if scenario.do_nothing]
    note = f"An agent that does nothing would score {results.do_nothing:.3f}"
    if idle and not marked:
        note += f": it passes {', '.join(idle[:3])}" + f" and {len(idle) - 3:,} more" * (len(idle) > 3)
    notes.append(f"{note}.")
    if sources := results.sources:
        shares = ", ".join(f"{number:,} {source}" for source, number in sources.most_common())
        notes.append(f"The world gave {count(sources.total(), 'answer')}: {shares}.")
    if blamed := results.blamed:
        kinds = ", ".join(f"{kind} {number:,}" for kind, number in blamed.most_common())
        reruns = sum(min(len(trial.blamed), results.run.settings.customer.reruns) for trial in results.trials)
        notes.append(
            f"The customer strayed in {count(blamed.total(), 'attempt')} ({kinds}), "
            f"which led to {count(reruns, 'rerun')}."
        )
    return [*notes, *results.adjusted, *limits_of(results.run.settings.agent)]


def print_spend(spends: dict[Caller, Spend]) -> None:
    if not spends:
        return
    rows: dict[str, Spend] = dict(spends.items())
    if len(rows) > 1:
        rows["total"] = add_spends({"agent": spend} for spend in spends.values())["agent"]
    columns = ["", "calls", "retries", "tokens in", "tokens out", "cost"]
    say()
    print_table(
        columns,
        (
            (
                caller,
                f"{spend.calls:,}",
                f"{spend.retries:,}",
                _at_least(f"{spend.input_tokens:,}", spend.input_tokens, spend.unmetered),
                _at_least(f"{spend.output_tokens:,}", spend.output_tokens, spend.unmetered),
                _at_least(dollars(spend.known_cost), spend.known_cost, spend.unpriced),
            )
            for caller, spend in rows.items()
        ),
        right=columns[1:],
    )


def _at_least(shown: str, known: float, unknown_calls: int) -> str:
    if not unknown_calls:
        return shown
    return f"at least {shown}" if known else "unknown"


def print_trial(trial: TrialRecord, *, full: bool = False) -> None:
    summary, grade = trial.summary, trial.summary.grade
    say(f"{summary.scenario}, trial {summary.number}", style="bold")
    say()
    sources = {
        step.position: f"({step.source}{', refused' * step.refused})"
        for step in trial.transcript.steps
        if not step.by_customer
    }
    for position, message in enumerate(trial.transcript.messages):
        if message.role == "tool":
            sources.setdefault(position, "(did not reach the world)")
    print_messages(trial.transcript.messages, notes=sources, full=full)
    say()
    kind = f" ({grade.failure})" if grade.failure else ""
    say(f"{grade.verdict}{kind}: {grade.reason}", style=f"bold {_COLOURS[grade.verdict]}")
    for difference in grade.differences:
        if difference not in grade.reason:
            say(f"  {difference}")
    for note in grade.notes:
        say(f"  Note: {note}")
    if summary.blamed:
        attempts = count(len(summary.blamed), "attempt")
        say(f"  Note: the customer strayed in {attempts}: {', '.join(summary.blamed)}")
