from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_replay.basics.verdict import Grade
from runback_replay.models.metering import Spend
from runback_replay.models.settings import ModelSettings
from runback_replay.pilots.gates import parse_gates
from runback_replay.pilots.record import PilotRecord
from runback_replay.pilots.results import PilotResults
from runback_replay.runs.results import RunResults
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.specs.scenario_set import Provenance
from runback_replay.trials.record import PlannedScenario, RunRecord, TrialSummary

NOW = datetime(2026, 1, 1, tzinfo=UTC)
VERDICTS = {"+": "pass", "F": "fail", "?": "inconclusive", "E": "error"}


def arm(marks, cost=0.01, name="arm", blamed=()):
    """One trial of each scenario. A dot is a trial that has not run."""
    agent = RebuiltAgentSettings(ModelSettings(base_url="http://127.0.0.1:1/v1"))
    settings = RunSettings(
        source=SuiteSource("suite"),
        agent=agent,
        customer=CustomerSettings(strategy="script"),
        trials=1,
        name=name,
    )
    scenarios = tuple(PlannedScenario(id=f"s{i}", cluster=f"s{i}", trusted=True) for i in range(len(marks)))
    run = RunRecord(
        id=name,
        created=NOW,
        runback="0",
        settings=settings,
        provenance=Provenance("suite", "x"),
        scenarios=scenarios,
    )
    spend = {
        "agent": Spend(calls=2, known_cost=cost or 0, unpriced=cost is None),
        "customer": Spend(1, known_cost=9),
    }
    common = {"number": 1, "seed": 0, "started": NOW, "duration": 1, "blamed": blamed}
    trials = [
        TrialSummary(
            scenario=f"s{i}", grade=Grade(VERDICTS[mark], ""), spend={} if mark == "E" else spend, **common
        )
        for i, mark in enumerate(marks)
        if mark != "."
    ]
    return RunResults(run, trials)


def gated(gate, *arms):
    gates = parse_gates([gate], trials=1, arms=len(arms))
    return PilotResults(PilotRecord(id="p", created=NOW, runs=(), gates=gates), arms)


@pytest.mark.parametrize(
    ("marks", "code"),
    [
        ("++++F", 0),
        ("+++FF", 1),
        ("+++?F", 3),
        ("++?FF", 1),
        ("++++E", 3),
        ("++++.", 3),
        ("FF...", 3),
        ("EEEEE", 3),
    ],
)
def test_a_pass_gate_decides_only_what_open_and_missing_trials_cannot_change(marks, code):
    assert gated("Pass^1 >= 0.8", arm(marks)).exit_code == code


@pytest.mark.parametrize(
    ("candidate", "code"),
    [("+" * 100, 0), ("+" * 70 + "F" * 30, 1), ("+" * 70 + "?" * 30, 3), ("+" * 90 + "." * 10, 3)],
)
def test_the_regression_gate(candidate, code):
    assert gated("regression", arm("+" * 100), arm(candidate, name="new")).exit_code == code


@pytest.mark.parametrize(
    ("gate", "cost", "code"),
    [
        ("cost=0.01", 0.01, 0),
        ("cost=$0.01", 0.02, 1),
        ("cost=5", None, 3),
        ("cost-ratio=0.5", 0.005, 0),
        ("cost-ratio=0.5", 0.006, 1),
    ],
)
def test_cost_gates_count_the_agent_alone_and_never_pass_an_unknown_price(gate, cost, code):
    assert gated(gate, arm("+++"), arm("+++", cost, "new")).exit_code == code


def test_no_gate_passes_on_a_scenario_that_expects_a_recorded_failure():
    passing = arm("+")
    run = replace(passing.run, scenarios=(PlannedScenario(id="s0", cluster="s0", outcome="failure"),))
    assert gated("pass^1=1", RunResults(run, passing.trials)).exit_code == 3


def test_errors_and_reruns_do_not_bend_the_cost_of_a_conversation():
    (broken,) = gated("cost=1", arm("+FEE")).costs
    (rerun,) = gated("cost=1", arm("++", blamed=("looped",))).costs
    assert (broken.dollars, broken.dollars_per_pass, rerun.dollars, rerun.calls) == (0.01, 0.02, 0.005, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pass^4=0.5", "needs 4 trials"),
        ("regression", "needs a baseline"),
        ("pass^1=80", "not a gate"),
        ("pass^1", "not a gate"),
    ],
)
def test_a_gate_that_could_never_be_checked_is_refused(text, message):
    with pytest.raises(RunbackError, match=message):
        parse_gates([text], trials=2, arms=1)
