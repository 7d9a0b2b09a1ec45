"""Every task's gold actions, played back as agent and customer through the trial loop.

    python -m benchmarks.tau.gold [--check-every N]

Runback's gold state and a trial's state come from the same adapter. So the results are also written in τ²'s
format, opened by the installed package's loader, and graded by its own evaluator on its own databases.
"""

import argparse
import tempfile
from pathlib import Path

from runback import bench
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.tau.benchmark import Benchmark
from runback_replay.tau.importing import load
from runback_replay.tau.packages import find_package
from tests.support.tau_playback import SEED, gold_script, playing, say, seed_of


def play(domain, solo, folder):
    entries = Benchmark(BenchSource(domains=(domain,), solo=solo)).entries
    scripts = {seed_of(key): gold_script(entry.task.definition, solo) for key, entry in entries.items()}
    for entry in entries.values():
        # Only the state is under test, so a stand-in for the judge agrees with everything.
        numbers = range(1, len(entry.task.criteria.nl_assertions or ()) + 1)
        answers = ", ".join(f'{{"number": {number}, "met": true}}' for number in numbers)
        scripts[seed_of(entry.id)]["judge"] = [say(f'{{"answers": [{answers}]}}')]
    with playing(scripts) as url:
        agent, customer, judge = (
            ModelSettings(base_url=url, model=m) for m in ("agent", "customer", "judge")
        )
        return bench(
            agent,
            customer_model=customer,
            judge=judge,
            domains=domain,
            solo=solo,
            trials=1,
            seed=SEED,
            db=folder / "runs.db",
            out=folder / "results.json",
        )


def second_opinion(path, domain, solo, every):
    results = load("tau2.data_model.simulation").Results.load(path)
    evaluator = load("tau2.evaluator.evaluator")
    tasks = {task.id: task for task in results.tasks}
    rewards = [
        evaluator.evaluate_simulation(
            run, tasks[run.task_id], evaluator.EvaluationType.ENV, solo, domain
        ).reward
        for run in results.simulations[::every]
    ]
    return f"the package's own evaluator passes the state of {sum(rewards):.0f} of {len(rewards)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check-every", type=int, default=1, metavar="N")
    options = parser.parse_args()
    package = find_package(None)
    cases = [(domain, False) for domain in package.domains] + [("telecom", True)] * (not package.original)
    for domain, solo in cases:
        with tempfile.TemporaryDirectory() as folder:
            report = play(domain, solo, Path(folder))
            subset = report.subsets[domain]
            print(report.name)
            print(f"  {subset.score.verdicts['pass']} of {subset.score.trials} pass")
            if not package.original:
                print(f"  {second_opinion(Path(folder, 'results.json'), domain, solo, options.check_every)}")
            print(f"  doing nothing scores {subset.do_nothing:.3f}")
            for fault in report.invalid:
                print(f"  invalid: {fault.task}: {fault.reason}")
            print(f"  tasks with a gold look-up that fails: {len(report.refused_reads)}")


if __name__ == "__main__":
    main()
