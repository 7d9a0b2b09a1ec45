"""Random traffic, recorded in random order by several recorders, gives the conversations it came from."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.store import Store
from runback_proxy.wire.chat.messages import decode_message
from runback_proxy.wire.normal import normal_form
from tests.support.exchanges import SYSTEM, asked, calls_of, chat, result, said, user
from tests.support.recording import emptied


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("shuffled") / "runback.db"), create=True) as store:
        yield store


def customer(chance, name):
    """A dialogue and its calls. Few things are ever said, so customers often agree for several turns."""
    style = chance.choice(["plain", "plain", "plain", "clock", "named", "window"])
    # Only words of its own can show where a trimmed history belongs.
    words = [f"{name} {n}" for n in range(99)] if style == "window" else ["yes", "no"]
    messages = [SYSTEM]
    for _ in range(chance.randint(1, 4)):
        messages.append(user(words.pop() if style == "window" else chance.choice(words)))
        if chance.random() < 0.2:
            messages += [asked("look", what=messages[-1]["content"]), result(f"found {len(messages)}")]
        messages.append(said(f"Noted: {len(messages)}"))
    send = {
        "clock": lambda history: [{"role": "system", "content": str(chance.random())}, *history[1:]],
        "window": lambda history: [SYSTEM, *history[1:][-5:]],
    }.get(style, list)
    fields = {"conversation": name} if style == "named" else {}
    calls, at = [], chance.uniform(0, 30)
    for place, message in enumerate(messages):
        if message["role"] == "assistant":
            sent, failures = send(messages[:place]), chance.choice([0, 0, 0, 0, 1, 2])
            for attempt in range(failures + 1):
                calls.append(
                    chat(sent, message if attempt == failures else None, at, retry=attempt, **fields)
                )
                at += chance.uniform(0.6, 8)
    return messages, calls


def record_shuffled(store, calls, chance, most):
    recorders = [Recorder(store), Recorder(store)]
    left = chance.sample(calls, len(calls))
    while left:
        size = chance.randint(1, most)
        # Now and then the spool hands over a record for the second time.
        chance.choice(recorders).record(left[: size + chance.choice([0, 0, 1])])
        left = left[size:]
    return list(store.conversations())


def gists(dialogues):
    return Counter(tuple(normal_form(m) for m in messages if m.role != "system") for messages in dialogues)


def decoded(dialogues):
    return [[decode_message(message) for message in messages] for messages in dialogues]


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_the_order_of_recording_changes_nothing(store, seed):
    chance = random.Random(seed)
    dialogues, traffic = zip(*(customer(chance, f"c{n}") for n in range(12)), strict=True)
    calls = sorted((call for calls in traffic for call in calls), key=lambda call: call.started)
    Recorder(emptied(store)).record(calls)
    in_order = list(store.conversations())
    assert gists(each.messages for each in in_order) == gists(decoded(dialogues))
    assert sorted(call.id for each in in_order for call in each.calls) == sorted(call.id for call in calls)
    assert record_shuffled(emptied(store), calls, chance, 12) == in_order


def test_hundreds_of_customers_who_say_the_same_things_at_once(db):
    chance = random.Random(0)
    talk = [
        SYSTEM,
        user("Hi"),
        said("Hello"),
        user("Opening hours?"),
        said("9 to 5"),
        user("Thanks"),
        said("Bye"),
    ]
    dialogues = [talk[: chance.choice([3, 5, 7])] for _ in range(300)]
    calls = [c for each in dialogues for c in calls_of(each, chance.uniform(0, 5), pace=chance.uniform(1, 9))]
    with Store.open(db, create=True) as store:
        found = record_shuffled(store, calls, chance, 400)
    assert gists(each.messages for each in found) == gists(decoded(dialogues))
    assert all(len(each.calls) == len(each.messages) // 2 for each in found)


def test_the_airline_calls_give_their_conversations_in_under_10_mb(data, tmp_path):
    chance = random.Random(0)
    dialogues = [trial["traj"] for trial in json.loads((data / "tau/airline-gpt-4o.json").read_text())]
    calls = [
        c for each in dialogues for c in calls_of(each, chance.uniform(0, 20), pace=chance.uniform(1, 5))
    ]
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        found = record_shuffled(store, calls, chance, 500)
    for messages in dialogues:
        while messages[-1]["role"] != "assistant":
            messages.pop()
    assert (len(found), sum(len(each.calls) for each in found)) == (200, 2454)
    assert gists(each.messages for each in found) == gists(decoded(dialogues))
    assert sum(path.stat().st_size for path in Path(tmp_path).iterdir()) < 10_000_000
