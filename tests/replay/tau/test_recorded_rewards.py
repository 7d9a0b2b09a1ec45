"""Published results files, carried out again."""

import json

import pytest

from runback import bench
from runback_proxy.errors import RunbackError
from runback_replay.bench.regrading import regrade
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.bench_settings import BenchSource
from tests.support.tau_playback import SEED, playing, recorded_scripts

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("airline-gpt-4o", 200),
        ("retail-gpt-4.1", 40),
        ("retail-gpt-4.1-ft", 40),
        ("telecom-solo-gpt-4.1", 20),
    ],
)
async def test_regrading_agrees_with_every_recorded_reward(tau2, data, name, count):
    lines = (await regrade(data / "tau" / f"{name}.json", BenchSource())).conversations
    assert [line.agrees for line in lines] == [True] * count


async def test_regrading_looks_at_the_actions_and_not_at_the_recorded_reward(tau2, data, tmp_path):
    records = json.loads((data / "tau" / "airline-gpt-4o.json").read_text())
    passed = next(r for r in records if r["reward"] and '"name": "book_reservation"' in json.dumps(r["traj"]))
    (tmp_path / "changed.json").write_text(
        json.dumps(
            [passed | {"traj": json.loads(json.dumps(passed["traj"]).replace("book_reservation", "think"))}]
        )
    )

    [line] = (await regrade(tmp_path / "changed.json", BenchSource())).conversations

    assert (line.recorded, line.grade.verdict, line.agrees) == ("success", "fail", False)


async def test_another_task_set_with_the_same_ids_is_refused(tau2, data):
    source = BenchSource(tasks=str(data / "tau" / "airline-tasks.json"))
    with pytest.raises(RunbackError, match="different task sets"):
        await regrade(data / "tau" / "airline-gpt-4o.json", source)


def test_playback_through_the_trial_loop_gives_the_published_scores(tau2, data, tmp_path):
    file = data / "tau" / "airline-gpt-4o.json"

    with playing(recorded_scripts(json.loads(file.read_text()))) as url:
        agent, customer = (ModelSettings(base_url=url, model=side) for side in ("agent", "customer"))
        report = bench(agent, customer_model=customer, tasks=file, seed=SEED, db=tmp_path / "runs.db")

    assert [round(value, 3) for value in report.pass_hat_k.values()] == [0.420, 0.273, 0.220, 0.200]
    assert report.subsets["airline"].do_nothing == 19 / 50
