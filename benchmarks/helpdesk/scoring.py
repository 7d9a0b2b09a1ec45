"""Runback's verdicts on a pilot, set against the truth."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.helpdesk.recording import DB
from benchmarks.helpdesk.traffic import rerun
from benchmarks.helpdesk.truth import fault
from benchmarks.helpdesk.visits import Visit
from runback_proxy.store.store import Store
from runback_proxy.wire.chat.messages import encode_messages
from runback_replay.runs.repository import RunRepository

_EXIT_CODES = {"passed": 0, "failed": 1, "undecided": 3}


@dataclass(frozen=True)
class Checked:
    """One trial. `fault` is what went wrong in it, and `live_fault` what the same draws do in production."""

    arm: str
    scenario: str
    number: int
    job: str
    language: str
    verdict: str
    reason: str
    fault: str | None
    live_fault: str | None

    @property
    def kind(self) -> str:
        if self.verdict not in ("pass", "fail"):
            return "open"
        if self.verdict == "pass":
            return "false pass" if self.fault else "right"
        if not self.fault:
            return "false fail"
        # The verdict fits the transcript, but the simulated world or customer is why the agent failed.
        return "right" if self.live_fault else "derailed"


def check_trials(folder: Path, report: dict, visits: dict[str, Visit]) -> list[Checked]:
    """`visits` is by scenario."""
    checked = []
    with Store.open(str(folder / DB)) as store:
        runs = RunRepository(store)
        for arm, results in report["arms"].items():
            run = runs.find(results["run"]).run
            for trial in runs.summaries(run):
                visit = visits[trial.scenario]
                messages = encode_messages(runs.trial(run, trial.scenario, trial.number).transcript.messages)
                live, _ = rerun(visit, arm, trial.seed)
                checked.append(
                    Checked(
                        *(arm, trial.scenario, trial.number, visit.job, visit.language),
                        *(
                            trial.grade.verdict,
                            trial.grade.reason,
                            fault(visit, messages),
                            fault(visit, live),
                        ),
                    )
                )
    return checked


def arm_figures(arm: str, report: dict, checked: list[Checked]) -> dict:
    """The exit code is that of a pilot with this candidate alone. The baseline has none."""
    trials = [trial for trial in checked if trial.arm == arm]
    kinds = Counter(trial.kind for trial in trials)
    gate = next((gate for gate in report["gates"] if gate["arm"] == arm), None)
    return {
        "arm": arm,
        "decision": report["decisions"].get(arm),
        "exit code": _EXIT_CODES[gate["status"]] if gate else None,
        "jobs named": (report["comparisons"].get(arm) or {}).get("regressed_jobs", []),
        "reason": gate["reason"] if gate else None,
        "trials": len(trials),
        "pass^1": report["arms"][arm]["score"]["pass_hat_k"]["1"],
        "truth": sum(not trial.live_fault for trial in trials) / len(trials),
        "open": kinds["open"] / len(trials),
        **{kind: kinds[kind] for kind in ("false pass", "false fail", "derailed")},
    }


def print_figures(figures: list[dict]) -> None:
    print(f"\n{'arm':14} {'decision':10} exit  pass^1  truth   open  false pass  false fail  derailed")
    for arm in figures:
        code = "" if arm["exit code"] is None else arm["exit code"]
        print(
            f"{arm['arm']:14} {arm['decision'] or 'baseline':10} {code:>4}  {arm['pass^1']:6.3f}  "
            f"{arm['truth']:5.3f}  {arm['open']:5.1%}  {arm['false pass']:10}  {arm['false fail']:10}  "
            f"{arm['derailed']:8}"
        )
    print()
    for arm in figures[1:]:
        print(f"{arm['arm']}: {arm['reason']}\n  jobs named: {'; '.join(arm['jobs named']) or 'none'}")


def print_causes(checked: list[Checked], most: int = 6) -> None:
    """The commonest causes of each kind of verdict that is not right, with one trial of each."""
    for kind in ("false pass", "false fail", "derailed", "open"):
        causes: dict[str, list[Checked]] = {}
        for trial in checked:
            if trial.kind == kind:
                causes.setdefault(_cause(trial), []).append(trial)
        if causes:
            print(f"\n{kind.capitalize()}, in all arms:")
        for cause, trials in sorted(causes.items(), key=lambda item: -len(item[1]))[:most]:
            print(f"  {len(trials):5}  {cause}  [{trials[0].arm} {trials[0].scenario} {trials[0].number}]")


def _cause(trial: Checked) -> str:
    if trial.kind in ("false pass", "derailed"):
        return f"{trial.job}: {trial.fault}"
    return re.sub(r"\d+", "#", re.split(r"[{\"]|: expected|, which|;", trial.reason)[0]).strip()[:70]


def write_details(path: Path, checked: list[Checked]) -> None:
    lines = (json.dumps({"kind": trial.kind, **vars(trial)}, ensure_ascii=False) + "\n" for trial in checked)
    path.write_text("".join(lines), "utf-8")
