import json

import msgspec
import numpy as np
import pytest

from runback_proxy.errors import RunbackError
from runback_replay.formats.results import read_results
from runback_replay.scoring.comparison import Comparison, compare
from runback_replay.scoring.regressions import Split, drop_p_values
from runback_replay.scoring.scores import Results, TrialResult, summarise
from tests.support.result_files import chat, tau2_results, tau_trial, write_json, write_lines
from tests.support.simulated_trials import Design

VERDICTS = {"P": "pass", "F": "fail", "I": "inconclusive", "E": "error"}


def arm(*scenarios, per_job=1000, **fields):
    """Each scenario is a string of verdicts, such as "PPFI"."""
    trials = [
        TrialResult(f"s{n}", f"s{n}", VERDICTS[letter], job=f"job {n // per_job}", **fields)
        for n, letters in enumerate(scenarios)
        for letter in letters
    ]
    return Results("arm", trials)


def test_open_trials_are_not_passes_but_bound_the_score_from_above():
    score = summarise(arm("PP", "PI", "PE", "PF").trials)
    assert score.pass_hat_k == {1: 0.625, 2: 0.25}
    assert [point.at_most.value for point in score.curve] == [0.875, 0.75]
    assert (score.coverage, score.inconclusive_rate) == (0.875, 0.125)


def test_an_outage_has_no_score():
    score = summarise(arm("EE", "EE").trials)
    assert (score.pass_hat_k, score.coverage) == ({}, 0)


def test_unequal_trial_counts_weigh_scenarios_equally():
    trials = arm("PPPF", "F").trials
    assert summarise(trials).pass_hat_k == {1: 0.375}
    assert [(p.scenarios, p.estimate.value) for p in summarise(trials, 2).curve] == [(2, 0.375), (1, 0.5)]
    with pytest.raises(RunbackError, match="no scenario has more than 4"):
        summarise(trials, 5)


def test_a_benchmarks_outages_are_errors_and_not_failures(tmp_path):
    crashed = tau_trial(0, 1, 0.0) | {"traj": [], "info": {"error": "timeout"}}
    original = read_results(write_json(tmp_path / "a.json", [tau_trial(0), crashed, tau_trial(0, 2, 0.5)]))
    assert [trial.verdict for trial in original.trials] == ["pass", "error", "fail"]
    later = tau2_results()
    later["simulations"][0]["termination_reason"] = "infrastructure_error"
    assert read_results(write_json(tmp_path / "b.json", later)).trials[0].verdict == "error"


def test_labelled_conversations_and_verdict_lines_can_be_scored(tmp_path):
    lines = write_lines(tmp_path / "a.jsonl", chat(task=1, outcome=True), chat(task=1), chat(outcome="fail"))
    score = summarise(read_results(lines).trials)
    assert (score.scenarios, score.pass_hat_k, score.verdicts["inconclusive"]) == (2, {1: 0.25}, 1)
    graded = [{"scenario": name, "task": "7", "verdict": "pass", "trusted": False} for name in "ab"]
    score = summarise(read_results(write_lines(tmp_path / "b.jsonl", *graded)).trials)
    assert (score.scenarios, score.clusters, score.unlabelled) == (2, 1, 2)


def test_a_file_that_mixes_task_sets_or_repeats_trials_is_not_scored_in_silence(tmp_path):
    with pytest.raises(RunbackError, match="different task sets"):
        read_results(write_json(tmp_path / "a.json", [tau_trial(0), tau_trial(0, 1, instruction="Other")]))
    assert "repeats trials" in read_results(write_json(tmp_path / "b.json", [tau_trial(0)] * 2)).warnings[0]


@pytest.mark.parametrize(
    ("a", "b", "size", "labelled", "unlabelled"),
    [
        ("PF", "PP", 30, "better", "matches more often"),
        ("PP", "PF", 30, "worse", "matches less often"),
        ("PP", "PP", 100, "no worse", "matches as often"),
        ("PP", "PP", 30, "undecided", "undecided"),
        ("PP", "PI", 300, "undecided", "undecided"),
        ("PE", "PP", 300, "no worse", "matches as often"),
        ("PPPP", "PIFF", 30, "worse", "matches less often"),
    ],
)
def test_a_decision_holds_however_open_trials_fall_and_needs_labels(a, b, size, labelled, unlabelled):
    assert compare(arm(*[a] * size), arm(*[b] * size)).decision == labelled
    without_labels = compare(arm(*[a] * size, trusted=False), arm(*[b] * size, trusted=False))
    assert without_labels.decision == unlabelled
    assert not {"better", "worse"} & set(without_labels.explanation.split())


