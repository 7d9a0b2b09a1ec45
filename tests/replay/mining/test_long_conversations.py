"""The indexes that keep a long conversation quick to mine give what a plain search would."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.long_conversation import SHAPES, conversation
from runback_replay.basics.values import rough_key, same
from runback_replay.grading.dictation import first_words, has_words, quotations, words_in
from runback_replay.grading.diff import Differ
from runback_replay.grading.told import Wording, Wordings
from runback_replay.mining.arguments.earlier import Earlier, Series
from tests.support.in_process import run_command

PIECES = [
    "red",
    "Kettle",
    "12",
    "12.50",
    "$1,250",
    "K-100",
    "2031-05-03",
    "09:30",
    "返品",
    '"',
    ": ",
    "{x}",
    ",",
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map(" ".join)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_recording_passes_its_scenario_and_its_faults_are_caught(tmp_path, shape):
    talk, db = conversation(shape, 75) | {"task": "long"}, ("--db", tmp_path / "r.db")
    (tmp_path / "right.jsonl").write_text(json.dumps(talk))
    run_command("import", tmp_path / "right.jsonl", *db)
    run_command("mine", "-o", tmp_path / "suite", *db)
    messages = talk["messages"]
    if shape == "questions":
        answer = next(message for message in messages if "costs $" in str(message))
        answer["content"] = answer["content"].replace("$", "$9")
    else:
        writes = ("write_page", "release_parcel", "set_reading", "add_note", "book_visit")
        last = max(
            n for n, m in enumerate(messages) if any(name in str(m.get("tool_calls")) for name in writes)
        )
        del messages[last : last + 2]
    (tmp_path / "wrong.jsonl").write_text(json.dumps(talk))
    graded = [
        run_command("grade", tmp_path / "suite", tmp_path / f"{name}.jsonl", "--json")
        for name in ("right", "wrong")
    ]
    assert [json.loads(each.stdout)["verdict"] for each in graded] == ["pass", "fail"]


@given(st.lists(texts, max_size=6), texts, st.integers(0, 6))
def test_earlier_texts_have_the_words_that_their_whole_text_has(items, wanted, count):
    earlier = Earlier(Series(items, str), min(count, len(items)))
    assert earlier.each(words_in) == words_in(earlier.text)
    for phrase in (wanted, *items, " ".join(items[:2])):
        assert earlier.has_words(phrase) == has_words("\n".join(items[:count]), phrase)


@given(texts, texts)
def test_a_text_that_quotes_a_message_has_one_of_its_first_words(said, more):
    for message in (said, f'Write "{said}"', f"Note: {said}"):
        if any(quotations(f"{said} {more}", [message])):
            assert not first_words(message).isdisjoint(words_in(f"{said} {more}"))


@given(st.lists(texts, min_size=9, max_size=80))
def test_grouped_texts_have_a_value_where_each_alone_has_it(items):
    wordings = Wordings(items)
    for value in (12, 12.5, 1250, "red kettle", "K-100", "2031-05-03", "09:30", "返品", 0.12):
        for test in (Wording.count, Wording.shows):
            assert list(wordings.having(value, test)) == [each for each in wordings.each if test(each, value)]


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5))
def test_sums_that_differ_by_rounding_noise_have_one_key(cents):
    one, other = ({"total": [total]} for total in (sum(c / 100 for c in cents), sum(cents) / 100))
    assert not same(one, other) or rough_key(one) == rough_key(other)


@pytest.mark.parametrize("first_id", [0, 5000])
def test_many_made_records_pair_up_in_any_order(first_id):
    def made(orders, start):
        return [
            {"ticket_id": f"T{start + n}", "text": f"about {order}", "kind": "lost"}
            for n, order in enumerate(orders)
        ]

    orders = [f"order {n}" for n in range(150)]
    expected, got = made(orders, 0), made(random.Random(0).sample(orders, 150), first_id)
    differ = Differ(unordered=[()], excused=lambda difference: difference.place[-1] == "ticket_id")
    assert list(differ.differences(expected, got)) == []
    got[70]["kind"] = "found"
    assert [each.place for each in differ.differences(expected, got)] == [(70, "kind")]
