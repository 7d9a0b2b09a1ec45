"""How far path warnings and the jobs of corrected failures can be trusted, on suites mined from public data.

    python -m benchmarks.corrections DATA

A failure is "corrected" by giving it the `expect` of a success of the same task.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from runback_proxy.errors import input_warnings
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics import paths, yamlfile
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.miner import mine
from runback_replay.specs.expectation import LOG, Expectation
from runback_replay.specs.job_names import NOTHING_CHANGED, job_name
from runback_replay.suites.corrected_jobs import writes_expected
from runback_replay.suites.path_checks import WorldPaths
from runback_replay.suites.suite import load_suite

SETS = (
    "tau/retail-gpt-4.1.json",
    "tau/airline-gpt-4o.json",
    "reruns/state-support.jsonl.gz",
    "reruns/dojo-banking.jsonl.gz",
    "reruns/state-travel.jsonl.gz",
    "reruns/workbench.jsonl.gz",
)
_MOST_CONVERSATIONS = 220


def measure(folder: Path) -> Counter[str]:
    with input_warnings() as warnings:
        suite = load_suite(folder)
    found = Counter({"scenarios": len(suite.scenarios), "warnings on load": len(warnings)})
    world = WorldPaths(suite.backend, suite.scenarios)
    successes = [each for each in suite.scenarios if each.source.outcome == "success"]
    by_task = {each.task: each for each in successes}
    for each in (each for each in suite.scenarios if each.source.outcome == "failure"):
        found["uncorrected failures"] += 1
        found["of them moved to another job"] += each.job != yamlfile.read(suite.files[each.id])["job"]
        if right := by_task.get(each.task):
            found["corrected failures"] += 1
            found["of them warned of"] += any(world.lacking(right.expect, [each], [suite.recording(each)]))
    for each in successes:
        if each.job not in NOTHING_CHANGED:
            writes = writes_expected(each.model_copy(update={"job": None}), suite.backend.rules)
            found["successes that write"] += 1
            found["of them given their job by `expect` alone"] += job_name(writes or ()) == each.job
        for path, value in each.expect.state.items():
            *above, field = paths.parse(path)
            if len(above) > 1 and above[0] != LOG and len(name := str(field)) > 3:
                slip = Expectation(state={paths.spell((*above, name[:2] + name[3:])): value})
                causes = [cause for _, cause in world.lacking(slip, [each], [suite.recording(each)])]
                found["fields with a letter dropped"] += 1
                found["of them warned of, with the right path"] += any(f"{path}?" in text for text in causes)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in SETS:
        with tempfile.TemporaryDirectory() as folder:
            with Store.open(f"{folder}/runback.db", create=True) as store:
                store.add(read_conversations(data / name)[:_MOST_CONVERSATIONS])
                mine(store, Path(folder, "suite"), Selection())
            print(name, *(f"{n:>6} {what}" for what, n in measure(Path(folder, "suite")).items()), sep="\n")


if __name__ == "__main__":
    main()
