"""Many customers open with the same words at once. What that costs is in `benchmarks.proxy.bursts`."""

import random

import pytest
from sqlalchemy import select

from runback_proxy.recorder import assembly, candidates
from runback_proxy.recorder.graph import Graph
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.recorder.side_calls.sorting import sort_calls
from runback_proxy.store import tables
from runback_proxy.store.store import Store
from tests.proxy.recorder.test_shuffled_traffic import customer, decoded, gists, record_shuffled
from tests.support.bursts import BURSTS
from tests.support.exchanges import SYSTEM, calls_of, chat, said, user
from tests.support.recording import emptied


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store.open(str(tmp_path_factory.mktemp("bursts") / "runback.db"), create=True) as store:
        yield store


def record(store, calls, size=25):
    recorder = Recorder(emptied(store))
    for start in range(0, len(calls), size):
        recorder.record(calls[start : start + size])
    return list(store.conversations())


def links(store):
    """Each call's id, with that of the call before it."""
    with store.database.reading() as connection:
        ids = dict(connection.execute(select(tables.calls.c.number, tables.calls.c.id)).all())
        return {ids[row.call]: ids.get(row.previous) for row in connection.execute(select(tables.links))}


@pytest.mark.parametrize("name", BURSTS)
def test_each_customer_gets_their_own_conversation(store, name):
    dialogues, calls = BURSTS[name].traffic(100 if BURSTS[name].guard else 40)
    record(store, calls)
    sort_calls(store)
    found = list(store.conversations())
    assert gists(each.messages for each in found) == gists(decoded(dialogues))
    assert sum(not call.side for each in found for call in each.calls) == sum(
        b"look_up" in call.request_body or b"refund" in call.request_body for call in calls
    )


@pytest.mark.parametrize("name", [name for name, burst in BURSTS.items() if not burst.whole_seconds])
def test_links_are_those_of_a_look_at_every_candidate_in_any_order_of_recording(store, name, monkeypatch):
    _, calls = BURSTS[name].traffic(30)
    with monkeypatch.context() as patch:
        patch.setattr(candidates, "_FEW", len(calls))
        record(store, calls, len(calls))
    expected = links(store)
    for order in (calls, calls[::-1], random.Random(0).sample(calls, len(calls))):
        record(store, order)
        assert links(store) == expected


@pytest.mark.parametrize("seed", range(4))
def test_asking_rivals_changes_no_link_in_mixed_traffic(store, seed, monkeypatch):
    chance = random.Random(seed)
    calls = [call for n in range(40) for call in customer(chance, f"c{n}")[1]]
    found = []
    for few in (len(calls), 1):
        monkeypatch.setattr(candidates, "_FEW", few)
        record_shuffled(emptied(store), calls, random.Random(seed), 40)
        found.append(links(store))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "name", ["oldest first", "ids, and the time in the prompt", "times in whole seconds"]
)
def test_a_larger_crowd_takes_no_more_steps_for_each_call(db, name, monkeypatch):
    steps, beyond = [], Graph.beyond
    monkeypatch.setattr(Graph, "beyond", lambda *arguments: steps.append(1) or beyond(*arguments))
    counts = []
    with Store.open(db, create=True) as store:
        for customers in (100, 400):
            assert len(record(store, BURSTS[name].traffic(customers)[1], 100)) == customers
            counts.append(len(steps) / customers)
            steps.clear()
    assert counts[1] < 1.5 * counts[0]


def test_an_outage_does_not_reread_its_failures_and_they_still_join_their_retry(store, monkeypatch):
    reread, stored_call = [], assembly.stored_call
    monkeypatch.setattr(assembly, "stored_call", lambda row: reread.append(row) or stored_call(row))
    opening = [SYSTEM, user("hi")]
    failures = [chat(opening, None, n) for n in range(30)]
    assert (record(store, failures, 4), reread) == ([], [])
    assert {len(each.messages) for each in store.requests([call.id for call in failures]).values()} == {2}
    Recorder(store).record([chat(opening, said("Hello"), 31, retry=1)])
    assert [len(each.calls) for each in store.conversations()] == [31]


def test_a_call_with_an_id_prefers_its_own_opening_to_a_nearer_one_without(store):
    def clock(history):
        return [{"role": "system", "content": f"It is {len(history)}"}, *history[1:]]

    opening = [SYSTEM, user("hi"), said("Hello")]
    ann = calls_of([*opening, user("Where is A1?"), said("On its way.")], conversation="ann", send=clock)
    found = record(store, ann + calls_of(opening, 2))
    assert [call.id for call in found[0].calls] == [call.id for call in ann]
    assert len(found) == 2
