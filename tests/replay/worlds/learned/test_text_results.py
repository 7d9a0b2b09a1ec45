"""Backends that answer in YAML, reprs or templated text: the world says what they would, byte for byte."""

import re
from functools import cache, partial

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import write_text
from runback_replay.basics import yamlfile
from runback_replay.mining.tools.learner import learn
from runback_replay.worlds.learned.backend import LearnedBackend
from tests.support.actions import backend_of, mined, play, talk
from tests.support.text_backends import (
    SPELLINGS,
    Bank,
    Calendar,
    Chat,
    Mailbox,
    Shop,
    conversation,
    traffic,
)


def reloaded(folder, conversations, **corrections):
    learned = learn(conversations, corrections)
    for name, text in (learned.files | {"tools.yaml": yamlfile.dump(learned.tools_document)}).items():
        write_text(folder / name, text)
    return LearnedBackend.load(folder)


@cache
def labelled_shop():
    return backend_of(traffic(partial(Shop, spelling="labels and a numbered list")))


def replayed(learned, real, calls):
    """The steps and the grade of calls that no recording has, once they are seen to get the real answers."""
    recording = conversation(real)
    steps, grade = play(learned, mined(learned, recording), recording, calls)
    assert [step.content for step in steps] == [real(*call) for call in calls]
    return steps, grade


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_read_shows_a_write_that_nobody_recorded(spelling, tmp_path):
    learned = reloaded(tmp_path, traffic(partial(Shop, spelling=spelling), 8))
    shop = Shop(2, spelling)
    _, shipped, last = ({"order_id": key} for key in shop.ids)
    calls = [
        ("change_address", last | {"address": "9 Quay Street, Galway"}),
        ("get_order", last),
        ("cancel_order", last),
        ("get_order", last),
        ("list_orders", {"customer_id": shop.customer}),
        ("cancel_order", last),
        ("get_order", shipped),
    ]
    steps, grade = replayed(learned, shop, calls)
    assert [step.refused for step in steps] == [False] * 5 + [True, False]
    assert steps[1].source == "derived"
    assert grade.verdict != "pass"


def test_a_scenario_expects_a_change_to_a_field_of_the_text():
    scenario = mined(labelled_shop(), conversation(Shop(0, "labels and a numbered list")))
    assert scenario.expect.state == {"orders.A-1000.status": "cancelled"}
    assert scenario.world.state["orders"]["A-1000"]["total"] == Shop(0, "labels").orders["A-1000"]["total"]


def test_a_list_in_yaml_shows_a_changed_item(tmp_path):
    bank = Bank(3)
    subject = "Rent: June, and the café's bill, which is long enough for a line to break in the middle of it"
    change = {"payment_id": bank.payments[2]["id"], "amount": 7.25, "subject": subject}
    calls = [("update_payment", change), ("get_payments", {"account": bank.account})]
    replayed(reloaded(tmp_path, traffic(Bank)), bank, calls)


def test_an_email_keeps_its_body_when_it_is_moved(tmp_path):
    mailbox = Mailbox(4)
    key = {"email_id": mailbox.ids[1]}
    learned = reloaded(tmp_path, traffic(Mailbox))
    replayed(learned, mailbox, [("move_email", key | {"folder": "receipts"}), ("read_email", key)])
    record = learned.rules.tools["read_email"].result.read(mailbox.read_email(**key))
    assert record["folder"] == "receipts"


def test_a_list_of_sentences_shows_a_changed_item(tmp_path):
    calendar = Calendar(5)
    change = {"event_id": calendar.ids[2], "start": "2026-09-01 08:15"}
    calls = [("reschedule_event", change), ("list_events", {"user": calendar.user})]
    replayed(reloaded(tmp_path, traffic(Calendar)), calendar, calls)


def test_speakers_are_not_taken_for_labels():
    result = backend_of(traffic(Chat)).rules.tools["read_channel"].result
    (message,) = result.read("Messages in #new:\n[2026-04-01 09:12] Gus Ek: Note: back at 10, or so.")
    assert list(message.values()) == ["2026-04-01 09:12", "Gus Ek", "Note: back at 10, or so."]


