import json
from datetime import UTC, datetime

import pytest

from runback_proxy.store.store import Store
from runback_replay.basics.verdict import Grade
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.specs.scenario_set import Provenance
from runback_replay.trials.record import PlannedScenario, RunRecord, Transcript, TrialRecord, TrialSummary
from tests.support.result_files import tau_trial, write_json, write_lines


def test_score_gives_the_published_figures(cli, data):
    score = json.loads(cli("score", data / "tau/airline-gpt-4o.json", "--json").stdout)
    assert score["pass_hat_k"] == pytest.approx({"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4)
    assert all(low < score["pass_hat_k"][k] < high for k, (low, high) in score["intervals"].items())


def test_forty_pairs_prove_little(cli, data):
    done = cli("compare", data / "tau/retail-gpt-4.1.json", data / "tau/retail-gpt-4.1-ft.json", "--json")
    comparison = json.loads(done.stdout)
    assert (comparison["pairs"], comparison["difference"], comparison["decision"]) == (40, 0, "undecided")
    low, high = comparison["interval"]
    assert -0.2 < low < -0.15 < 0.15 < high < 0.2
    assert (len(comparison["changed"]), done.stderr) == (12, "")


def test_open_trials_are_shown_and_k_is_checked(cli, tmp_path):
    verdicts = [
        {"scenario": "s", "verdict": verdict} for verdict in ("pass", "error", "inconclusive", "fail")
    ]
    path = write_lines(tmp_path / "v.jsonl", *verdicts)
    shown = cli("score", path).stdout
    assert "Coverage is 75%: 1 trial ended in an error" in shown
    assert [line.split()[1:6:4] for line in shown.splitlines() if line.startswith("pass^1")] == [
        ["0.250", "0.750"]
    ]
    assert "pass^5 needs 5 trials" in cli("score", path, "--k", "5", code=2).stderr
    assert "missing.json: no such file" in cli("score", "missing.json", code=2).stderr


def test_other_instructions_warn_when_few_and_stop_when_most(cli, tmp_path):
    def results(name, reworded):
        trials = [
            tau_trial(task, instruction="Something else" if task < reworded else None) for task in range(5)
        ]
        return write_json(tmp_path / name, trials)

    few = cli("compare", results("a.json", 0), results("b.json", 1))
    assert "1 of 5 paired tasks has different instructions" in few.stderr
    assert few.stdout.startswith("Undecided")
    assert "different task sets" in cli("compare", "a.json", results("c.json", 3), code=2).stderr


def test_unlabelled_arms_are_never_called_better_or_worse(cli, tmp_path):
    def results(name, broken):
        trials = [
            {
                "scenario": n,
                "job": f"job {n % 3}",
                "verdict": "fail" if n % 3 == broken else "pass",
                "trusted": False,
            }
            for n in [*range(30)] * 2
        ]
        return write_lines(tmp_path / name, *trials)

    shown = cli("compare", results("a.jsonl", None), results("b.jsonl", 1)).stdout
    assert "B matches the recordings less often than A, overall" in shown
    assert "and at “job 1”\n" in shown
    assert not any(word in shown.lower() for word in ("better", "worse", "regress"))


def store_run(db, name, verdicts):
    """A run of one scenario that planned four trials."""
    now = datetime.now(UTC)
    settings = RunSettings(
        source=SuiteSource("suite"),
        agent=RebuiltAgentSettings(ModelSettings(base_url="http://127.0.0.1/v1")),
        customer=CustomerSettings(strategy="script"),
    )
    scenarios = (PlannedScenario(id="s", cluster="s", trusted=True),)
    run = RunRecord(
        id=name,
        created=now,
        runback="0",
        settings=settings,
        provenance=Provenance("suite", "d"),
        scenarios=scenarios,
    )
    summaries = [
        TrialSummary(
            scenario="s",
            number=n,
            seed=0,
            grade=Grade(verdict, ""),
            started=now,
            duration=0,
            end_state=verdict,
        )
        for n, verdict in enumerate(verdicts, 1)
    ]
    with Store.open(str(db), create=True) as store:
        RunRepository(store).add(run)
        RunRepository(store).add_trials(run, [TrialRecord(summary, Transcript()) for summary in summaries])


def test_stored_runs_are_scored_and_compared_and_an_unfinished_one_says_so(cli, tmp_path):
    store_run(tmp_path / "s.db", "run-a", ["pass"] * 4)
    store_run(tmp_path / "s.db", "run-b", ["pass", "fail"])
    scored = cli("score", "run-b", "--db", "s.db", "--json")
    assert json.loads(scored.stdout)["pass_hat_k"] == {"1": 0.5, "2": 0}
    assert "Only 2 of the 4 trials of run-b have finished" in scored.stderr
    compared = json.loads(cli("compare", "run-a", "run-b", "--db", "s.db", "--json").stdout)
    assert (compared["difference"], compared["same_state"], compared["decision"]) == (-0.5, 0.5, "undecided")


def test_compare_takes_the_rule_that_graded_files_carry_unless_it_is_given_one(cli, tmp_path):
    verdicts = ["pass"] * 4 + ["inconclusive"]
    lines = [{"scenario": n, "verdict": v, "open_rule": "alike"} for n in range(60) for v in verdicts]
    path = write_lines(tmp_path / "a.jsonl", *lines)
    alike = json.loads(cli("compare", path, path, "--json").stdout)
    worst = json.loads(cli("compare", path, path, "--json", "--open", "Worst").stdout)
    assert (alike["decision"], worst["decision"]) == ("no worse", "undecided")
    assert alike["open"].pop("shares") == pytest.approx({"a": 0.2, "b": 0.2})
    assert alike["open"] == {"rule": "alike", "assumed": True, "tipping_point": 0.03}
    assert worst["bounds"] == [alike["at_worst"]["interval"][0], alike["at_best"]["interval"][1]]
