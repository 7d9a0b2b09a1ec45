from pathlib import Path

import pytest
from msgspec.structs import replace

from runback_proxy.store.store import Store
from runback_replay.pilots.record import PilotRecord, add_pilot
from runback_replay.reports.trends.charts import runs_chart
from runback_replay.reports.trends.runs import run_history
from runback_replay.reports.trends.suite_outline import SuiteOutline
from runback_replay.reports.trends.view import RunTrend
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import (
    CustomerSettings,
    RealAgentSettings,
    RebuiltAgentSettings,
    SuiteSource,
)
from runback_replay.specs.world_settings import WorldSettings
from tests.support.made_history import MODEL, made_run, scenarios

SUITE = SuiteOutline(Path("/suite"), dict.fromkeys(scenarios(""), "cancel"))
OWN = RealAgentSettings(form="python", entry="/one/agent.py:run", model=MODEL)


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        yield store


def points(store, suite=SUITE, limit=26):
    return run_history(store, suite, limit).points


def trend(store, k=None, job=None):
    return RunTrend.of(run_history(store, SUITE, 26), k, job)


def kinds(point):
    return [change.kind for change in point.changes]


def test_a_point_counts_open_trials_as_failed_and_takes_a_persons_verdict(db):
    with Store.open(db, create=True) as store:
        run = made_run(store, {"cancel-0": "PPP", "cancel-1": "PPF", "refund-0": "P?E"})
        [point] = points(store)
        assert point.at(1).estimate.value == pytest.approx((1 + 2 / 3 + 1 / 3) / 3)
        assert point.at(2).estimate.value == pytest.approx((1 + 1 / 3 + 0) / 3)
        assert point.at(2, "cancel").estimate.value == pytest.approx(2 / 3)
        assert (point.at(3, "refund").estimate.value, point.at(3, "refund").at_most.value) == (0, 1)
        repository = RunRepository(store)
        repository.settle(run, repository.trial(run, "refund-0", 2).summary, "pass")
        assert points(store)[0].at(2, "refund").estimate.value == pytest.approx(1 / 3)
        assert "People decided some trials" in [notice.title for notice in trend(store).notices]


def test_a_suite_keeps_its_runs_when_it_is_moved_or_renewed_and_takes_no_others(store):
    oldest = made_run(store, scenarios("P", first=3), folder="/first/checkout")
    made_run(store, scenarios("P", job="book") | {"cancel-0": "P"}, folder="/another/suite")
    made_run(store, scenarios("P"), source=BenchSource())
    renewed = made_run(store, scenarios("P", 5, first=1), folder="/ci/suite")
    emptied = made_run(store, scenarios("P", job="gone"))
    assert [point.run.id for point in points(store)] == [oldest.id, renewed.id, emptied.id]
    assert [point.run.id for point in points(store, None)] == [emptied.id]


@pytest.mark.parametrize(
    ("change", "expected", "same_test"),
    [
        ({"folder": "/ci/suite", "seed": 7}, [], True),
        ({"agent": RebuiltAgentSettings(replace(MODEL, base_url="http://127.0.0.1:8/v1"))}, [], True),
        ({"model": "small"}, ["model"], True),
        ({"call": {"response_model": "big-june"}}, ["model"], True),
        ({"agent": RebuiltAgentSettings(MODEL, "Be brief."), "sent": "Be brief."}, ["prompt"], True),
        ({"agent": RebuiltAgentSettings(MODEL, prompts={"billing": "Be brief."})}, ["prompt"], True),
        ({"agent": RebuiltAgentSettings(MODEL, "Be kind.")}, [], True),
        ({"agent": RebuiltAgentSettings(replace(MODEL, parameters={"temperature": 1}))}, ["agent"], True),
        ({"digest": "d2", "sent": "Be brief."}, ["prompt", "suite"], False),
        ({"digest": "d2"}, ["suite"], False),
        ({"customer": CustomerSettings(strategy="script", personas=("angry",))}, ["customer"], False),
        ({"source": SuiteSource("/suite", WorldSettings(backend="/a/shop.py"))}, ["world"], False),
        ({"judge": replace(MODEL, model="wise")}, ["grading"], False),
        ({"max_steps": 5}, ["grading"], False),
    ],
)
def test_each_change_is_marked_and_only_the_agents_keep_the_line_whole(store, change, expected, same_test):
    made_run(store, scenarios("PP"), call={"response_model": "big-may"})
    made_run(store, scenarios("PP"), **change)
    first, second = points(store)
    assert (kinds(first), kinds(second), second.same_test) == ([], expected, same_test)
    chart = runs_chart(trend(store))
    assert len(chart.lines) == same_test
    assert sum(len(marks) for _, _, marks in chart.rows) == len(expected)


