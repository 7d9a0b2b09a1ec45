import sqlite3
from contextlib import closing

import psycopg
import pytest

from runback_proxy.errors import RunbackError
from runback_replay.basics.verdict import Grade
from runback_replay.specs.sql import SqlCheck
from runback_replay.suites.suite import load_suite
from runback_replay.worlds.real.database import with_sql
from tests.support.repair_suite import attempt, book

pytestmark = pytest.mark.anyio
ROWS = "SELECT serial, price FROM jobs ORDER BY serial"
UNCHANGED = {"query": ROWS, "rows": [["D100", 25], ["D101", 12.5]]}


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    sqlite = request.param == "sqlite"
    address = str(tmp_path / "a shop?.db") if sqlite else request.getfixturevalue("postgres").new_database()
    with closing(sqlite3.connect(address) if sqlite else psycopg.connect(address)) as connection:
        connection.execute("CREATE TABLE jobs (serial TEXT, price NUMERIC, paid BOOLEAN, due DATE)")
        connection.execute(
            "INSERT INTO jobs VALUES ('D100', 25.0, true, '2025-03-01'), ('D101', 12.5, false, NULL)"
        )
        connection.commit()
    return address


async def run(address, timeout=20, **check):
    return await with_sql(Grade("pass", "fine"), [SqlCheck(**check)], address, timeout)


async def test_checks_that_hold_pass(address):
    for check in (
        UNCHANGED,
        {"query": ROWS, "rows": [{}, {"SERIAL": "D100"}]},
        {"query": ROWS, "rows": [["D101", 12.5], ["D100", 25]]},
        {"query": "-- the paid one\nselect serial from jobs where paid;", "rows": ["D100"]},
        {"query": "SELECT paid, due FROM jobs WHERE price > 20", "rows": [[True, "2025-03-01"]]},
        {"query": "SELECT due FROM jobs WHERE serial LIKE '%01'", "value": None},
        {"query": "WITH j AS (SELECT sum(price) AS p FROM jobs) SELECT p FROM j", "value": 37.5},
        {"query": "SELECT * FROM jobs WHERE serial = ';'", "count": 0},
        {"query": """SELECT * FROM json_each('{"a": 1}')""", "count": 1},
    ):
        grade = await run(address, **check)
        assert grade.verdict == "pass", grade.reason


async def test_a_check_that_does_not_hold_fails_with_the_difference(address):
    for check, difference in (
        ({"query": "SELECT max(price) FROM jobs", "value": 30}, "expected 30, got 25"),
        ({"query": "SELECT price FROM jobs", "value": 25}, "expected 25, got 2 rows"),
        ({"query": ROWS, "count": 1}, "expected 1 row, got 2"),
        (
            {"query": ROWS, "rows": [["D100", 25]]},
            'expected no such row, got the row {"serial":"D101","price":12.5}',
        ),
        (
            {"query": ROWS, "rows": UNCHANGED["rows"][::-1], "ordered": True},
            'expected the row {"serial":"D101"',
        ),
    ):
        grade = await run(address, **check)
        assert grade.verdict == "fail"
        assert grade.reason.startswith(f"{check['query']}: {difference}")


async def test_a_check_that_would_do_more_than_read_is_an_error_and_changes_nothing(address, tmp_path):
    other = tmp_path / "other.db"
    for query in (
        "DELETE FROM jobs RETURNING *",
        "DROP TABLE jobs",
        "SELECT 1; DELETE FROM jobs",
        "SELECT 1; COMMIT; DELETE FROM jobs; SELECT 1",
        "WITH gone AS (DELETE FROM jobs RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM jobs",
        f"ATTACH '{other}' AS other",
        f"VACUUM INTO '{other}'",
        "PRAGMA user_version = 3",
        "SELECT set_config('statement_timeout', '0', false)",
        'SELECT pg_catalog."pg_advisory_lock" /* */ (1)',
        "-- nothing",
    ):
        assert (await run(address, query=query, count=0)).verdict == "error", query
    assert (await run(address, **UNCHANGED)).verdict == "pass"
    assert not other.exists()


async def test_a_check_that_cannot_be_run_is_an_error(address):
    counting = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000000) SELECT {} FROM n"
    )
    for check, cause in (
        ({"query": "SELECT * FROM absent", "count": 0}, "absent"),
        ({"query": ROWS, "value": 1}, "one column"),
        ({"query": ROWS, "rows": [{"cost": 1}]}, "no column cost"),
        ({"query": counting.format("i"), "count": 0}, "more than 10,000 rows"),
        ({"query": counting.format("max(i)"), "count": 1, "timeout": 0.2}, "took longer than 0.2 s"),
    ):
        grade = await run(address, **check)
        assert (grade.verdict, cause in grade.reason) == ("error", True), grade.reason
    assert (await run(f"{address}_absent", **UNCHANGED)).verdict == "error"


async def test_a_password_is_not_shown(postgres):
    for url in (postgres.url("absent"), postgres.url("postgres").replace(postgres.password, "s3cret%zz")):
        grade = await run(url, **UNCHANGED)
        assert grade.verdict == "error"
        assert postgres.password not in grade.reason and "s3cret" not in grade.reason


async def test_each_trial_is_checked_in_its_own_database(desk):
    source = f"""
        import sqlite3
        def reset(trial):
            database = sqlite3.connect(f"{desk.home}/{{trial.id}}.db", isolation_level=None)
            database.execute("CREATE TABLE jobs (speed)")
            return database
        def book_repair(database, serial, speed, note):
            database.execute("INSERT INTO jobs VALUES (?)", [speed])
        def snapshot(database):
            return {{"jobs": database.execute("SELECT * FROM jobs").fetchall()}}
        def close(database):
            database.close()
    """
    desk.expect("one", by_hand=True, state={}, sql=[{"query": "SELECT speed FROM jobs", "value": "express"}])
    suite = desk.load(desk.variant(source), database=f"{desk.home}/{{trial}}.db")
    assert (await attempt(suite, "one", [book()])).verdict == "pass"
    grade = await attempt(suite, "one", [book(speed="slow")])
    assert grade.reason == 'SELECT speed FROM jobs: expected "express", got "slow"'
    assert suite.isolated
    assert not desk.load(database=f"{desk.home}/one.db").isolated


async def test_without_a_database_a_scenario_with_sql_never_passes(desk):
    desk.expect("nothing", sql=[{"query": "SELECT 1", "value": 1}])
    for suite in (load_suite(desk.folder), desk.load()):
        assert (await attempt(suite, "nothing", [])).verdict == "inconclusive"
        assert (await attempt(suite, "nothing", [book()])).verdict == "fail"


def test_a_check_must_test_something(desk):
    desk.expect("nothing", sql=[{"query": "SELECT 1"}])
    with pytest.raises(RunbackError, match="exactly one of"):
        load_suite(desk.folder)
