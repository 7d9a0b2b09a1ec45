"""The rule `alike`, on chosen verdicts and on simulated pilots whose truth is known."""

import numpy as np
import pytest

from runback_replay.pilots.gates import check_regression
from runback_replay.reports.decision import compared, lettered
from runback_replay.scoring.comparison import compare
from runback_replay.scoring.intervals import difference
from runback_replay.scoring.scores import Results, TrialResult
from tests.support.simulated_gaps import Pilot

VERDICTS = {"P": "pass", "F": "fail", "?": "inconclusive", "E": "error"}


def arm(*jobs, rule=None):
    """Each job is a string of scenarios, such as "PPF? PPPP"."""
    trials = [
        TrialResult(f"s{job}-{n}", f"s{job}-{n}", VERDICTS[letter], job=f"job {job}")
        for job, scenarios in enumerate(jobs)
        for n, letters in enumerate(scenarios.split())
        for letter in letters
    ]
    return Results("arm", trials, open_rule=rule)


def alike(a, b, times=30):
    return compare(arm(f"{a} " * times), arm(f"{b} " * times), rule="alike")


def said(comparison):
    decision = compared(lettered(comparison)[0])
    return " ".join([decision.headline, *decision.sentences])


@pytest.mark.parametrize(
    ("a", "b", "decision"),
    [
        ("PPPP PPP?", "PPPP PP?P", "no worse"),
        ("PPPP PPP?", "PPPP PPF?", "worse"),
        ("PPPP PPF?", "PPPP PPP?", "better"),
        # More gaps are not failures, and fewer are not passes.
        ("PPPP PPP?", "PPP? PPP?", "undecided"),
        ("PPP? PPP?", "PPPP PPP?", "no worse"),
        # What the baseline left open may have been a pass.
        ("PPP? PPP?", "PPPF PPP?", "undecided"),
        # An outage in one arm is like more gaps, and makes up for none in the other.
        ("PPPE PPP?", "PPPP PPP?", "no worse"),
        ("PPPP PPP?", "PPPE PPP?", "undecided"),
        ("PPPE PPPP", "PPP? PPPP", "undecided"),
        ("PPPE PPPP", "PPPP PPPE", "no worse"),
    ],
)
def test_open_trials_decide_nothing_by_themselves(a, b, decision):
    assert alike(a, b, times=100).decision == decision


def test_above_a_quarter_open_nothing_is_assumed():
    assert alike("PPP?", "PPP?", times=60).decision == "no worse"
    too_open = alike("PPP? PPP? PP??", "PPP? PPP? PP??")
    assert (too_open.decision, too_open.ruling.more_scenarios) == ("undecided", None)
    assert "Above 25%, they are not assumed to go alike" in said(too_open)
    assert alike("PPPP", "FF??").decision == "worse"


def test_without_open_trials_the_rules_agree():
    a, b = Pilot("mixed", "scattered", "identical", share=0, tasks=60).arms(np.random.default_rng(0))
    one, other = compare(a, b, rule="alike"), compare(a, b, rule="worst")
    assert (one.explanation, one.ruling.low) == (other.explanation, other.ruling.low)
    assert "assum" not in said(one)


def test_the_report_gives_the_assumption_its_tipping_point_and_the_worst_case():
    comparison = alike("PPP?", "PPP?", times=100)
    tipping = comparison.ruling.tipping_point

    def low(gap):
        return difference([-gap / 4] * 100, range(100)).low

    assert low(tipping) <= -0.05 < low(tipping - 0.01)
    text = said(comparison)
    assert "trials which the world could not judge go alike in both arms" in text
    assert f"those of A would have to pass at least {tipping * 100:.0f} points more often" in text
    assert "In the worst case, the difference is between −27.4 and +27.4 points" in text
    assert "those of B would have to pass" in said(alike("PPP?", "PPF?"))
    assert "the same without it" in said(alike("PPP?", "FFF?"))


def test_an_arm_against_itself_is_told_how_many_scenarios_would_decide():
    same = arm("PPF? PPPP " * 20)
    assert "`--open alike` decides" in said(compare(same, same))
    needed = 40 + compare(same, same, rule="alike").ruling.more_scenarios
    assert alike("PPF?", "PPF?", times=needed).decision == "no worse"


@pytest.mark.parametrize(
    ("a", "b", "given", "rule"),
    [
        (None, None, None, "worst"),
        ("alike", None, None, "alike"),
        ("alike", "worst", None, "worst"),
        ("alike", "alike", "worst", "worst"),
        ("worst", "worst", "alike", "alike"),
    ],
)
def test_the_rule_is_the_one_given_or_else_the_suites(a, b, given, rule):
    comparison = compare(arm("P?", rule=a), arm("P?", rule=b), rule=given)
    assert (comparison.ruling.rule, bool(comparison.warnings)) == (rule, (a, b) == ("alike", "worst"))


@pytest.mark.parametrize(
    ("before", "after", "by_alike", "by_worst"),
    [
        ("PPPP PPPP", "FFFF FFFF", "failed", "failed"),
        ("PPPP PPPP ???? ????", "FFFF FFFF ???? ????", "failed", "passed"),
        ("PPPP PPPP", "???? ????", "undecided", "passed"),
        ("???? ????", "FFFF FFFF", "undecided", "passed"),
        ("PPPP", "FFFF", "undecided", "passed"),
        ("PPFF", "FFFF", "passed", "passed"),
        ("???? ????", "PPPP PPPP", "passed", "passed"),
    ],
)
def test_a_small_job_that_falls_cannot_hide_in_the_mean(before, after, by_alike, by_worst):
    a, b = (arm("PPPP " * 300, job) for job in (before, after))
    comparison = compare(a, b, rule="alike")
    status, reason = check_regression(comparison)
    assert comparison.decision == "no worse"
    assert (status, check_regression(compare(a, b))[0]) == (by_alike, by_worst)
    assert ("job 1" in reason) == (status != "passed")
    assert compared(comparison).tone == {"failed": "bad", "undecided": "open", "passed": "good"}[status]
    assert ("“job 1”" in said(comparison)) == ("P" not in after)


def test_a_gate_that_fails_overall_names_the_jobs_that_fell_most():
    jobs = ["PP PP"] * 40
    comparison = compare(arm(*jobs), arm("PP PP", "PF FF", *["PF PP"] * 38))
    status, reason = check_regression(comparison)
    assert (status, comparison.regressed_jobs) == ("failed", [])
    assert "It fell most in these jobs: job 1; " in reason
    assert "fell most from 100% to 25% in “job 1”" in said(comparison)


def test_simulated_identical_arms_are_mostly_no_worse():
    assert Pilot("mixed", "clustered", "identical", jobs=2).outcomes(0, 40)["no worse"] >= 0.7


@pytest.mark.parametrize(
    ("change", "share"),
    [
        ("worse", 0.15),
        ("worse, on whole tasks", 0.15),
        ("worse, hidden in open trials", 0.05),
        ("worse, hidden, and an outage in the baseline", 0.05),
    ],
)
def test_a_simulated_worse_arm_does_not_pass(change, share):
    seen = Pilot("mixed", "scattered", change, share, jobs=2).outcomes(0, 10)
    assert seen["worse"] + seen["undecided"] == pytest.approx(1)
