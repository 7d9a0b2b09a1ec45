"""What is learned from small traffic with known habits, and what is rightly left a guess."""

import json

import pytest

from benchmarks.worlds import hotel_traffic
from runback_proxy.errors import RunbackError
from runback_proxy.messages import ToolSpec
from runback_replay.mining.tools.learner import learn
from runback_replay.worlds.learned.results import sounds_refused
from tests.support.actions import backend_of, mined, play, talk


def loan(number, status="open", renewals=0):
    return {
        "id": 100 + number,
        "title": f"Book {number}",
        "status": status,
        "renewals": renewals,
        "fee": number + 2,
    }


def library(count=6):
    """Tools whose names say nothing, with ids that are numbers."""
    for n in range(count):
        key = {"loan_id": 100 + n}
        yield talk(
            n,
            ("t1", key, loan(n, renewals=n % 3)),
            ("t2", key, "Done."),
            ("t1", key, loan(n, renewals=n % 3 + 1)),
            ("t3", key, loan(n, "returned", n % 3 + 1)),
            ("t2", key, f"Loan {100 + n} is returned, so it cannot be renewed."),
        )


def answers(backend, recording, *calls):
    return play(backend, mined(backend, recording), recording, calls)[0]


def test_kinds_come_from_evidence_when_names_say_nothing():
    backend = backend_of(library())
    assert [backend.kind(tool) for tool in ("t1", "t2", "t3")] == ["read", "write", "write"]


def test_evidence_overrules_a_misleading_name():
    traffic = [
        talk(
            n,
            ("update_view", {"loan_id": 100 + n}, loan(n)),
            ("get_loan", {"loan_id": 100 + n}, loan(n)),
            ("update_view", {"loan_id": 100 + n}, loan(n)),
            ("check_in", {"loan_id": 100 + n}, loan(n, "returned")),
        )
        for n in range(4)
    ]
    backend = backend_of(traffic)
    assert (backend.kind("update_view"), backend.kind("check_in")) == ("read", "write")


def test_the_hotels_tools_are_told_apart():
    backend = backend_of(hotel_traffic.conversations(tasks=80, trials=1))
    kinds = {name: tool.kind for name, tool in backend.rules.tools.items() if tool.kind != "read"}
    writes = "addExtra cancelStay dropExtra emailReceipt lengthen newStay redeemPoints"
    others = {"doMath": "compute", "jot": "echo", "pageFrontDesk": "handoff"}
    assert kinds == dict.fromkeys(writes.split(), "write") | others


def test_a_later_read_shows_a_write_that_was_never_recorded():
    backend, key = backend_of(library()), {"loan_id": 150}
    recording = talk("new", ("t1", key, loan(50, renewals=1)))
    done, read, _, refused = answers(backend, recording, ("t2", key), ("t1", key), ("t3", key), ("t2", key))
    assert (done.content, done.source) == ("Done.", "derived")
    assert (json.loads(read.content), read.source) == (loan(50, renewals=2), "derived")
    assert (refused.content, refused.refused) == ("Loan 150 is returned, so it cannot be renewed.", True)


def test_a_rule_with_two_examples_is_only_a_guess():
    key = {"loan_id": 150}
    (step,) = answers(backend_of(library(2)), talk("new", ("t1", key, loan(50))), ("t3", key))
    assert (json.loads(step.content)["status"], step.source) == ("returned", "guessed")


def test_a_field_that_no_rule_explains_makes_the_answer_a_guess():
    key = {"loan_id": 150}
    traffic = [
        talk(
            n,
            ("get_loan", {"loan_id": 100 + n}, loan(n)),
            ("close_loan", {"loan_id": 100 + n}, loan(n, "closed") | {"fee": fee}),
        )
        for n, fee in enumerate([17, 3.5, 91, 40, 8])
    ]
    (step,) = answers(backend_of(traffic), talk("new", ("get_loan", key, loan(50))), ("close_loan", key))
    assert (json.loads(step.content)["status"], step.source) == ("closed", "guessed")


def tickets():
    for n in range(5):
        text, key = f"The screen of unit {n} is cracked and it will not start", f"T-{7310 + n * 37}"
        asked = {"priority": ["low", "high"][n % 2], "description": text}
        yield talk(
            n,
            ("open_ticket", asked, f"Ticket {key} is open."),
            ("get_ticket", {"ticket_id": key}, {"ticket_id": key, "state": "new"} | asked),
        )


def test_a_record_that_a_write_makes_can_be_read_under_its_new_id():
    traffic = list(tickets())
    backend, asked = backend_of(traffic), {"priority": "high", "description": "It broke"}
    scenario = mined(backend, traffic[0])
    (made,), grade = play(backend, scenario, traffic[0], [("open_ticket", asked)])
    key = made.content.split()[1]
    (_, read), _ = play(
        backend, scenario, traffic[0], [("open_ticket", asked), ("get_ticket", {"ticket_id": key})]
    )
    assert json.loads(read.content) == {"ticket_id": key, "state": "new"} | asked
    assert grade.reason == 'tickets.T-7310.priority: expected "low", got "high"'


