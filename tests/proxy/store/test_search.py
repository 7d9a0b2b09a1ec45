import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from runback_proxy.messages import Message, Text
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.store import search, search_blocks, tables
from runback_proxy.store.pruning import prune
from runback_proxy.store.search import bring_up_to_date, is_due
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store, page
from runback_proxy.traffic import Conversation
from tests.support.exchanges import SYSTEM, asked, calls_of, result, said, user

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
WORDS = ["refund", "Grüße", "ORDER", "注文を取消", "100%", 'say "no"', "a\x00b", "\ud83d", "seat", "late"]


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def saying(number, text):
    messages = (Message.of("system", "Follow the policy."), Message.of("user", text))
    return Conversation(id=f"c{number}", messages=messages, started=NOON + timedelta(seconds=number))


def found(store, phrase):
    return sorted(summary.id for summary in store.summaries(Selection(search=phrase)))


def suspects(store, phrase):
    """How many conversations the index cannot rule out."""
    with store.database.reading() as connection:
        return int(search._possible(connection, phrase.casefold())[1 : store.count() + 1].sum())


def index_bytes(store):
    with store.database.reading() as connection:
        return b"".join(connection.scalars(select(tables.search_bits.c.bits)))


def test_the_index_changes_no_result(store):
    chance = random.Random(1)
    texts = [" ".join([*chance.choices(WORDS, k=6), f"K{number}x"]) for number in range(1150)]
    store.add(saying(number, text) for number, text in enumerate(texts[:1100]))
    assert is_due(store.database)
    bring_up_to_date(store.database)
    assert not is_due(store.database)
    assert suspects(store, "k1077x") == 1
    store.add(saying(number, text) for number, text in enumerate(texts) if number >= 1100)
    store.label({"c5": "success"})
    cuts = [(text, chance.randrange(len(text))) for text in chance.sample(texts, 6)]
    phrases = [text[start : start + chance.choice([1, 2, 3, 6, 9, 60])].upper() for text, start in cuts]
    for _ in range(2):
        for phrase in (*phrases, "K5x", "k1149x", texts[700], "GRÜSSE", "文を", "policy"):
            expected = [f"c{n}" for n, text in enumerate(texts) if phrase.casefold() in text.casefold()]
            assert found(store, phrase) == sorted(expected), phrase
        bring_up_to_date(store.database)
    assert suspects(store, "k1149x") == suspects(store, "c1149") == 1


def test_a_phrase_may_run_across_parts(store):
    store.add([Conversation(id="a", messages=(Message("user", (Text("my or"), Text("der"))),))])
    bring_up_to_date(store.database)
    assert found(store, "my order") == ["a"]


def test_what_a_conversation_says_after_it_was_indexed_is_found(store):
    first, second = calls_of([SYSTEM, user("Hello"), said("Hi"), user("About zebras"), said("Yes?")])
    Recorder(store).record([first])
    bring_up_to_date(store.database)
    assert suspects(store, "zebras") == 0
    Recorder(store).record([second])
    assert len(found(store, "zebras")) == 1
    bring_up_to_date(store.database)
    assert len(found(store, "zebras")) == 1


def test_the_index_forgets_what_is_pruned(store):
    store.add([saying(0, "Zelda Quarrington"), saying(1, "Somebody else")])
    bring_up_to_date(store.database)
    assert any(index_bytes(store))
    prune(store, ["c0"])
    assert not index_bytes(store)
    assert found(store, "somebody") == ["c1"]


def test_what_is_pruned_while_it_is_being_indexed_does_not_come_back(store, monkeypatch):
    store.add([saying(0, "Zelda Quarrington"), saying(1, "Somebody else")])
    rows = search._rows

    def prune_first(*arguments):
        monkeypatch.undo()
        prune(store, ["c0"])
        return rows(*arguments)

    monkeypatch.setattr(search, "_rows", prune_first)
    bring_up_to_date(store.database)
    assert (suspects(store, "Quarrington"), found(store, "somebody")) == (0, ["c1"])


def test_the_index_forgets_a_name_that_is_cleaned_late_in_every_conversation_that_shares_it(store):
    recorder = Recorder(store, Redactor(RedactionSettings(fields=("name",)), b"a key for the tests"))
    opening = [SYSTEM, user("I am Zelda Quarrington")]
    recorder.record(calls_of([*opening, said("Please call back.")]))
    store.add(saying(number, "Filling the block") for number in range(search_blocks.CONVERSATIONS))
    named = result(json.dumps({"name": "Zelda Quarrington"}))
    before, after = calls_of([*opening, asked("find_user"), named, said("Found you.")], at=9000)
    recorder.record([before])
    bring_up_to_date(store.database)
    sharing = found(store, "Quarrington")
    assert len(sharing) == 2

    recorder.record([after])
    with store.database.reading() as connection:
        assert list(search_blocks.revisions(connection)) == [0]
    cleaned = store.conversation(sharing[0]).messages[1].text
    assert (found(store, "Quarrington"), found(store, cleaned)) == ([], sharing)
    assert is_due(store.database)
    bring_up_to_date(store.database)
    assert (suspects(store, "Quarrington"), found(store, cleaned)) == (0, sharing)


@pytest.mark.parametrize("phrase", [None, "odd"])
def test_pages_lead_both_ways_and_new_traffic_moves_none(store, phrase):
    store.add(saying(number, "odd" if number % 2 or not phrase else "even") for number in range(30))
    selection = Selection(search=phrase)
    everything = [summary.id for summary in store.summaries(selection)]
    first = page(store, selection, 10)
    store.add([saying(99, "odd")])
    second = page(store, selection, 10, beyond=first.onward)
    assert [summary.id for summary in first.summaries + second.summaries] == everything[:20]
    assert (second.onward is None) == (len(everything) <= 20)
    back = page(store, selection, 10, beyond=second.summaries[0].id, newer=True)
    assert (back.summaries, back.onward) == (first.summaries, "c29")


def test_a_search_that_runs_out_of_time_says_so_and_can_go_on(store):
    store.add(saying(number, "needle" if number == 0 else "hay") for number in range(150))
    pages = [page(store, Selection(search="needle"), 10, patience=0)]
    assert pages[0].cut_short and not pages[0].summaries
    while pages[-1].onward:
        pages.append(page(store, Selection(search="needle"), 10, beyond=pages[-1].onward, patience=0))
    assert [summary.id for each in pages for summary in each.summaries] == ["c0"]
