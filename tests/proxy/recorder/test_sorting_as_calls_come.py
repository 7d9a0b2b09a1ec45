"""The recorder looks for side calls only when something other than its known dialogues has come."""

from itertools import islice

import pytest

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.recorder.side_calls import sorting
from runback_proxy.recorder.side_calls.sorting import Sorter, sort_calls
from runback_proxy.store.store import Store
from tests.support.side_traffic import attachments, dialogue, visit


@pytest.fixture
def live(tmp_path, monkeypatch):
    """The store, and a function that records five more visits and says whether the sorter then looked."""
    looks, sort, visitors = [], sorting._sort, iter(range(1000))
    monkeypatch.setattr(sorting, "_sort", lambda *given, **more: looks.append(1) or sort(*given, **more))
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        sorter = Sorter(store, None)
        recorder = Recorder(store, on_stored=sorter.notice)

        def record(*styles):
            calls = [call for n in islice(visitors, 5) for call in visit(n, 3.0 * n, styles)]
            recorder.record(calls)
            looks.clear()
            sorter.catch_up(len(calls), now=True)
            return bool(looks)

        yield store, record


def test_more_of_the_same_dialogues_needs_no_look_and_a_new_agent_gets_one(live):
    store, record = live
    assert [record(), record(), record()] == [True, False, False]
    assert record("bare message")
    assert list(attachments(store).values()) == [True] * 5
    # A side call may wait for the next turn of its dialogue.
    assert record()


def test_a_new_ruling_is_followed_for_an_agent_that_was_known(live):
    store, record = live
    record()
    sort_calls(store, rulings={dialogue(0)[0]["content"]: "side"})
    assert record()
    assert all(call.side for call in store.calls())
