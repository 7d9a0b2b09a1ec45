"""Previews, bookings and routes are told from other writes, and unknown verbs are read from descriptions."""

import json

import pytest

from runback_proxy.messages import ToolSpec
from runback_replay.mining.survey import survey
from runback_replay.mining.tools.learner import learn
from runback_replay.worlds.learned.tool_names import kind_from_description, kind_from_name
from tests.support.actions import backend_of, mined, play, talk


def spec(name, description=None, **properties):
    return ToolSpec(name, description, {"type": "object", "properties": properties})


def course(n, status="active"):
    return {"course_id": f"C{n}0", "title": f"Course {n}", "status": status, "fee": 40 + n}


def look(n):
    return "get_course", {"course_id": f"C{n}0"}, course(n)


def drop(n, **flag):
    return "drop_course", {"course_id": f"C{n}0", **flag}


def verdict(backend, recording, *calls):
    return play(backend, mined(backend, recording), recording, calls)[1].verdict


@pytest.mark.parametrize(
    ("trying", "doing", "said"),
    [
        ({"confirm": False}, {"confirm": True}, "preview"),
        ({}, {"confirm": True}, "needs_confirmation"),
        ({"dry_run": True}, {}, "ok"),
        ({"mode": "quote"}, {"mode": "final"}, "ok"),
        ({"ahora": False}, {"ahora": True}, "vista previa"),
    ],
)
def test_a_preview_is_a_read_in_the_world_in_grading_and_in_jobs(trying, doing, said):
    def preview(n):
        return *drop(n, **trying), {"state": said, "back": 30 + n * n}

    def done(n):
        return *drop(n, **doing), course(n, "dropped")

    traffic = [talk(n, look(n), preview(n), done(n)) for n in range(1, 5)]
    asked = talk("asked", look(5), preview(5))
    backend = backend_of([*traffic, asked])
    assert [backend.kind(*drop(1, **flag)) for flag in (trying, doing)] == ["read", "write"]
    assert [profile.job for profile in survey([traffic[0], asked], backend)] == [
        "drop course",
        "look up only",
    ]
    assert verdict(backend, traffic[0], drop(1, **doing)) == "pass"
    assert verdict(backend, traffic[0], drop(1, **trying)) == "fail"
    assert verdict(backend, asked) == "pass"
    assert verdict(backend, asked, drop(5, **doing)) == "fail"
    steps, _ = play(backend, mined(backend, asked), asked, [drop(5, **trying), look(5)[:2]])
    assert [json.loads(step.content) for step in steps] == [{"state": said, "back": 55}, course(5)]


def test_a_preview_that_the_recording_skipped_has_the_figures_of_its_write():
    def result(n, state):
        return {"state": state, "back": [7, 31, 12, 95, 58][n]}

    traffic = [
        talk(n, (*drop(n, confirm=False), result(n, "preview")), (*drop(n, confirm=True), result(n, "done")))
        for n in range(4)
    ]
    direct = talk("direct", (*drop(4, confirm=True), result(4, "done")))
    backend = backend_of([*traffic, direct])
    steps, grade = play(backend, mined(backend, direct), direct, [drop(4, confirm=c) for c in (False, True)])
    assert (json.loads(steps[0].content), steps[0].source) == (result(4, "preview"), "guessed")
    assert grade.verdict == "pass"


def test_a_preview_that_nobody_used_is_known_from_the_schema():
    tools = (spec("cancel_course", course_id={"type": "string"}, dry_run={"type": "boolean"}),)
    key = {"course_id": "C10"}
    recording = talk(1, ("cancel_course", key, "Done."), tools=tools)
    calls = [("cancel_course", key | {"dry_run": flag}) for flag in (True, False)]
    backend = backend_of([recording])
    assert verdict(backend, recording, *calls) == "pass"
    assert verdict(backend, recording, calls[0]) != "pass"


@pytest.mark.parametrize("flag", ["confirmed", "enabled"])
def test_a_flag_that_only_says_no_is_no_preview(flag):
    traffic = [talk(n, ("set_seat", {"course_id": f"C{n}0", flag: n % 2 == 0}, "Saved.")) for n in range(6)]
    assert backend_of(traffic).kind("set_seat", {flag: False}) == "write"


