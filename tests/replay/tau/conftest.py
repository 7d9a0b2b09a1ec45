import importlib.util
import json
from types import SimpleNamespace

import pytest

from runback import bench
from runback_proxy.store.store import Store
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.results import load_run
from tests.support.tau_playback import SEED, playing, seed_of


@pytest.fixture
def tau2():
    if importlib.util.find_spec("tau2") is None:
        pytest.skip("needs the tau extra")


@pytest.fixture
def play(tau2, tmp_path):
    """Runs one trial of each scenario in `scripts`, which has what each side says."""

    def run(scripts, judged=False, **options):
        requests, db = [], tmp_path / "runs.db"
        with playing({seed_of(key): script for key, script in scripts.items()}, requests) as url:
            agent, customer, judge = (
                ModelSettings(base_url=url, model=side) for side in ("agent", "customer", "judge")
            )
            options = {"trials": 1, "seed": SEED, "db": db, "judge": judge if judged else None} | options
            report = bench(agent, customer_model=customer, **options)
        with Store.open(str(db)) as store:
            grades = {trial.scenario: trial.grade for trial in load_run(store, report.run).trials}
        asked = {side: [r for r in requests if r["model"] == side] for side in ("agent", "customer", "judge")}
        return SimpleNamespace(report=report, grades=grades, grade=next(iter(grades.values())), **asked)

    return run


@pytest.fixture
def task_file(tmp_path):
    """Writes airline tasks of our own, numbered from 0, from their evaluation criteria."""

    def write(*criteria):
        told = {"domain": "airline", "reason_for_call": "You need help.", "task_instructions": "Be brief."}
        tasks = [
            {"id": str(number), "user_scenario": {"instructions": told}, "evaluation_criteria": each}
            for number, each in enumerate(criteria)
        ]
        (tmp_path / "tasks.json").write_text(json.dumps(tasks))
        return tmp_path / "tasks.json"

    return write
