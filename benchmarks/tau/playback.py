"""The recorded airline conversations, played back through Runback's trial loop and through τ²'s own runner.

    python -m benchmarks.tau.playback DATA [--every N]

DATA is the folder of public test data. Both harnesses call the same playback server, which is no model and
runs in another process. Each is charged the CPU of this process, after imports and one trial to warm up.
Runback's share includes loading the tasks, the gold states, the do-nothing score and storing the run.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
import warnings
from pathlib import Path

from runback import bench
from runback_replay.models.settings import ModelSettings
from runback_replay.tau.importing import load
from runback_replay.tau.tasks import read_tasks
from tests.support.tau_playback import SEED, playing, recorded_scripts, seed_of


def serve(records, pipe):
    with playing(recorded_scripts(records)) as url:
        pipe.send(url)
        pipe.recv()


def runback(url, file, folder, **options):
    return bench(
        ModelSettings(base_url=url, model="agent"),
        customer_model=ModelSettings(base_url=url, model="customer"),
        tasks=file,
        package="tau2",
        seed=SEED,
        db=Path(folder, "runs.db"),
        **options,
    )


def tau2(url, task, trial):
    arguments = {"api_base": url, "api_key": "none", "temperature": 0.0}
    return load("tau2.run").run_task(
        domain="airline",
        task=load("tau2.data_model.tasks").Task.model_validate(task.definition),
        agent="llm_agent",
        user="user_simulator",
        llm_agent="openai/agent",
        llm_args_agent=arguments,
        llm_user="openai/customer",
        llm_args_user=arguments,
        max_steps=200,
        seed=seed_of(f"airline-{task.id}", trial + 1),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="give τ²'s runner only every Nth conversation")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="pydantic")
    file = options.data / "tau" / "airline-gpt-4o.json"
    records = json.loads(file.read_text())
    tasks = {task.id: task for task in read_tasks(file).tasks}
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(records, theirs), daemon=True)
    server.start()
    url = ours.recv()
    with tempfile.TemporaryDirectory() as folder:
        tau2(url, tasks["0"], 0)
        runback(url, file, folder, limit=1, trials=1)

        began = time.process_time()
        report = runback(url, file, folder)
        own = (time.process_time() - began) / len(records)

        sample = records[:: options.every]
        began = time.process_time()
        runs = [tau2(url, tasks[str(r["task_id"])], r["trial"]) for r in sample]
        other = (time.process_time() - began) / len(sample)
    ours.send(None)
    server.join()
    print(report.name)
    print("Runback's pass^k:", ", ".join(f"{value:.3f}" for value in report.pass_hat_k.values()))
    for record, run in zip(sample, runs, strict=True):
        if run.reward_info.reward != record["reward"]:
            where = f"task {record['task_id']}, trial {record['trial']}"
            print(f"By its own rules, τ² gives {where} another reward ({run.termination_reason.value})")
    print(f"CPU per trial: Runback {own * 1000:.0f} ms, τ² {other * 1000:.0f} ms, ratio 1/{other / own:.1f}")


if __name__ == "__main__":
    main()
