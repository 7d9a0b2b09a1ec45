"""A mined suite against a backend whose state has another shape, with no scenario edited."""

import pytest

from runback_replay.basics.world import InvalidScenario
from tests.support.repair_suite import HAND_OFF, RECEIPT, RECORDED, attempt, book, courier, look, route

pytestmark = pytest.mark.anyio

CASES = [
    *((f"{task} as recorded", task, actions, "pass") for task, actions in RECORDED.items()),
    ("other words in a note", "one", [book(note="it fell off a wall")], "pass"),
    ("extra reads, which the backend logs", "one", [look("D102"), look(), book(), look()], "pass"),
    ("a refused write", "one", [book("D999"), book(), book()], "pass"),
    ("writes in another order", "two", [book("D101", "slow"), book()], "pass"),
    ("a hand-off that nobody asked for", "one", [book(), HAND_OFF], "fail"),
    ("no hand-off", "person", [look()], "fail"),
    ("nothing done", "one", [look()], "fail"),
    ("a wrong argument", "one", [book(speed="slow")], "fail"),
    ("another record", "one", [book("D101")], "fail"),
    ("an extra write", "one", [book(), book("D102")], "fail"),
    ("a write where none was due", "nothing", [book()], "fail"),
    ("arguments swapped between writes", "two", [book(speed="slow"), book("D101")], "fail"),
    ("half of the writes", "two", [book()], "fail"),
    ("a wrong write to a new record", "chain", [book(), courier("van")], "fail"),
    ("a list in the wrong order", "route", [route("Hull", "York")], "fail"),
    ("a write that the snapshot hides, left out", "receipt", [look()], "fail"),
    ("a write that the snapshot hides, twice", "receipt", [RECEIPT, RECEIPT], "fail"),
    ("a write that the snapshot hides, where none was due", "nothing", [RECEIPT], "inconclusive"),
    ("a write that is corrected", "route", [route("Hull"), route("York", "Hull")], "pass"),
    ("a write that is repeated", "route", [route("York", "Hull")] * 2, "pass"),
    ("a hand-off instead of the write", "one", [HAND_OFF], "fail"),
]


async def test_a_mined_suite_gives_right_verdicts(desk):
    suite = desk.load()
    verdicts = {name: (await attempt(suite, task, actions)).verdict for name, task, actions, _ in CASES}
    assert verdicts == {name: verdict for name, _, _, verdict in CASES}


async def test_a_hand_off_hides_nothing_in_a_list_that_writes_share(desk):
    source = """
        def transfer_to_human(state, summary):
            state["jobs"].append({"id": len(state["jobs"]) + 1, "serial": None, "speed": "call back"})
        def book_repair(state, serial, speed, note):
            state["jobs"].append({"id": len(state["jobs"]) + 1, "serial": serial, "speed": speed})
    """
    desk.expect("one", handoff=None)
    suite = desk.load(desk.variant(source))
    for task, actions, verdict in (
        ("one", [HAND_OFF, book()], "pass"),
        ("one", [HAND_OFF], "fail"),
        ("person", [HAND_OFF], "pass"),
        ("person", [book(), HAND_OFF], "fail"),
    ):
        assert (await attempt(suite, task, actions)).verdict == verdict, (task, actions)


@pytest.mark.parametrize("new_id", ["len(state['jobs']) + 1", "uuid.uuid4().hex"])
async def test_a_reference_to_a_new_row_is_not_met_by_one_to_an_old_row(desk, new_id):
    source = f"""
        def reset(trial):
            return {{"jobs": [{{"id": 1, "reference": "J00000001"}}], "trips": []}}
        def get_device(state, serial):
            return {{"serial": serial}}
        def book_repair(state, serial, speed, note):
            state["jobs"].append({{"id": {new_id}, "reference": "J" + uuid.uuid4().hex[:7] + "1"}})
            return {{"reference": state["jobs"][-1]["reference"]}}
        def set_courier(state, reference, courier):
            [job] = [job for job in state["jobs"] if job["reference"] == reference]
            state["trips"].append({{"job_id": job["id"], "courier": courier}})
    """
    suite = desk.load(desk.variant(source))
    assert (await attempt(suite, "chain", [book(), courier()])).verdict == "pass"
    old = "set_courier", {"reference": "J00000001", "courier": "bike"}
    assert (
        await attempt(suite, "chain", [book(), old])
    ).reason == 'trips[0].job_id: expected "<new id>", got 1'


