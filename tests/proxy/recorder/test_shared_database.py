"""Several recorders and proxies on one database."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_proxy.wire.chat.messages import encode_messages
from tests.support.exchanges import SYSTEM, calls_of, said, user
from tests.support.playback import gist, playback_upstream
from tests.support.proxy import running_proxy, wait_for


def talk(who):
    return [SYSTEM, user("Hi"), said("Hello"), user(f"I am {who}"), said("Welcome"), user("Bye"), said("Bye")]


def test_recorders_that_write_at_once_make_whole_conversations(db):
    calls = [call for who in range(30) for call in calls_of(talk(who), who)]

    def record(share):
        with Store.open(db) as store:
            recorder = Recorder(store)
            for start in range(0, len(share), 5):
                recorder.record(share[start : start + 5])

    with Store.open(db, create=True) as store, ThreadPoolExecutor() as pool:
        list(pool.map(record, [calls[0::3], calls[1::3], calls[2::3], calls[::-4]]))
        assert [(each.calls, each.messages) for each in store.summaries()] == [(3, 7)] * 30


def test_a_recorder_outlives_a_restart_of_postgresql(postgres):
    calls = calls_of(talk("Ann"))
    with Store.open(postgres.new_database(), create=True) as store:
        recorder = Recorder(store)
        recorder.record(calls[:1])
        postgres.stop()
        try:
            with pytest.raises(StoreError) as caught:
                recorder.record(calls[1:])
        finally:
            postgres.start()
        assert postgres.password not in str(caught.value)
        recorder.record(calls[1:])
        assert [each.calls for each in store.summaries()] == [3]


def test_two_proxies_lose_nothing_when_postgresql_restarts(postgres, data, tmp_path):
    dialogues = [trial["traj"] for trial in json.loads((data / "tau/airline-gpt-4o.json").read_text())]
    for messages in dialogues:
        while messages[-1]["role"] != "assistant":
            messages.pop()
    db, statuses, outage = postgres.new_database(), [], threading.Event()
    folders = [tmp_path / "a", tmp_path / "b"]
    for folder in folders:
        folder.mkdir()

    def converse(index):
        messages = dialogues[index]
        replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
        for turn, place in enumerate(replies, index):
            if len(statuses) >= 1000:
                assert outage.wait(60)
            body = {"model": "gpt-4o", "messages": messages[:place], "stream": index % 2 == 0}
            url = f"{proxies[turn % 2].base_url}/chat/completions"
            statuses.append(client.post(url, json=body, headers={"x-playback": str(index)}).status_code)

    with (
        playback_upstream(dialogues) as upstream,
        running_proxy(upstream.url, folders[0], db=db) as first,
        running_proxy(upstream.url, folders[1], db=db) as second,
        httpx.Client(timeout=60, trust_env=False) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        proxies = [first, second]
        done = pool.map(converse, range(len(dialogues)))
        wait_for(lambda: len(statuses) >= 1000 and first.calls())
        postgres.stop()
        try:
            outage.set()
            wait_for(
                lambda: (
                    len(statuses) >= 1600 and all("wait in the spool" in p.log.read_text() for p in proxies)
                )
            )
        finally:
            postgres.start()
        list(done)

    conversations = first.conversations()
    assert Counter(statuses) == {200: 2454}
    assert (len(conversations), len(first.calls())) == (200, 2454)
    assert all(call.error is None and call.position for each in conversations for call in each.calls)
    stored = Counter(tuple(map(gist, encode_messages(each.messages))) for each in conversations)
    assert stored == Counter(tuple(map(gist, messages)) for messages in dialogues)
    assert all(postgres.password not in proxy.log.read_text() for proxy in proxies)
