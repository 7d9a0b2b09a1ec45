from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from sqlalchemy import insert, update

from runback_proxy.store import labels, tables
from runback_proxy.store.store import Store
from runback_replay.reports.trends.charts import weekly_charts
from runback_replay.reports.trends.traffic import live_traffic
from runback_replay.reports.trends.view import TrafficTrend
from tests.support.bike_hire import cancellation, recording
from tests.support.made_history import MONDAY, visits

A_MOMENT = 1 / 86400


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def counted(store, *groups):
    store.add(visits(*groups))
    return live_traffic(store, None)


def test_weeks_are_iso_weeks_in_utc_and_what_is_unknown_is_a_gap(store):
    traffic = counted(
        store,
        (2, "cancel", "success", -A_MOMENT),
        (3, "cancel", "success", 0),
        (1, "cancel", "failure", 7 - A_MOMENT),
        (2, "hand off", "unknown", 15),
        (1, "refused", "unknown", 16),
        (1, "cancel", "unknown", 17),
        (1, "cancel", "success", None),
        (1, "cancel", "success", 365 * 500),
    )
    trend = TrafficTrend(traffic, None, 26, None)
    assert [[cell.text for cell in row] for row in trend.weeks.rows] == [
        ["2025-W03", "no labels", "0 of 4", "50%", "25%"],
        ["2025-W02", "no traffic", "", "", ""],
        ["2025-W01", "75%", "4 of 4", "0%", "0%"],
        ["2024-W52", "100%", "2 of 2", "0%", "0%"],
    ]
    assert [week.partial for week in trend.shown] == [True, False, False, True]
    assert (traffic.undated, traffic.overall.total.conversations) == (2, 12)
    assert [(len(chart.dots), len(chart.lines)) for chart in weekly_charts(trend)] == [(2, 1), (3, 1), (3, 1)]
    assert {job: own.tool_errors for job, own in traffic.weeks[-1].figures.jobs.items()} == {
        "hand off": 0,
        "cancel rental": 0,
        "refused change": 1,
    }
    assert traffic.shares("hand off") == (2 / 12, 2 / 10)
    assert [week.name for week in traffic.latest_weeks(2)] == ["2025-W02", "2025-W03"]


def test_labels_are_weighted_by_job_and_one_that_was_singled_out_stands_for_itself(store):
    store.add(
        visits(
            (1, "cancel", "unknown", 1),
            (3, "cancel", "success", 1),
            (12, "cancel", "unknown", 1),
            (2, "hand off", "success", 1),
            (2, "hand off", "failure", 1),
        )
    )
    with store.database.writing() as write:
        labels.change(write, "talk-0", "failure", None, "ann", "unusual")
    total = live_traffic(store, None).overall.total
    assert (total.labelled, total.succeeded, total.singled_out) == (8, 5, 1)
    # 15 cancellations like the three successes, the odd one that failed, and half of four hand-offs.
    assert total.success.value == pytest.approx((15 + 0 + 2) / 20)


def test_a_failure_that_is_moved_to_the_job_it_meant_still_stands_for_its_like(store):
    failed, *others = visits(
        (1, "refused", "failure", 1),
        (10, "cancel", "success", 1),
        (1, "refused", "success", 1),
        (8, "refused", "unknown", 1),
    )
    store.add([replace(failed, task=others[0].task), *others])
    traffic = live_traffic(store, None)
    assert traffic.overall.jobs["cancel rental"].conversations == 11
    assert traffic.overall.total.success.value == pytest.approx((10 + 5) / 20)


def test_a_job_without_labels_widens_the_interval_and_most_of_the_traffic_withholds_the_figure(store):
    traffic = counted(
        store,
        (30, "cancel", "success", 1),
        (10, "hand off", "unknown", 1),
        (3, "cancel", "unknown", 8),
        (1, "hand off", "success", 8),
    )
    first, second = (week.figures for week in traffic.weeks)
    assert (first.total.stands_for, first.total.success.value) == (0.75, 1)
    assert first.total.success.low == pytest.approx(0.75 * first.jobs["cancel rental"].success.low)
    assert (second.total.stands_for, second.total.success) == (0.25, None)


def test_a_conversation_under_way_is_left_out_until_it_is_labelled_or_quiet(store):
    store.add(visits((2, "cancel", "unknown", 1), (1, "cancel", "success", 1)))
    now, conversations = datetime.now(UTC), tables.conversations
    with store.database.writing() as write:
        recorded = update(conversations).values(origin="inferred")
        write.connection.execute(recorded.values(ended=now))
        quiet = recorded.where(conversations.c.id == "talk-0").values(ended=now - timedelta(hours=1))
        write.connection.execute(quiet)
    traffic = live_traffic(store, None)
    assert (traffic.under_way, traffic.overall.total.conversations) == (1, 2)


def test_a_label_that_its_conversation_has_outgrown_does_not_count(store):
    store.add(visits((1, "cancel", "failure", 1), (1, "cancel", "success", 1)))
    with store.database.writing() as write:
        number = store.number_of(write.connection, "talk-0")
        write.connection.execute(insert(tables.outgrown).values(conversation=number))
    traffic = live_traffic(store, None)
    assert (traffic.outgrown, traffic.overall.total.labelled, traffic.overall.total.success.value) == (
        1,
        1,
        1,
    )


def test_hand_offs_are_unknown_where_no_tool_is_one(store, tmp_path):
    store.add([recording(cancellation("R1000"), started=MONDAY)])
    (tmp_path / "tools.yaml").write_text("version: 2\ntools: {cancel_rental: {kind: write}}\n")
    trend = TrafficTrend(live_traffic(store, tmp_path), None, 26, None)
    assert trend.weeks.rows[0][3].text == "unknown"
    assert weekly_charts(trend)[1].dots == []
