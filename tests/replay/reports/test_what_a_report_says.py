import re

import pytest

from runback_replay.models.metering import Spend
from runback_replay.reports.decision import decisions, gate_checks
from runback_replay.reports.failures import regressions
from runback_replay.reports.model import Report
from runback_replay.reports.writing import render_report
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import (
    SANDBOX_LIMITS,
    CustomerSettings,
    RealAgentSettings,
    RebuiltAgentSettings,
    SuiteSource,
)
from runback_replay.specs.world_settings import WorldSettings
from tests.support.made_pilots import MODEL, Page, made_pilot

FORMATS = (".html", ".md", ".json", ".xml")
CLEAN = {"old": ["PP"] * 4, "new": ["PP"] * 4}
LLM = CustomerSettings(strategy="llm", model=MODEL)
REAL = RealAgentSettings(form="python", entry="agent.py:agent", model=MODEL)


def limits(results):
    return " ".join(map(str, Report(results).caveats))


@pytest.mark.parametrize(
    ("old", "new", "scenarios", "tone", "headline"),
    [
        ("FF", "PP", 30, "good", "new is better than old"),
        ("PP", "FF", 30, "bad", "new is worse than old, overall and at “cancel”"),
        ("PP", "PP", 90, "good", "new is no worse than old, within 5 points"),
        ("PP", "PP", 5, "open", "Undecided: this pilot cannot tell whether new is as good as old"),
        ("PP", "??", 30, "open", "Undecided: this pilot cannot tell whether new is as good as old"),
        ("PP", "EE", 30, "open", "Undecided: new and old have no finished trials to compare"),
        ("FF", "P.", 30, "open", "So far: new is better than old"),
    ],
)
def test_the_decision_is_in_plain_words(run_store, old, new, scenarios, tone, headline):
    [decision] = decisions(made_pilot(run_store, {"old": [old] * scenarios, "new": [new] * scenarios}))
    assert (decision.tone, decision.headline) == (tone, headline)


@pytest.mark.parametrize(("old", "new"), [("FF", "PP"), ("PP", "FF"), ("PP", "PP")])
def test_unlabelled_references_are_never_better_or_worse(run_store, old, new):
    arms = {"old": [old] * 90, "new": [new] * 90}
    results = made_pilot(run_store, arms, scenario={"trusted": False, "outcome": "unknown"})
    for suffix in FORMATS:
        text = render_report(run_store, results, suffix)
        assert "matches the recordings" in text and not re.search("better|worse|Regressions", text)
    assert "In 90 of 90 scenarios, nobody has labelled" in limits(results)


def test_each_gate_speaks_of_its_own_arm(run_store):
    results = made_pilot(run_store, CLEAN | {"third": ["P?"] * 4}, gates=["regression"])
    first, second = gate_checks(results)
    assert "more scenarios would decide it" in first.reason and "inconclusive" not in first.reason
    assert "whichever way the inconclusive" in second.reason and "B's" not in second.reason


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("not a real model", {"scenario": {"model": "stand-in-mini"}}),
        ("7 of 8 trials are done", {"arms": {"old": ["PP", "PP"], "new": ["PP", "P."]}}),
        ("The same model played an agent", {"customer": LLM}),
        ("led to 8 reruns for old", {"customer": LLM, "trial": {"blamed": ("left early",)}}),
        ("not held out", {"split": None}),
        ("passes 4 of 4 scenarios", {"scenario": {"do_nothing": True}}),
        ("inconclusive. 0 of 2 for old; 1 of 2 for new", {"arms": {"old": ["PP"], "new": ["P?"]}}),
        ("error. 1 of 2 for old; 0 of 2 for new", {"arms": {"old": ["EP"], "new": ["PP"]}}),
        (f"sandbox for new. {SANDBOX_LIMITS[0]}", {"agents": {"new": REAL}}),
        ("2 candidates met one baseline", {"arms": CLEAN | {"third": ["PP"] * 4}}),
        ("calls of the agent: 16 calls for old", {"trial": {"spend": {"agent": Spend(calls=2, unpriced=2)}}}),
        ("how often that judge is right", {"trial": {"spend": {"judge": Spend(calls=1)}}}),
        ("a test backend", {"source": SuiteSource("/suite", WorldSettings(backend="shop.py"))}),
        ("a benchmark's tasks", {"source": BenchSource(), "customer": LLM}),
        ("no customer", {"source": BenchSource(solo=True)}),
        ("Each scenario ran once", {"arms": {"old": ["P"]}}),
    ],
)
def test_a_limit_is_stated_only_where_it_is_true(run_store, words, change):
    assert words not in limits(made_pilot(run_store, CLEAN))
    results = made_pilot(run_store, **{"arms": CLEAN} | change)
    assert words in limits(results)
    assert words in Page(render_report(run_store, results, ".html")).text


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("customers were scripted", {"customer": LLM}),
        ("flatters the recorded agent", {"scenario": {"outcome": "failure"}}),
        (
            "favours the agent that it was learned from",
            {"source": SuiteSource("/s", WorldSettings(backend="w.py"))},
        ),
        ("16 recorded for old; 16 recorded for new", {"trial": {"sources": {"guessed": 1}}}),
        ("stand for 25% of the 16 recorded conversations", {"source": BenchSource()}),
        ("No scenario covers refund: 25% of the traffic", {"scenario": {"job": "refund"}}),
        ("None of your agent's own code ran", {"agents": {"old": REAL, "new": REAL}}),
    ],
)
def test_a_usual_limit_goes_where_it_is_false(run_store, words, change):
    assert words in limits(made_pilot(run_store, CLEAN))
    assert words not in limits(made_pilot(run_store, CLEAN, **change))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_stand_in_is_labelled_before_any_figure(run_store, suffix):
    text = render_report(run_store, made_pilot(run_store, CLEAN, scenario={"model": "stand-in"}), suffix)
    start = (" ".join(Page(text).text.split()) if suffix == ".html" else text)[:400]
    assert "real model" in start
    assert "real model" not in render_report(run_store, made_pilot(run_store, CLEAN), suffix)


def test_a_regression_needs_a_failure_and_pairs_trials_with_one_seed(run_store):
    [group] = regressions(made_pilot(run_store, {"old": ["FPP", "PPP", "PFF"], "new": ["FPF", "P?E", "PPP"]}))
    [case] = group.cases
    assert (case.failed.scenario, case.failed.number, case.passed.number) == ("s0", 3, 3)
    assert "less often than old in 2 and more often in 1" in group.summary
    assert "could explain 1 of the drops" in group.summary


def test_a_prompt_is_shown_as_a_diff_by_sentence(run_store):
    policy = " ".join(f"Rule {number} holds." for number in range(40))
    agents = {
        "old": RebuiltAgentSettings(MODEL, policy),
        "new": RebuiltAgentSettings(MODEL, policy.replace("Rule 20 holds", "Rule ```20``` is void")),
    }
    text = render_report(run_store, made_pilot(run_store, CLEAN, agents=agents), ".md")
    assert "````diff\n" in text and "\n-Rule 20 holds.\n+Rule ```20``` is void.\n" in text
    assert "Rule 5 " not in text
