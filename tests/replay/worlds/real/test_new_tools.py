"""A test backend may have tools that no recording has."""

import pytest

from runback.suite_tests import parse_replay
from runback_proxy.errors import RunbackError
from tests.support.repair_suite import attempt, book, look

pytestmark = pytest.mark.anyio

NEWER = """
    def book_express(state, serial):
        return book_repair(state, serial, "express", "the screen is cracked across")

    def scrap(state, serial):
        _device(state, serial)["state"] = "scrapped"
        return "Scrapped"

    def helper_without_a_state():
        pass
"""


async def test_a_new_tool_is_answered_and_graded_by_what_it_changes(desk):
    suite = desk.load(desk.variant(NEWER))
    assert (await attempt(suite, "one", [look(), ("book_express", {"serial": "D100"})])).verdict == "pass"
    assert (await attempt(suite, "one", [book(), ("scrap", {"serial": "D101"})])).verdict == "fail"


async def test_a_check_may_name_a_new_tool_and_a_slip_is_still_caught(desk):
    (desk.folder / "expect.yaml").write_text("all: {forbid: [book_express]}")
    suite = desk.load(desk.variant(NEWER))
    assert "forbidden" in (await attempt(suite, "one", [("book_express", {"serial": "D100"})])).reason
    (desk.folder / "expect.yaml").write_text("all: {forbid: [book_expres]}")
    with pytest.raises(RunbackError, match="Did you mean book_express"):
        desk.load(desk.variant(NEWER))


def test_pytest_leaves_the_names_to_the_run_only_where_a_backend_is_named(tmp_path):
    assert not parse_replay("suite", tmp_path, tmp_path).has_backend
    assert parse_replay("suite --world desk.py", tmp_path, tmp_path).has_backend
    (tmp_path / "runback.toml").write_text('[world]\nbackend = "desk.py"\n')
    assert parse_replay("suite", tmp_path, tmp_path).has_backend
