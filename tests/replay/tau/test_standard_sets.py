"""The installed tasks. `benchmarks/tau/gold.py` does the same for every one of them."""

import pytest

from runback_replay.bench.regrading import regrade
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.tau.benchmark import Benchmark
from runback_replay.tau.importing import load
from tests.support.tau_playback import gold_script, say


def gold_scripts(**source):
    entries = Benchmark(BenchSource(**source)).entries
    return {key: gold_script(e.task.definition, source.get("solo", False)) for key, e in entries.items()}


def second_opinion(path, domain, solo=False):
    """The rewards that the package's own loader and evaluator find in our file."""
    results = load("tau2.data_model.simulation").Results.load(path)
    evaluator, tasks = load("tau2.evaluator.evaluator"), {task.id: task for task in results.tasks}
    return [
        evaluator.evaluate_simulation(
            run, tasks[run.task_id], evaluator.EvaluationType.ENV, solo, domain
        ).reward
        for run in results.simulations
    ]


@pytest.mark.anyio
async def test_gold_actions_pass_in_every_domain_and_the_results_file_holds_up(play, tmp_path):
    played = play(gold_scripts(limit=2), limit=2, out=tmp_path / "out.json")

    rows = [(row.metric, row.subset, row.num, row.score) for row in played.report.rows]
    assert rows == [("pass^1", d, 2, 1) for d in ("retail", "airline", "telecom")] + [
        ("pass^1", "OVERALL", 6, 1)
    ]
    # The customer's own tool calls are hidden from the agent, and kept in the file.
    assert any(m["role"] == "tool" for request in played.customer for m in request["messages"])
    assert not any("toggle" in str(request["messages"][1:]) for request in played.agent)
    assert second_opinion(tmp_path / "out-telecom.json", "telecom") == [1, 1]
    assert (
        len(load("tau2.data_model.simulation").Results.load(tmp_path / "out-airline.json").simulations) == 2
    )
    for domain in ("retail", "telecom"):
        again = await regrade(tmp_path / f"out-{domain}.json", BenchSource())
        assert [(line.agrees, line.drifted) for line in again.conversations] == [(True, ())] * 2


def test_solo_work_ends_with_done_and_never_with_words(play, tmp_path):
    scripts = gold_scripts(solo=True, limit=2)
    finished, chatty = scripts
    scripts[chatty]["agent"][-1] = say("All fixed.")

    played = play(scripts, solo=True, limit=2, out=tmp_path / "out.json")

    assert (played.grades[finished].verdict, played.grades[chatty].verdict) == ("pass", "fail")
    assert (played.customer, played.report.invalid) == ([], [])
    assert played.agent[0]["tool_choice"] == "required"
    assert sorted(second_opinion(tmp_path / "out.json", "telecom", solo=True)) == [0, 1]


def test_the_prompts_are_the_installed_packages_own(play):
    played = play(gold_scripts(domains=("airline",), limit=1), domains="airline", limit=1)

    airline = load("tau2.domains.airline.environment")
    guidelines = load("tau2.user.user_simulator").get_global_user_sim_guidelines()
    prompt = played.customer[0]["messages"][0]["content"]
    assert guidelines[:300] in prompt
    assert str(airline.get_tasks()[0].user_scenario) in prompt
    assert airline.AIRLINE_POLICY_PATH.read_text() in played.agent[0]["messages"][0]["content"]


def test_a_split_is_chosen_and_marked(tau2):
    whole, held_out = (Benchmark(BenchSource(domains=("retail",), split=split)) for split in (None, "test"))

    assert [s.id for s in held_out.scenarios] == [s.id for s in whole.scenarios if s.split == "test"]
    assert (len(whole.scenarios), len(held_out.scenarios)) == (114, 40)
    assert whole.provenance.digest != held_out.provenance.digest