async def test_a_failure_names_the_place_in_the_real_state(desk):
    grade = await attempt(desk.load(), "one", [book(speed="slow")])
    assert (grade.reason, grade.failure) == (
        'jobs[0].speed: expected "express", got "slow"',
        "wrong argument",
    )


@pytest.mark.parametrize(("tool", "task"), [("book_repair", "one"), ("get_device", "nothing")])
async def test_a_scenario_whose_recording_is_refused_is_invalid(desk, tool, task):
    suite = desk.load(desk.variant(f"def {tool}(state, **_):\n    raise LookupError('closed for the day')"))
    with pytest.raises(InvalidScenario, match=f"refuses the recorded {tool}.*closed for the day"):
        await attempt(suite, task, [])


async def test_a_reset_that_leaves_something_behind_is_found_out(desk):
    source = """
        _takings, _book = [0], book_repair
        def book_repair(state, **arguments):
            _takings[0] += 40
            state["takings"] = _takings[0]
            return _book(state, **arguments)
    """
    with pytest.raises(InvalidScenario, match=r"two different states \(takings: expected 40, got 80\)"):
        await attempt(desk.load(desk.variant(source)), "one", [book()])
    desk.expect("one", ignore=["takings"])
    assert (await attempt(desk.load(desk.variant(source)), "one", [book()])).verdict == "pass"


async def test_a_path_added_for_the_real_shape_counts_beside_the_mined_ones(desk):
    desk.expect("one", state=lambda mined: mined | {"jobs[0].courier": "bike"})
    suite = desk.load()
    assert (await attempt(suite, "one", [book(), courier()])).verdict == "pass"
    assert (await attempt(suite, "one", [book()])).reason == 'jobs[0].courier: expected "bike", got null'


async def test_a_corrected_scenario_does_not_expect_the_recorded_writes(desk):
    desk.expect("route", state={"device_rows[0].route": ["Hull"]})
    desk.expect("one", state={})
    suite = desk.load()
    assert (await attempt(suite, "route", [look(), route("Hull")])).verdict == "pass"
    assert (await attempt(suite, "route", RECORDED["route"])).verdict == "fail"
    assert (await attempt(suite, "one", [look()])).verdict == "pass"
    assert (await attempt(suite, "one", RECORDED["one"])).verdict == "fail"


async def test_assertions_read_the_real_state(desk):
    desk.expect("nothing", handoff=None, **{"assert": [{"path": "tickets", "count": 1}]})
    suite = desk.load()
    assert (await attempt(suite, "nothing", [HAND_OFF])).verdict == "pass"
    assert (await attempt(suite, "nothing", [])).verdict == "fail"


async def test_a_path_that_fits_only_the_learned_state_blames_no_agent(desk):
    desk.expect("route", state={"writes.set_route": [{"serial": "D100", "stops": ["Hull"]}]})
    with pytest.raises(InvalidScenario, match="snapshot has no writes"):
        await attempt(desk.load(), "route", [route("Hull")])


async def test_a_failure_says_when_the_backend_has_other_data_than_the_recording(desk):
    world = desk.variant("def get_device(state, serial):\n    return {'serial': serial, 'status': 'lost'}")
    grade = await attempt(desk.load(world), "one", [look()])
    assert grade.verdict == "fail"
    assert any('status: expected "broken", got "lost"' in note for note in grade.notes)