def test_the_model_that_a_teams_own_agent_chose_is_read_from_its_calls(store):
    made_run(store, scenarios("P"), agent=OWN)
    made_run(store, scenarios("P"), agent=replace(OWN, entry="/two/agent.py:run"), call={"model": "small"})
    assert [(change.kind, change.detail) for change in points(store)[1].changes] == [("model", "big → small")]


def test_a_run_follows_the_last_finished_one_of_its_own_kind(store):
    full = made_run(store, scenarios("PP"))
    half = made_run(store, scenarios("PP", 2), split="test")
    made_run(store, scenarios("P."))
    made_run(store, scenarios("EE"))
    made_run(store, scenarios("PP"), model="stand-in")
    made_run(store, scenarios("PP"))
    made_run(store, scenarios("PP", 2), split="test")
    _, subset, stopped, errored, scripted, *latest = points(store)
    assert [point.against for point in latest] == [full.id, half.id]
    assert [point.against for point in points(store, limit=2)] == [full.id, half.id]
    assert subset.changes[0].detail == "2 left out, split both sides → test"
    assert (stopped.finished, scripted.stand_in) == (False, True)
    assert f"Unfinished. The figures of {stopped.run.id} are" in " ".join(map(str, trend(store).notices))
    assert stopped.comparison is errored.comparison is scripted.comparison is None
    assert [str(row[2]) for row in trend(store).runs.rows[3:5]] == [
        "unknown (every trial errored)",
        "unknown (under 2 trials)",
    ]
    assert len(runs_chart(trend(store)).dots) == 5


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_candidate_is_held_against_its_baseline_and_is_no_part_of_the_history(store, is_stored):
    today = made_run(store, scenarios("PP"), pilot="pilot-1", name="today")
    cheap = made_run(store, scenarios("PP"), pilot="pilot-1", name="cheap", model="small")
    if is_stored:
        add_pilot(
            store, PilotRecord(id="pilot-1", created=today.created, runs=(today.id, cheap.id), margin=0.9)
        )
    made_run(store, scenarios("PP"))
    _, candidate, later = points(store)
    assert (candidate.candidate, candidate.against, kinds(candidate)) == (True, today.id, ["model"])
    assert candidate.comparison.decision == ("no worse" if is_stored else "undecided")
    assert (later.candidate, later.against, kinds(later)) == (False, today.id, [])
    chart = runs_chart(trend(store))
    assert chart.lines == [(chart.dots[0], chart.dots[2])]
    assert not any(marks for _, _, marks in chart.rows)
    assert cheap.id not in trend(store).jobs.columns


def test_a_fall_is_called_a_regression_only_where_the_paired_test_finds_one(store):
    made_run(store, scenarios("PPPP") | scenarios("PPPP", job="refund"))
    made_run(store, scenarios("PPPP") | scenarios("PPPP", job="refund") | {"refund-0": "FPPP"})
    made_run(store, scenarios("PPPP") | scenarios("FFFF", job="refund"))
    broken, slipped, _ = (row[-2] for row in trend(store).runs.rows)
    assert f"chance: {points(store)[-1].run.id} (refund)." in trend(store).notices[0].text
    assert (slipped.flag, slipped.text) == ("", "undecided")
    assert (broken.flag, broken.text.partition(";")[0]) == ("regressed", "refund")
    assert [trend(store, job=job).runs.rows[0][-2].flag for job in ("cancel", "refund")] == ["", "regressed"]


def test_one_quick_run_leaves_a_gap_and_does_not_lower_k(store):
    for letters in ("PPF", "PPP", "P"):
        made_run(store, scenarios(letters))
    assert trend(store).k == 3
    assert [len(runs_chart(trend(store, k)).dots) for k in (1, 3)] == [3, 2]


def test_runs_are_found_beyond_the_first_page(store):
    own = made_run(store, scenarios("P"))
    for _ in range(101):
        made_run(store, {"other-0": "."}, folder="/other")
    assert [point.run.id for point in points(store)] == [own.id]


def test_an_uncorrected_failure_is_a_caveat_and_open_trials_are_spelt_out(store):
    run = made_run(store, scenarios("P?"))
    title = "Some scenarios expect the wrong result"
    assert title not in [notice.title for notice in trend(store).notices]
    assert "1.000 if open trials pass" in str(trend(store).runs)
    wrong = replace(run.scenarios[0], outcome="failure", trusted=False)
    RunRepository(store).add(replace(run, id="run-wrong", scenarios=(wrong, *run.scenarios[1:])))
    assert title in [notice.title for notice in trend(store).notices]
