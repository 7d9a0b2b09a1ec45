"""`runback settle`: a person's verdict on a trial, given without knowing its arm."""

from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback.cli.flags import AsJson, Db
from runback.cli.terminal import print_json, print_table, say
from runback_proxy.errors import RunbackError
from runback_replay.api.options import DEFAULT_DB
from runback_replay.basics.wording import count

if TYPE_CHECKING:
    from runback_replay.reports.blind import BlindTrial, BlindView

_LONGEST_REASON = 70


def settle(
    ref: Annotated[
        str, typer.Argument(metavar="RUN|PILOT", help="An id, or the start of one.", show_default="last")
    ] = "last",
    handle: Annotated[
        str | None, typer.Argument(metavar="TRIAL", help="Its handle in the list, or the start of that.")
    ] = None,
    verdict: Annotated[
        Literal["pass", "fail"] | None,
        typer.Argument(metavar="VERDICT", case_sensitive=False, help="pass or fail. Without one, show it."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why. Reports give it as the reason.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the grader's verdict.")] = False,
    which: Annotated[
        Literal["open", "failed", "passed", "judged", "all"],
        typer.Option(case_sensitive=False, help="The trials to list. `judged` are those that a judge read."),
    ] = "open",
    scenario: Annotated[str | None, typer.Option(metavar="ID", help="List only this scenario's.")] = None,
    full: Annotated[
        bool, typer.Option("--full", help="Do not shorten results, and show the grader's verdict.")
    ] = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Decide open trials yourself, or overrule a verdict, without seeing which arm it was."""
    from runback_proxy.store.store import Store
    from runback_replay.reports.blind import BlindTrials, next_undecided

    if undo and (verdict or not handle):
        raise RunbackError("--undo takes a trial and no verdict, as in `runback settle last 3fa9 --undo`.")
    if note and not verdict:
        raise RunbackError('--note goes with a verdict, as in `runback settle last 3fa9 pass --note "why"`.')
    with Store.open(db) as store:
        trials = BlindTrials(store, ref)
        chosen = trials.chosen(which, scenario)
        # The commands that it suggests go on through the same list.
        flags = [f"--which {which}" * (which != "open"), f"--scenario {scenario}" * bool(scenario)]
        command = " ".join(filter(None, ["runback settle", *flags, trials.name]))
        if handle is None:
            print_json(list(map(_json, chosen))) if as_json else _print_list(chosen, which, command)
            return
        trial = trials.find(handle)
        if not verdict and not undo:
            view = trials.view(trial)
            print_json(_json(trial) | _view_json(view)) if as_json else _print_trial(
                trial, view, full, command
            )
            return
        if undo and not trial.decided:
            raise RunbackError(f"No person has decided {trial.handle}, so there is nothing to undo.")
        trials.decide(trial, verdict, note)
        if as_json:
            print_json(_json(BlindTrials(store, trials.name).find(trial.handle)))
            return
    graded = trial.grade.verdict
    say(
        f"{trial.handle} is {graded} again, as graded."
        if undo
        else f"{trial.handle} now counts as a {verdict}. The grader's verdict, {graded}, is kept beside it."
    )
    if following := next_undecided(chosen, trial):
        say(f"Next: {command} {following.handle}", style="dim")
    else:
        say(f"The figures now: runback report {trials.name}", style="dim")


def _json(trial: "BlindTrial") -> dict[str, object]:
    grade = trial.grade
    graded = {"verdict": grade.verdict, "reason": grade.reason, "differences": grade.differences}
    return {
        "handle": trial.handle,
        "job": trial.job,
        "graded": graded,
        "decided": trial.decided,
        "note": trial.note,
    }


def _view_json(view: "BlindView") -> dict[str, object]:
    from runback_proxy.wire.chat.messages import encode_messages

    return {
        "messages": encode_messages(view.messages),
        "changes": view.changes,
        "recording": encode_messages(view.recording),
    }


def _print_list(trials: "list[BlindTrial]", which: str, command: str) -> None:
    noun = "trial" if which == "all" else f"{which} trial"
    if not trials:
        say(f"There is no {noun}. To overrule a verdict, list others with --which all.")
        return
    rows = (
        [
            t.handle,
            t.job or "",
            t.decided or "",
            shorten(t.grade.reason, _LONGEST_REASON, placeholder="…") * t.is_open,
        ]
        for t in trials
    )
    print_table(["trial", "job", "you said", "why it is open" * any(t.is_open for t in trials)], rows)
    waiting = [trial for trial in trials if not trial.decided]
    say(f"\n{count(len(trials), noun)}, {len(waiting):,} undecided. Their order says nothing of their arms.")
    if waiting:
        say(f"Read one: {command} {waiting[0].handle}", style="dim")


def _print_trial(trial: "BlindTrial", view: "BlindView", full: bool, command: str) -> None:
    from runback.cli.transcript import print_messages
    from runback_replay.basics.values import show

    if view.recording:
        say(f"The recording{', which was a failure' * view.recorded_failure}\n", style="bold")
        print_messages(view.recording, full=full)
        say()
    say(f"Trial {trial.handle}{f' ({trial.job})' if trial.job else ''}\n", style="bold")
    sources = {step.position: f"({step.source}{', refused' * step.refused})" for step in view.steps}
    print_messages(view.messages, notes=sources, full=full)
    if view.changes is not None:
        say("\nIt changed:" if view.changes else "\nIt changed nothing.", style="bold")
        for path, value in view.changes.items():
            say(f"  {path}: {show(value)}")
    # Knowing a pass or a fail beforehand would sway the verdict that it is to be held against.
    if trial.is_open or trial.decided or full:
        say(f"\nThe grader: {trial.grade.verdict}, as {trial.grade.reason}", style="yellow")
        for line in trial.grade.differences if len(trial.grade.differences) > 1 else ():
            say(f"  {line}")
    if trial.decided:
        say(f"A person: {trial.decided}{f', as {trial.note}' * bool(trial.note)}", style="bold")
    say(f"\nDid the agent get it right? {command} {trial.handle} pass|fail --note TEXT", style="dim")
