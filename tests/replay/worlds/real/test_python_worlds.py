import asyncio
import json
from pathlib import Path

import pytest

from runback_proxy.errors import RunbackError
from runback_replay.basics.world import WorldError
from runback_replay.suites.suite import load_suite
from tests.support.repair_suite import DESK, HAND_OFF, attempt, book, look, scenario_of

pytestmark = pytest.mark.anyio


async def answers(suite, *actions):
    async with suite.open_world(scenario_of(suite, "nothing")) as world:
        return [await world.call(*action) for action in actions]


async def test_answers_are_live_and_refusals_are_worded_as_the_backend_words_them(desk):
    got = await answers(desk.load(), look(), look("D9"), ("get_device", {"imei": 1}), ("no_such", {}))
    assert {answer.source for answer in got} == {"live"}
    assert [answer.refused for answer in got] == [False, True, True, True]
    assert json.loads(got[0].content) == {"serial": "D100", "status": "broken"}
    assert got[1].content == "Error: device not found"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", r"send_receipt raised ZeroDivisionError.*variant.py, line \d+"),
        ("raise SystemExit(1)", "raised SystemExit"),
        ("next(iter(()))", "StopIteration"),
        ("return object()", "neither text nor JSON"),
        ("time.sleep(3)", "took longer than 1 s"),
    ],
)
async def test_a_fault_is_not_passed_on_as_an_answer(desk, body, message):
    suite = desk.load(desk.variant(f"def send_receipt(state):\n    {body}"), timeout=1)
    with pytest.raises(WorldError, match=message):
        await answers(suite, ("send_receipt", {}))


async def test_a_function_may_be_async_and_is_handed_the_trial(desk):
    source = "async def send_receipt(state, *, trial):\n    return [trial.task, trial.scenario]"
    suite = desk.load(desk.variant(source))
    [answer] = await answers(suite, ("send_receipt", {"trial": "from the agent"}))
    assert json.loads(answer.content) == ["nothing", scenario_of(suite, "nothing").id]


async def test_blocking_functions_of_different_trials_run_side_by_side(desk):
    source = """
        import threading
        _meeting = threading.Barrier(12, timeout=20)
        def send_receipt(state):
            return _meeting.wait()
    """
    suite = desk.load(desk.variant(source))
    got = await asyncio.gather(*(answers(suite, ("send_receipt", {})) for _ in range(12)))
    assert sorted(int(answer.content) for [answer] in got) == list(range(12))


async def test_trials_do_not_share_a_state_that_reset_returns_every_time(desk):
    suite = desk.load(desk.variant("_SEED = reset(None)\ndef reset(trial):\n    return _SEED"))
    grades = await asyncio.gather(*(attempt(suite, "one", [book()]) for _ in range(6)))
    assert ({grade.verdict for grade in grades}, suite.isolated) == ({"pass"}, True)


async def test_a_world_that_keeps_its_state_elsewhere_has_one_trial_at_a_time(desk):
    source = """
        _state, _reset, _look, _book = {}, reset, get_device, book_repair
        def reset(trial): _state.update(_reset(trial))
        def snapshot(_): return _state
        def get_device(_, serial): return _look(_state, serial)
        def book_repair(_, **arguments): return _book(_state, **arguments)
    """
    suite = desk.load(desk.variant(source))
    grades = await asyncio.gather(*(attempt(suite, "one", [book()] * (n % 2)) for n in range(4)))
    assert ([grade.verdict for grade in grades], suite.isolated) == (["fail", "pass"] * 2, False)


async def test_a_missing_hand_off_is_answered_by_the_learned_world_and_a_missing_write_is_a_fault(desk):
    suite = desk.load(desk.variant("del transfer_to_human, book_repair"))
    assert (await answers(suite, HAND_OFF))[0].source != "live"
    with pytest.raises(WorldError, match="no tool book_repair"):
        await answers(suite, book())


async def test_a_suite_cannot_call_what_the_world_only_imports(desk):
    tools = desk.folder / "tools.yaml"
    tools.write_text("version: 1\ntools: {get_device: read, pformat: read}\n")
    with pytest.raises(WorldError, match="no tool pformat"):
        await answers(desk.load(desk.variant("from pprint import pformat")), ("pformat", {}))


async def test_files_inside_a_suite_name_no_world(desk):
    ran = desk.home / "ran"
    (desk.folder / "world.py").write_text(f"open({str(ran)!r}, 'w')")
    (desk.folder / "runback.toml").write_text('[world]\nbackend = "world.py"\n')
    [answer] = await answers(load_suite(desk.folder), look())
    assert (answer.source, ran.exists()) == ("recorded", False)
    (desk.folder / "tools.yaml").write_text("tools: {get_device: {kind: read, bind: 'world.py:get'}}")
    with pytest.raises(RunbackError, match="bind"):
        load_suite(desk.folder)


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("nowhere.py", "there is no file"),
        ("no_such_module_here", "there is no module"),
        ("localhost:8000/api", "there is no module localhost"),
        ("mcp: ", "A world is FILE.py"),
        ("two words", "does not name Python code"),
        (f"{DESK}:nothing", "there is no nothing in .* It defines .*get_device"),
        (f"{DESK}:reset", "a module or a dict of functions"),
        ("json", "has no function named as a tool"),
    ],
)
def test_a_wrong_reference_is_explained(desk, ref, message):
    with pytest.raises(RunbackError, match=message):
        desk.load(ref)


def test_an_import_that_fails_names_its_line(desk):
    path = Path(desk.home, "broken.py")
    path.write_text("\nimport a_package_that_is_absent\n")
    with pytest.raises(RunbackError, match=r"a_package_that_is_absent.*broken.py, line 2"):
        desk.load(str(path))
