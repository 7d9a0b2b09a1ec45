import json

import pytest

from runback_replay.gaps.rewinding import Rewinder
from runback_replay.worlds.learned.recorded import Recorded
from tests.support.actions import backend_of, mined, talk


def invoice(number, status="paid"):
    return {"invoice_id": f"IN{number}", "account_id": f"AC{number}", "status": status, "total": 40}


def refund(number):
    ticket = {"ticket_id": f"TK9{number}", "account_id": f"AC{number}", "topic": "late fee"}
    return talk(
        number,
        ("get_invoice", {"invoice_id": f"IN{number}"}, invoice(number)),
        ("refund_invoice", {"invoice_id": f"IN{number}"}, invoice(number, "refunded")),
        ("create_ticket", {"account_id": f"AC{number}", "topic": "late fee"}, ticket),
    )


@pytest.fixture(scope="module")
def rewind():
    traffic = [refund(number) for number in range(101, 107)]
    backend = backend_of(traffic)
    rewinder = Rewinder(backend.open(mined(backend, traffic[0]), traffic[0]).world_state)

    def rewind(arguments, today):
        text, is_sure = rewinder.rewind(
            Recorded("list", arguments, today if isinstance(today, str) else json.dumps(today), refused=False)
        )
        return text if isinstance(today, str) else json.loads(text), is_sure

    return rewind


def test_a_record_that_the_recording_changed_is_put_back_and_others_stay(rewind):
    today = {"invoices": [invoice(101, "refunded"), invoice(555, "refunded")]}
    assert rewind({"account_id": "AC101"}, today) == (
        {"invoices": [invoice(101), invoice(555, "refunded")]},
        True,
    )


def test_a_record_that_the_recording_made_is_taken_out(rewind):
    old = {"ticket_id": "TK5", "account_id": "AC101", "topic": "login"}
    today = {
        "tickets": [old, {"ticket_id": "TK9101", "account_id": "AC101", "topic": "late fee"}],
        "total": 2,
    }
    assert rewind({"account_id": "AC101"}, today) == ({"tickets": [old], "total": 1}, True)


def test_a_list_that_is_filtered_by_what_changed_is_only_a_guess(rewind):
    assert rewind({"account_id": "AC101", "status": "paid"}, {"invoices": []}) == ({"invoices": []}, False)


def test_prose_is_a_guess_only_if_it_shows_the_write(rewind):
    assert rewind({"account_id": "AC101"}, "Invoice IN101 was refunded on Monday.")[1] is False
    assert rewind({"query": "policy"}, "An invoice can be refunded for 30 days.")[1] is True


def ticket(number, status="open"):
    return {"ticket_id": f"TK{number}", "topic": "login", "status": status, "fee": 1200 + number}


def closing(number):
    closed = ticket(number, "closed")
    return talk(
        number,
        ("list_tickets", {"account_id": f"AC{number}", "limit": 9}, {"tickets": [ticket(number)]}),
        ("close_ticket", {"ticket_id": f"TK{number}", "waived": 1200 + number}, closed),
    )


@pytest.mark.parametrize(
    ("listed", "is_sure"),
    [([ticket(101, "closed")], True), ([], False), ([ticket(101, "closed") | {"waived": 1301}], False)],
    ids=["whole", "left out by default", "a field that the recording never saw"],
)
def test_a_list_that_cannot_be_put_back_is_only_a_guess(listed, is_sure):
    traffic = [closing(number) for number in range(101, 107)]
    backend = backend_of(traffic)
    rewinder = Rewinder(backend.open(mined(backend, traffic[0]), traffic[0]).world_state)
    today = Recorded("list_tickets", {"account_id": "AC101"}, json.dumps({"tickets": listed}), refused=False)
    assert rewinder.rewind(today)[1] == is_sure