def test_other_wording_passes_and_comes_back_in_later_reads():
    traffic = list(tickets())
    backend, asked = backend_of(traffic), {"priority": "low", "description": "Broken display"}
    calls = [("open_ticket", asked), ("get_ticket", {"ticket_id": "T-7310"})]
    (made, read), grade = play(backend, mined(backend, traffic[0]), traffic[0], calls)
    assert (made.content, grade.verdict) == ("Ticket T-7310 is open.", "pass")
    assert json.loads(read.content)["description"] == "Broken display"


def test_an_address_is_not_free_text():
    traffic = [
        talk(
            n,
            (
                "set_address",
                {"user_id": f"u{n}", "address": f"{n} Elm Street, Flat 2, Austin TX 78712"},
                "ok",
            ),
        )
        for n in range(5)
    ]
    assert backend_of(traffic).rules.tools["set_address"].free_text == []


def test_another_conversation_fills_in_only_what_nothing_contradicts():
    def read(name, number, status):
        return talk(name, ("get_loan", {"loan_id": 100 + number}, loan(number, status)))

    recording = read("own", 1, "open")
    calls = [("get_loan", {"loan_id": key}) for key in (101, 102, 103)]
    steady = backend_of([recording, read("a", 2, "open")])
    assert [step.source for step in answers(steady, recording, *calls)] == ["recorded", "recorded", "unknown"]
    live = backend_of(
        [recording, read("a", 1, "lost"), read("b", 2, "open"), read("c", 3, "open"), read("d", 3, "lost")]
    )
    own, *others = answers(live, recording, *calls)
    assert (json.loads(own.content)["status"], own.source) == ("open", "recorded")
    assert [step.source for step in others] == ["guessed", "unknown"]


def test_a_record_that_a_live_backend_has_since_changed_is_not_vouched_for():
    recording = talk("own", ("t1", {"loan_id": 150}, loan(50)))
    (step,) = answers(backend_of([*library(), recording]), recording, ("t1", {"loan_id": 101}))
    assert step.source == "guessed"


def test_a_backend_that_answers_in_pythons_repr_is_understood_and_imitated():
    traffic = [
        talk(
            n,
            ("get_loan", {"loan_id": 100 + n}, str(loan(n))),
            ("close_loan", {"loan_id": 100 + n}, str(loan(n, "closed"))),
        )
        for n in range(4)
    ]
    key = {"loan_id": 150}
    (step,) = answers(backend_of(traffic), talk("new", ("get_loan", key, str(loan(50)))), ("close_loan", key))
    assert (step.content, step.source) == (str(loan(50, "closed")), "derived")


def test_prose_that_a_write_may_have_overtaken_is_only_a_guess():
    recording = talk("a", ("list_loans", {"user_id": "u1"}, "Loan L-17 is open"))
    _, read = answers(
        backend_of([recording]),
        recording,
        ("close_loan", {"loan": "L-17"}),
        ("list_loans", {"user_id": "u1"}),
    )
    assert read.source == "guessed"


def test_a_deleted_record_is_gone():
    traffic = [
        talk(
            n,
            ("get_loan", key, loan(n)),
            ("forget", key, "ok"),
            ("get_loan", key, f"No loan {100 + n} was found"),
        )
        for n in range(4)
        for key in [{"loan_id": 100 + n}]
    ]
    backend, key = backend_of(traffic), {"loan_id": 150}
    recording = talk("new", ("get_loan", key, loan(50)))
    (_, read), grade = play(
        backend, mined(backend, recording), recording, [("forget", key), ("get_loan", key)]
    )
    assert (read.content, read.refused) == ("No loan 150 was found", True)
    assert (grade.verdict, grade.failure) == ("fail", "unintended action")


def test_a_corrected_kind_changes_what_is_expected():
    recording = talk("a", ("ping", {"user_id": "u1"}, {"seen": True, "count": 3}))
    assert backend_of([recording]).mine(recording)[1].state == {}
    corrected = backend_of([recording], ping={"kind": "write"})
    assert corrected.mine(recording)[1].state == {"writes.ping": [{"user_id": "u1"}]}


def test_a_corrected_rule_that_the_traffic_contradicts_is_not_trusted():
    assert backend_of(library()).rules.tools["t3"].trusted
    assert not backend_of(library(), t3={"sets": {"status": "gone"}}).rules.tools["t3"].trusted


def test_a_wrong_correction_is_reported():
    with pytest.raises(RunbackError, match=r"tools\.yaml.*t1.*kind"):
        learn(library(), {"t1": {"kind": "reed"}})


def test_a_tool_that_was_offered_and_never_called_is_listed():
    backend = backend_of([talk("a", tools=(ToolSpec("refundOrder"), ToolSpec("transfer_to_agent")))])
    assert {name: tool.kind for name, tool in backend.rules.tools.items()} == {
        "refundOrder": "write",
        "transfer_to_agent": "handoff",
    }


@pytest.mark.parametrize(
    ("content", "refused"),
    [
        ("Error: no such order", True),
        ('{"error": {"code": 404}}', True),
        ('{"ok": false, "reason": "late"}', True),
        ('{"detail": "Not Found"}', True),
        ("Only pending orders can be cancelled.", True),
        ("ValueError: bad id", True),
        ('{"error": null, "order": 1}', False),
        ('{"id": "A1", "status": "failed"}', False),
        ("Cancelled. This cannot be undone.", False),
        ("Noted: the user cannot log in", False),
    ],
)
def test_refusals_are_recognised_by_their_wording(content, refused):
    assert sounds_refused(content, {"note": "the user cannot log in"}) is refused