def test_a_record_that_sounds_like_a_refusal_is_a_record():
    def parcel(number, status):
        text = f"Status: {status}\nParcel: P-{number}\nDepot: Leeds"
        return talk(number, ("get_parcel", {"parcel_id": f"P-{number}"}, text))

    conversations = [parcel(n, status) for n, status in enumerate(["sent", "lost", "sent", "not sent"], 10)]
    assert backend_of(conversations).accepted(conversations[-1].actions[0])


def test_a_sentence_among_records_is_a_refusal_in_any_language():
    missing = talk("x", ("get_order", {"order_id": "A-77"}, "Die Bestellung A-77 gibt es leider nicht."))
    learned = backend_of([*traffic(partial(Shop, spelling="german"), 6), missing])
    assert not learned.accepted(missing.actions[0])


PROSE = [
    "Refunds: they take five days to arrive. If yours is late, write to us, and we will look into it.",
    "Note: we ship on weekdays.\nHolidays: we do not ship then, and your parcel waits for the next day.",
    "You can return anything within 30 days.\n\nThe item has to be unused, and in the box that it came in.",
    "- Keep the receipt, as you will need it\n\nGifts can be exchanged in any of our shops, for 60 days.",
    "warranty: two years on everything that has a plug. Batteries are covered for six months.",
]


def test_plain_prose_gets_no_format():
    conversations = [talk(n, ("get_policy", {"section": f"s{n}"}, text)) for n, text in enumerate(PROSE)]
    assert backend_of(conversations).rules.tools["get_policy"].result is None


def test_a_suite_that_names_no_format_reads_yaml_as_text(tmp_path):
    write_text(tmp_path / "tools.yaml", "version: 1\ntools: {get_payments: read, update_payment: write}\n")
    scenario = mined(LearnedBackend.load(tmp_path), conversation(Bank(1)))
    assert (scenario.world.state, list(scenario.expect.state)) == ({}, ["writes.update_payment"])


def test_a_corrected_template_names_the_fields(tmp_path):
    text = "Order {order_id} is {stage}. It goes to {address} and costs ${total:.2f}."
    conversations = traffic(partial(Shop, spelling="sentences"), 6)
    learned = reloaded(tmp_path, conversations, get_order={"result": {"text": text}})
    assert mined(learned, conversations[0]).expect.state == {"orders.A-1000.stage": "cancelled"}


def test_a_corrected_format_that_fits_nothing_is_an_error():
    conversations = traffic(partial(Shop, spelling="sentences"), 2)
    with pytest.raises(RunbackError, match=r"tools\.get_order\.result fits none .* such as .Order A-"):
        learn(conversations, {"get_order": {"result": {"text": "Ordre {order_id} is {status}."}}})


def test_a_format_can_be_turned_off(tmp_path):
    learned = reloaded(
        tmp_path, traffic(Bank, 3), get_payments={"result": "text"}, update_payment={"result": "text"}
    )
    assert list(mined(learned, conversation(Bank(1))).expect.state) == ["writes.update_payment"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("result: {text: 'Order {order_id'}", "unmatched brace"),
        ("result: {text: 'Total {total:money}'}", "is not a field such as"),
        ("result: {text: '{#cuont} orders'}", "is not a field such as"),
        ("result: {text: '{.} is {status}'}", "cannot stand beside status"),
        ("result: {text: ['{lines}', {each: lines, text: '{.}'}]}", "both a list and a field"),
        ("result: {text: ['Lines:', {each: lines, txt: '{.}'}]}", "unknown key"),
        ("result: {none: 'No {things}'}", "can hold only"),
        ("result: xml", "'json', 'yaml', 'python' or 'text'"),
        ("result: {syntax: YAML, text: '{status}'}", "`text` needs `syntax: text`"),
        ("result: {syntax: yaml, spelled: {day: bare}}", "'bare' for day"),
        ("several: {key: sku}", "argument: this key is required"),
        ("several: {argument: skus, order: sorted}", "'asked', 'own' or 'unknown'"),
        ("retrieves: {query: q, most: 3}", "needs `at`"),
        ("retrieves: {query: q, at: hits, none: '${args.}'}", "cannot read the expression"),
    ],
)
def test_a_mistake_in_an_entry_names_its_line(entry, cause, tmp_path):
    write_text(tmp_path / "tools.yaml", f"version: 2\ntools:\n  get:\n    kind: read\n    {entry}\n")
    with pytest.raises(RunbackError, match=rf"line 5: tools\.get.*{re.escape(cause)}"):
        LearnedBackend.load(tmp_path)
