from datetime import UTC, datetime, timedelta

import pytest
from alembic import command
from sqlalchemy import func, select, text

from runback_proxy.errors import RunbackError
from runback_proxy.exchange import Label
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store import labels, tables
from runback_proxy.store.dealing import Reviewer
from runback_proxy.store.labels import ChangeRefusedError
from runback_proxy.store.pruning import prune
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from tests.support.exchanges import START, SYSTEM, calls_of, said, user

TALK = [SYSTEM, user("Hello"), said("Hi"), user("A refund"), said("Done"), user("And more"), said("No")]


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def reviewer(store, name):
    return Reviewer(store, name, Selection(), datetime.now(UTC))


def told(store, name):
    return [(entry.outcome, entry.source) for entry in store.history(name).history]


def test_every_way_of_labelling_is_kept_and_the_last_wins(store):
    store.add([Conversation(id="a", messages=(), outcome="failure")])
    store.label({"a": "success"})
    late = Label("a", "failure", START)
    for _ in ("the spool hands it over", "and again"):
        Recorder(store).record([late])
    assert store.summary("a").outcome == "success"
    reviewer(store, "ann").label("a", "unknown", store.history("a").mark)
    assert told(store, "a") == [
        ("failure", "posted"),
        ("failure", "import"),
        ("success", "command"),
        ("unknown", "web"),
    ]


def test_a_change_is_refused_with_what_happened(store):
    first, *later = calls_of(TALK, conversation="T-1")
    Recorder(store).record([first])
    ann, bob, shown = reviewer(store, "ann"), reviewer(store, "bob"), store.history("T-1").mark
    entry = ann.label("T-1", "success", shown)
    assert ann.label("T-1", "success", shown) == entry
    with pytest.raises(ChangeRefusedError, match=r"marked as a success \(by another reviewer"):
        bob.label("T-1", "failure", shown)
    shown = store.history("T-1").mark
    Recorder(store).record(later)
    with pytest.raises(ChangeRefusedError, match="conversation has changed"):
        bob.label("T-1", "failure", shown)
    assert told(store, "T-1") == [("success", "web")]


def test_undo_restores_what_was_there_and_never_erases_anothers_label(store):
    store.add([Conversation(id="a", messages=(), outcome="failure")])
    ann, bob = reviewer(store, "ann"), reviewer(store, "bob")
    anns, bobs = ann.label("a", "success", None), bob.label("a", "success", None)
    for entry, why in ((anns, "another reviewer"), (bobs, "not set from this browser")):
        with pytest.raises(ChangeRefusedError, match=why):
            ann.undo("a", entry.number)
    assert [bob.undo("a", bobs.number).outcome, ann.undo("a", anns.number).outcome] == ["success", "failure"]
    with pytest.raises(ChangeRefusedError, match="undone already"):
        ann.undo("a", anns.number)
    assert (store.summary("a").outcome, labels.in_force(store)["a"].source) == ("failure", "import")


def test_a_conversation_that_grows_keeps_its_label_and_returns(store):
    first, second, third = calls_of(TALK, conversation="T-1")
    recorder, ann = Recorder(store), reviewer(store, "ann")
    # Posted after the second call was made, and before it was recorded.
    recorder.record([first, Label("T-1", "success", second.started + 1)])
    recorder.record([second])
    assert ann.deal() is None
    recorder.record([third])
    assert (ann.deal(), store.summary("T-1").outcome) == ("T-1", "success")
    confirmed = ann.label("T-1", "success", store.history("T-1").mark)
    assert ann.deal() is None
    ann.undo("T-1", confirmed.number)
    assert labels.in_force(store)["T-1"].outgrown


def test_the_history_follows_a_merge(store):
    first, second, third = calls_of(TALK)
    Recorder(store).record([second])
    (old,) = store.summaries()
    entry = reviewer(store, "ann").label(old.id, "failure", None)
    Recorder(store).record([first, third])
    (new,) = store.summaries()
    assert (new.id != old.id, new.outcome, told(store, new.id)) == (True, "failure", [("failure", "web")])
    assert labels.in_force(store)[new.id].outgrown
    assert reviewer(store, "ann").undo(old.id, entry.number).conversation == new.id


def test_a_pruned_id_takes_its_history_along_and_names_no_other(store):
    store.add([Conversation(id=name, messages=(), outcome="success") for name in ("T-17", "T-170")])
    ann, shown = reviewer(store, "ann"), store.history("T-17").mark
    ann.skip("T-17")
    prune(store, ["T-17"])
    with pytest.raises(ChangeRefusedError, match="no longer in the store"):
        ann.label("T-17", "failure", shown)
    with pytest.raises(RunbackError, match="it was pruned"):
        prune(store, ["T-17"])
    assert store.conversation("T-1").id == "T-170"
    with store.database.reading() as connection:
        assert connection.scalars(select(tables.labels.c.conversation)).all() == ["T-170"]
        assert not connection.scalar(select(func.count()).select_from(tables.deals))


def test_labels_from_before_histories_begin_one(db, monkeypatch):
    upgrade, then = command.upgrade, datetime(2025, 3, 1, tzinfo=UTC)
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0010"))
        store = Store.open(db, create=True)
    rows = [("a", "success", None), ("b", "failure", then + timedelta(1)), ("c", "unknown", None)]
    shared = {"origin": "imported", "revision": 0, "at": then, "ended": then, "api": "chat", "calls": 0}
    with store, store.engine.begin() as connection:
        for number, (name, outcome, labelled) in enumerate(rows, 1):
            own = {"number": number, "id": name, "outcome": outcome, "labelled": labelled}
            connection.execute(
                tables.conversations.insert(), shared | own | {"errors": 0, "messages": b"u" * 32}
            )
        connection.execute(text("INSERT INTO search_blocks VALUES (0, 0)"))
    with Store.open(db) as store:
        found = {name: (e.outcome, e.source, e.at, e.length) for name, e in labels.in_force(store).items()}
        assert found == {"a": ("success", "import", then, 2), "b": ("failure", "earlier", rows[1][2], 2)}
        ann = reviewer(store, "ann")
        assert ann.undo("b", ann.label("b", "success", None).number).outcome == "failure"
        with store.database.reading() as connection:
            assert not connection.execute(select(tables.search_blocks)).all()