def test_a_person_can_say_which_calls_are_previews():
    traffic = [talk(n, (*drop(n, step=1), "Fee: 5."), (*drop(n, step=2), "Done.")) for n in range(3)]
    backend = backend_of(traffic, drop_course={"preview": {"step": [1]}})
    assert [backend.kind(*drop(0, step=step)) for step in (1, 2)] == ["read", "write"]
    traffic = [talk(1, (*drop(1, dry_run=True), "Preview."))]
    assert backend_of(traffic, drop_course={"preview": {}}).kind(*drop(1, dry_run=True)) == "write"


@pytest.mark.parametrize("tool", ["book_room", "zimmer"])
def test_a_booking_that_repeats_the_offer_is_a_write(tool):
    def stay(n):
        room = {"room_id": f"R{n}1", "name": f"Room {n}", "price": 80 + n, "floor": n}
        asked = {"room_id": room["room_id"], "guest_id": f"G{n}"}
        booked = {"status": "confirmed", "booking_id": f"B{n}77"} | room
        return talk(n, ("get_room", {"room_id": room["room_id"]}, room), (tool, asked, booked))

    traffic = [stay(n) for n in range(4)]
    backend = backend_of(traffic)
    assert backend.kind(tool) == "write"
    assert verdict(backend, traffic[0]) == "fail"


@pytest.mark.parametrize("reads_again", [True, False])
@pytest.mark.parametrize(
    "result",
    [
        lambda n: {"course_id": f"C{n}0", "status": "updated", "title": f"Course {n}"},
        lambda n: {"receipt_id": f"R{n}55", "course_id": f"C{n}0", "fee": 5, "status": "queued"},
    ],
)
def test_what_a_result_says_of_the_call_is_not_expected_of_the_record(result, reads_again):
    def move(n, room="Attic", **more):
        return "move_course", {"course_id": f"C{n}0", "room": room, **more}

    def moved(n):
        again = [(*look(n)[:2], course(n) | {"room": "Attic"})] * reads_again
        return talk(n, (*look(n)[:2], course(n) | {"room": "Hall"}), (*move(n), result(n)), *again)

    traffic = [moved(n) for n in range(1, 6)]
    backend = backend_of(traffic)
    expected = {"courses.C10.room": "Attic"} if reads_again else {"writes.move_course": [move(1)[1]]}
    assert mined(backend, traffic[0]).expect.state == expected
    assert verdict(backend, traffic[0], move(1, seats=None)) == "pass"
    assert verdict(backend, traffic[0], move(1, "Cellar")) == "fail"


def test_a_read_is_not_blamed_for_what_a_writes_summary_left_out():
    def change(n):
        summary = {"course_id": f"C{n}0", "status": "updated", "title": f"Course {n}"}
        again = *look(n)[:2], course(n) | {"fee": 99}
        return talk(n, look(n), ("update_course", {"course_id": f"C{n}0", "fee": 99}, summary), again)

    backend = backend_of(map(change, range(5)))
    assert (backend.kind("get_course"), backend.kind("update_course")) == ("read", "write")


@pytest.mark.parametrize(
    ("described", "answered", "untaken"),
    [
        (
            "Handoff to the {} agent to handle the request. ",
            '{"assistant": "Fees"}',
            '{"assistant": "Exams"}',
        ),
        ("Ask agent '{}' for help", "Successfully transferred to fees", "Successfully transferred to exams"),
        (None, "Now with fees.", "Now with exams."),
    ],
)
def test_a_route_is_always_answered_and_never_graded(described, answered, untaken):
    tools = tuple(spec(f"transfer_to_{to}", described and described.format(to)) for to in ("fees", "exams"))
    tools += (spec("transfer_to_human"),)
    traffic = [talk(n, ("transfer_to_fees", {}, answered), look(n), tools=tools) for n in range(3)]
    backend = backend_of(traffic)
    assert [backend.kind(tool.name) for tool in tools] == ["routing", "routing", "handoff"]
    assert survey(traffic, backend)[0].job == "look up only"
    calls = [("transfer_to_exams", {}), ("transfer_to_fees", {}), ("transfer_to_fees", {})]
    steps, grade = play(backend, mined(backend, traffic[0]), traffic[0], calls)
    assert [step.content for step in steps] == [untaken, answered, answered]
    assert (grade.verdict, grade.handed_off) == ("pass", False)


