"""A test backend may have tools that no recording has, and checks of its own."""

import pytest

from runback.suite_tests import parse_replay
from runback_proxy.errors import RunbackError
from runback_replay.audit.auditor import audit_for_run
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites.suite import Suite
from tests.support.repair_suite import DESK, RECORDED, attempt, book, look, scenario_of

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


async def test_a_check_on_the_backends_own_state_does_not_spoil_the_audit_in_the_learned_world(desk):
    (path := desk.home / "own-checks.py").write_text("def own(trial): return len(trial.end['jobs']) < 2")
    suite = Suite(desk.folder, WorldSettings(backend=DESK), {"own": str(path)})
    assert (await attempt(suite, "two", RECORDED["two"])).reason == "the check own failed"
    [audit] = (await audit_for_run(suite, [scenario_of(suite, "one")])).values()
    assert audit.broken is None
