import json

import pytest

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
    assert few.stdout.startswith("Decision: undecided")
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
    assert "Decision: matches less often" in shown
    assert "less often in: job 1\n" in shown
    assert not any(word in shown.lower() for word in ("better", "worse", "regress"))