def test_the_scenarios_asked_for_do_decide_it():
    def repeated(times):
        return compare(arm(*"PPPPPPPPPF" * times), arm(*"FPPPPPPPPP" * times))

    needed = (20 + repeated(2).ruling.more_scenarios) // 10
    assert repeated(needed).decision == "no worse"
    assert repeated(needed - 2).decision == "undecided"


def test_no_number_of_scenarios_is_promised_while_open_trials_are_the_obstacle():
    comparison = compare(arm(*["PP"] * 30), arm(*["PI"] * 30))
    assert comparison.ruling.more_scenarios is None
    assert "will not decide it" in comparison.explanation
    assert (comparison.b.score.inconclusive_rate, comparison.regressed_jobs) == (0.5, [])


def test_the_one_broken_job_is_named_among_noisy_ones():
    design, rng = Design(40, "one per task", "0.95, every task", 4), np.random.default_rng(0)
    chances = design.chances(rng, 30)
    broken = np.where(np.arange(40) % 10 == 3, 0.1, chances)
    for a, b in zip(design.passes(rng, chances), design.passes(rng, broken), strict=True):
        assert "job 3" in compare(design.results("a", a, 10), design.results("b", b, 10)).regressed_jobs


def test_identical_arms_rarely_raise_any_alarm():
    design, rng = Design(50, "uneven", "around 0.7", 4), np.random.default_rng(0)
    chances = design.chances(rng, 300)
    pairs = zip(design.passes(rng, chances), design.passes(rng, chances), strict=True)
    done = [compare(design.results("a", a, 15), design.results("b", b, 15)) for a, b in pairs]
    assert sum(c.decision in ("better", "worse") or bool(c.regressed_jobs) for c in done) <= 0.06 * 300


def test_only_jobs_that_could_have_alarmed_count_against_a_drop():
    drop = {"broken": [Split(4, 4, 0, 4)]}
    steady = {f"steady {n}": [Split(4, 4, 4, 4)] for n in range(20)}
    assert drop_p_values(drop | steady)["broken"] == pytest.approx(1 / 70)
    assert drop_p_values(drop | {"noisy": [Split(2, 4, 2, 4)]})["broken"] == pytest.approx(2 / 70)


def test_pairs_are_found_by_task_when_scenario_ids_differ(tmp_path):
    run = [TrialResult(f"{task}-{n}", task, "pass", task=task) for task in "012" for n in range(2)]
    results = read_results(write_json(tmp_path / "a.json", [tau_trial(0), tau_trial(1, reward=0.0)]))
    comparison = compare(results, Results("run", run))
    assert (comparison.paired_by, len(comparison.pairs), comparison.differences[1].value) == ("task", 2, 0.5)
    assert comparison.warnings == ("Left out as unpaired: 1 of 3 scenarios in run.",)
    with pytest.raises(RunbackError, match="no scenario or task in common"):
        compare(results, arm("P"))


def test_a_comparison_survives_json_and_reports_shared_states():
    b = Results(
        "b",
        [*arm("P", "P", state="x", handed_off=True).trials, *arm("F", state="y", handed_off=False).trials],
    )
    comparison = compare(arm("PP", "PP", state="x"), b)
    assert comparison.same_state == 0.75
    assert (comparison.a.score.hand_off_rate, comparison.b.score.hand_off_rate) == (None, 2 / 3)
    text = json.dumps(msgspec.to_builtins(comparison), allow_nan=False)
    assert msgspec.json.decode(text, type=Comparison) == comparison


def test_runs_of_an_edited_suite_are_compared_with_a_warning():
    before, after = (msgspec.structs.replace(arm("P"), digest=digest) for digest in "xy")
    assert "edited in between" in compare(before, after).warnings[0]
    assert compare(before, before).warnings == ()
