import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import func, select

from runback_proxy.errors import RunbackError
from runback_proxy.exchange import Label
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store import splits
from runback_proxy.store.pruning import Scenario, prune
from runback_proxy.store.runs import RunStore, trials
from runback_proxy.store.store import Store
from runback_proxy.store.tables import metadata
from tests.support.exchanges import START, SYSTEM, calls_of, chat, exchange, said, user
from tests.support.proxy import files_holding

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 5000}}


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as store:
        yield store


def talk(who):
    return [
        SYSTEM,
        user("Hi"),
        said("Hello"),
        user([{"type": "text", "text": who}, PICTURE]),
        said(f"Bye {who}"),
    ]


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


def filled_tables(store):
    with store.engine.connect() as connection:
        tables = metadata.sorted_tables
        return {t.name for t in tables if connection.scalar(select(func.count()).select_from(t))}


def add_run(store, run, scenario):
    RunStore(store).add(run, at(0), "{}")
    trial = {
        "run": run,
        "scenario": scenario,
        "number": 0,
        "verdict": "pass",
        "summary": "",
        "transcript": b"",
    }
    with store.database.writing() as write:
        write.connection.execute(trials.insert(), trial)


def test_one_conversation_goes_and_what_it_shared_stays(store, tmp_path):
    Recorder(store).record(
        calls_of(talk("Zelda"), conversation="z") + calls_of(talk("Bo"), 1, conversation="b")
    )
    store.note_scenarios("suite", {"refund-1": "z", "refund-2": "b"})
    add_run(store, "run-1", "refund-1")
    add_run(store, "run-2", "refund-2")
    kept = store.conversation("b")
    with pytest.raises(RunbackError, match="no conversation 'nobody'"):
        prune(store, ["z", "nobody"])
    planned = prune(store, ["z"], dry_run=True)
    assert store.count() == 2
    for pruned in (planned, prune(store, ["z"])):
        assert (pruned.conversations, pruned.calls, pruned.messages, pruned.remains) == (["z"], 2, 2, None)
        assert (pruned.scenarios, pruned.runs) == ([Scenario("suite", "refund-1", "z")], ["run-1"])
    assert list(store.conversations()) == [kept]
    assert files_holding(tmp_path, "Zelda") == []


def test_age_counts_from_the_last_call_and_in_the_end_nothing_is_left(store):
    recorder = Recorder(store)
    trimmed = calls_of(
        talk("Ann"),
        send=lambda history: [{"role": "system", "content": str(len(history))}, *history[1:]],
        tags=("vip",),
    )
    recorder.record(trimmed[1:])
    store.note_scenarios("suite", {"early": store.summaries()[0].id})
    recorder.record([trimmed[0], *calls_of(talk("Bo"), pace=100), Label("never", "success", START)])
    recorder.record([chat([user("Failed")], None, 1), exchange(b"broken", b"too", 2)])
    splits.extend(store, lambda _: {each.id: splits.Place("test", "g") for each in store.summaries()})
    pruned = prune(store, before=at(50))
    assert (len(pruned.conversations), pruned.calls, [each.id for each in pruned.scenarios]) == (
        1,
        4,
        ["early"],
    )
    assert [each.messages[-1].text for each in store.conversations()] == ["Bye Bo"]
    prune(store, before=at(500))
    assert filled_tables(store) == {"state"}


def test_a_running_recorder_goes_on_after_a_prune(store):
    messages = [*talk("Ann"), user("One more thing"), said("Yes?"), user("No, nothing"), said("Fine")]
    calls = [*calls_of(messages, conversation="a")[:1], *calls_of(messages)[1:]]
    recorder = Recorder(store)
    recorder.record(calls[:2])
    prune(store, ["a"])
    recorder.record(calls[2:])
    (conversation,) = store.conversations()
    assert (len(conversation.messages), len(conversation.calls)) == (9, 2)
    assert conversation.messages[3].parts[1].source == PICTURE["image_url"]["url"]


def test_the_command(cli, tmp_path):
    with Store.open(str(tmp_path / ".runback/runback.db"), create=True) as store:
        Recorder(store).record(calls_of(talk("Ann"), conversation="ticket-1"))
        store.note_scenarios("/suite", {"refund-1": "ticket-1"})
    assert "hours, days or weeks" in cli("prune", "--older-than", "6m", code=2).stderr
    assert "Give either" in cli("prune", code=2).stderr
    planned = cli("prune", "ticket", "--dry-run").stdout
    assert "Would delete 1 conversation, 2 calls and 5 messages" in planned
    assert "Scenarios in /suite:\n    refund-1" in planned
    assert json.loads(cli("prune", "--older-than", "30d", "--json").stdout)["conversations"] == ["ticket-1"]
