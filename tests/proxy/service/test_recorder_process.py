"""A record that the recorder cannot take does not hold up the others."""

import json
import threading

import pytest

from runback_proxy.exchange import Exchange
from runback_proxy.recorder import process
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import list_segments
from runback_proxy.spool.writer import SpoolWriter
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from tests.support.playback import completion, question

TEXTS = ["first", "second", "poison", "last"]


class Death(BaseException):
    """Stands for a crash of the interpreter, after which only what is on disk remains."""


@pytest.fixture
def spool(tmp_path):
    writer = SpoolWriter(tmp_path / "spool", 1 << 20)
    for number, text in enumerate(TEXTS):
        writer.append(
            Exchange(
                id=f"call-{number}",
                started=1.7e9 + number,
                duration=0.1,
                upstream="http://127.0.0.1/v1",
                path="/v1/chat/completions",
                request_body=json.dumps(question(text)).encode(),
                status=200,
                response_body=json.dumps(completion({"content": text})).encode(),
            )
        )
    writer.seal()
    return tmp_path / "spool"


def drain(spool):
    counters, stop = Counters.create(1), threading.Event()
    stop.set()
    process.RecorderProcess(str(spool.parent / "runback.db"), spool, lambda: None, counters).run(stop)
    return counters


def stored(spool):
    with Store.open(str(spool.parent / "runback.db")) as store:
        return [call.message and call.message.text for call in store.calls(Selection())]


def fail_on(monkeypatch, text, fail):
    record = Recorder.record

    def failing(self, batch):
        if any(text in exchange.request_body for exchange in batch):
            fail()
        record(self, batch)

    monkeypatch.setattr(Recorder, "record", failing)


def test_a_record_that_raises_is_stored_without_its_content(spool, monkeypatch):
    fail_on(monkeypatch, b"poison", lambda: 1 / 0)
    assert drain(spool).total("unrecordable") == 1
    assert stored(spool) == ["first", "second", None, "last"]


def test_a_record_that_kills_the_recorder_does_so_only_a_few_times(spool, monkeypatch):
    left_on_disk = []

    def die():
        left_on_disk.append((spool / "strikes").read_bytes())
        raise Death

    fail_on(monkeypatch, b"poison", die)
    for _ in range(4):
        with pytest.raises(Death):
            drain(spool)
        (spool / "strikes").write_bytes(left_on_disk[-1])
    drain(spool)
    assert (stored(spool), list(spool.iterdir())) == (["first", "second", None, "last"], [])


def test_a_fault_that_hits_every_record_leaves_the_spool_as_it_is(spool, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(process, "_GRACE_SECONDS", 0)
        fail_on(patch, b"", lambda: 1 / 0)
        drain(spool)
    drain(spool)
    assert stored(spool) == TEXTS


def test_a_torn_record_is_counted_and_the_rest_is_stored(spool, caplog):
    (segment,) = list_segments(spool)
    segment.path.write_bytes(segment.path.read_bytes()[:-10])
    assert (drain(spool).total("damaged"), stored(spool)) == (1, TEXTS[:-1])
    assert "torn" in caplog.text