def test_one_tool_may_route_to_any_agent():
    tools = (spec("transfer_to_agent", "Transfer the question to another agent.", agent_name={}),)
    recording = talk(1, ("transfer_to_agent", {"agent_name": "fees"}, {"result": None}), tools=tools)
    backend = backend_of([recording])
    (step,), grade = play(
        backend, mined(backend, recording), recording, [("transfer_to_agent", {"agent_name": "x"})]
    )
    assert (json.loads(step.content), grade.verdict, grade.handed_off) == ({"result": None}, "pass", False)


@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [
        (spec("transfer_to_savings"), {"amount": 20}, "write"),
        (spec("transfer_to_support_agent", "Pass the call to a human."), {}, "handoff"),
        (spec("an_berater", "Übergibt das Gespräch an einen Mitarbeiter."), {}, "handoff"),
    ],
)
def test_a_transfer_of_money_or_to_a_person_is_no_route(tool, arguments, kind):
    traffic = [talk(n, look(n), (tool.name, arguments, "Done."), tools=(tool,)) for n in range(3)]
    assert backend_of(traffic).kind(tool.name) == kind


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("read", "refund_status return_policy consultar_saldo reserva_consultar bestellung_abrufen"),
        ("write", "update_status cancelar_pedido bestellungStornieren annuler_commande prenota_tavolo"),
        ("read", "check_in_time check_inventory store_hours download_file search_and_count"),
        ("write", "check_in check_out_book checkout get_or_create_cart reactivate_line unassign_seat"),
        ("handoff", "transfer_to_live_agent transferir_a_humano escalate"),
        ("routing", "transfer_to_billing_agent transfer_back_to_supervisor"),
        (None, "page_size active_orders agenda"),
    ],
)
def test_names_in_several_languages(kind, names):
    assert {name: kind_from_name(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


@pytest.mark.parametrize(
    ("description", "kind"),
    [
        ("Returns the balance.", "read"),
        ("Use this tool to look up a bill", "read"),
        ("Devuelve el saldo.", "read"),
        ("查询订单的退款状态", "read"),
        ("Modifies the plan.", "write"),
        ("Eine Bestellung stornieren.", "write"),
        ("Annule la commande.", "write"),
        ("注文をキャンセルします。", "write"),
        ("Return some items.", None),
        ("", None),
    ],
)
def test_descriptions_in_several_languages(description, kind):
    assert kind_from_description(description) == kind


@pytest.mark.parametrize(
    ("tool", "kind", "doubtful"),
    [
        (spec("calculate_fee", "Returns the fee of a course."), "read", False),
        (spec("calculate_fee"), "read", True),
        (spec("check_in", "Check a student in."), "write", True),
        (spec("escalate_course"), "handoff", True),
    ],
)
def test_a_name_that_the_calls_or_the_description_belie(tool, kind, doubtful):
    traffic = [
        talk(n, (tool.name, {"course_id": f"C{n}0"}, {"due": 7 * n}), look(n), tools=(tool,))
        for n in range(3)
    ]
    learned = backend_of(traffic).rules.tools[tool.name]
    assert (learned.kind, bool(learned.doubt)) == (kind, doubtful)


def test_doubtful_tools_come_first_until_a_person_has_decided():
    tools = (spec("get_course"), spec("op1", "Cancels a course."), spec("op2"), spec("op3", "Shows a fee."))
    traffic = [
        talk(n, *((tool.name, {"course_id": f"C{n}0"}, "Fine.") for tool in tools), tools=tools)
        for n in range(3)
    ]
    listed = learn(traffic, {}).tools_document["tools"]
    assert [(name, tool["kind"], "doubt" in tool) for name, tool in listed.items()] == [
        ("op2", "write", True),
        ("get_course", "read", False),
        ("op1", "write", False),
        ("op3", "read", False),
    ]
    assert not learn(traffic, {"op2": {"kind": "read"}}).rules.tools["op2"].doubt
