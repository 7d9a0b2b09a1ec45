"""Record, label, mine and pilot the help desk with no edit, and set Runback's verdicts against the truth.

python -m benchmarks.helpdesk
python -m benchmarks.helpdesk --customers 150 --trials 2 --arms harmless --out FOLDER

The model is a scripted stand-in, so this tests Runback and says nothing about any real model.

  pass^1      as Runback reports it
  truth       pass^1 of the same trials and random draws, with the real backend and the live customer
  false pass  passed, though the trial's calls and words did not serve the customer
  false fail  failed, though they did
  derailed    failed, and they did not, but only because the world or the customer was simulated
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.helpdesk import readonly, scoring, standin
from benchmarks.helpdesk.recording import DB, LABELS, record, runback
from benchmarks.helpdesk.visits import Visit
from runback import load_suite
from runback_proxy.store.store import Store

_VISITS = "visits.json"


def measure(folder: Path, given: argparse.Namespace) -> None:
    with standin.serving() as url:
        if not given.again:
            visits = record(folder, url, given.customers, given.seed)
            runback(folder, "label", LABELS)
            (folder / _VISITS).write_bytes(msgspec.json.encode(visits))
        suite = Path(tempfile.mkdtemp(prefix="suite-", dir=folder)).name if given.again else "suite"
        runback(folder, "mine", suite, "--outcome", "success")
        visits = _visits_by_scenario(folder, suite)
        arms = [f"--arm={arm}:model={arm}" for arm in dict.fromkeys(["today", *given.arms])]
        runback(
            folder,
            *("pilot", suite, *arms, "--base-url", url, "--customer", "script", "--gate", "regression"),
            *("--trials", str(given.trials), "--seed", str(given.seed), "--report", "pilot.json"),
            *given.pilot_flags,
        )
        _score(folder, "pilot", visits)
        if not given.no_gaps:
            runback(folder, "gaps", "last", "--world", readonly.__file__, "--report", "gaps.json")
            print("\nAfter one round of `runback gaps` against the read-only backend:")
            _score(folder, "gaps", visits)


def _score(folder: Path, command: str, visits: dict[str, Visit]) -> None:
    """Set the report that this command wrote against the truth."""
    report = json.loads((folder / f"{command}.json").read_text("utf-8"))
    checked = scoring.check_trials(folder, report, visits)
    figures = [scoring.arm_figures(arm, report, checked) for arm in report["arms"]]
    (folder / f"{command}-figures.json").write_text(json.dumps(figures, indent=1))
    scoring.write_details(folder / f"{command}-trials.jsonl", checked)
    print(f"{len(report['scenarios'])} held-out scenarios, {len(checked)} trials, with a scripted stand-in.")
    scoring.print_figures(figures)
    scoring.print_causes(checked)


def _visits_by_scenario(folder: Path, suite: str) -> dict[str, Visit]:
    visits = msgspec.json.decode((folder / _VISITS).read_bytes(), type=dict[str, Visit])
    with Store.open(str(folder / DB)) as store:
        return {
            scenario.id: visits[store.conversation(scenario.source.conversation).calls[-1].response_id]
            for scenario in load_suite(folder / suite).scenarios
        }


def main(arguments: list[str] | None = None) -> None:
    candidates = [arm for arm in standin.ARMS if arm != "today"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--customers", type=int, default=700, help="about 3 in 7 give a held-out scenario")
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--arms", nargs="+", choices=candidates, default=candidates)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-gaps", action="store_true", help="leave out the round of `runback gaps`")
    parser.add_argument("--out", type=Path, help="keep the store, suite, logs and verdicts in this folder")
    parser.add_argument("--again", action="store_true", help="mine and pilot the traffic that --out holds")
    parser.add_argument("pilot_flags", nargs="*", help="after --, more flags for `runback pilot`")
    given = parser.parse_args(arguments)
    if given.again != bool(given.out and (given.out / DB).exists()):
        sys.exit("--again needs an --out with traffic in it, and an --out with traffic in it needs --again.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        measure(folder, given)


if __name__ == "__main__":
    main()
