import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store import job_members, labels
from runback_proxy.store.dealing import HOLD, QUIET, Left, Reviewer
from runback_proxy.store.job_members import Member
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from tests.support.exchanges import START, chat, said, user
from tests.support.web import cancellations


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def reviewer(store, name, later=timedelta(0), **filters):
    now = datetime.now(UTC)
    return Reviewer(store, name, Selection(**filters), now, now + later)


def label_all(who, outcome="success"):
    return [who.label(name, outcome, None).conversation for name in iter(who.deal, None)]


def test_reviewers_of_several_apps_at_once_are_each_dealt_their_own(store, db):
    store.add(cancellations(24))

    def review(name):
        with Store.open(db, hold=False) as own:
            return label_all(reviewer(own, name))

    with ThreadPoolExecutor(4) as pool:
        dealt = [name for names in pool.map(review, "abcd") for name in names]
    assert sorted(dealt) == sorted(summary.id for summary in store.summaries())


def test_a_deal_is_kept_until_it_is_skipped_or_abandoned(store):
    store.add(cancellations(2))
    ann = reviewer(store, "ann")
    assert [ann.deal(), ann.deal(), reviewer(store, "bob").deal()] == ["talk-1", "talk-1", "talk-0"]
    ann.skip("talk-1")
    assert (ann.deal(), ann.left()) == (None, Left(under_way=0, held=1, skipped=1))
    assert reviewer(store, "cat").deal() == "talk-1"
    assert reviewer(store, "ann", HOLD + timedelta(minutes=1)).deal() == "talk-0"


def test_one_under_way_is_not_dealt(store):
    Recorder(store).record([chat([user("Hello")], said("Hi"), time.time() - START, conversation="live")])
    for filters in ({}, {"search": "hello"}):
        ann = reviewer(store, "ann", **filters)
        assert (ann.deal(), ann.left().under_way) == (None, 1)
    assert reviewer(store, "ann", QUIET + timedelta(minutes=1)).deal() == "live"


def test_jobs_with_few_labels_and_unusual_ones_come_first_and_the_history_says_so(store):
    store.add(cancellations(9))
    members = {f"talk-{n}": Member("common", lot=n) for n in range(7)}
    members |= {"talk-6": Member("common", 6, "x was refused", 0)}
    job_members.save(store.database, members | {"talk-7": Member("rare", 5), "talk-8": Member("rare", 2)})
    store.label({"talk-0": "success", "talk-1": "success", "talk-2": "failure"})
    order = label_all(reviewer(store, "ann"))
    assert order == [f"talk-{n}" for n in (8, 7, 6, 3, 4, 5)]
    picked = [labels.in_force(store)[name].picked for name in order]
    assert picked == ["sampled", "sampled", "unusual", "sampled", "sampled", "sampled"]


def test_a_filter_is_kept_and_a_second_look_ends(store):
    store.add(cancellations(12))
    assert label_all(reviewer(store, "ann", search="R101"), "failure") == ["talk-11", "talk-10"]
    reviewer(store, "ann").label("talk-3", "failure", None)
    again = reviewer(store, "bob", outcome="failure")
    assert (again.waiting(), label_all(again, "failure")) == (3, ["talk-11", "talk-10", "talk-3"])
    assert replace(again, name="cat").deal() is None
    assert [entry.picked for _, entry in sorted(labels.in_force(store).items())] == [
        "filtered",
        "filtered",
        "chosen",
    ]
