"""`recording` says whether calls reach the store, whichever proxy's recorder takes them there."""

import os
import threading
import time
from contextlib import contextmanager

from runback_proxy.recorder import process
from runback_proxy.spool import segments
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import Progress, list_segments, try_lock
from runback_proxy.spool.writer import SpoolWriter
from tests.support.exchanges import chat, said, user
from tests.support.proxy import running_proxy, wait_for


def spool_a_call(spool):
    writer = SpoolWriter(spool, 1 << 20)
    writer.append(chat([user("Hi")], said("Hello"), 0))
    writer.seal()


def test_two_proxies_on_one_spool_both_tell_whether_it_is_being_emptied(tmp_path):
    with running_proxy(None, tmp_path) as first:
        wait_for(lambda: first.status()["recording"])
        with running_proxy(None, tmp_path) as second:
            wait_for(lambda: second.status()["recording"])
            assert "Another proxy records from" in second.log.read_text()
            (recorder,) = first.children("recorder")
            recorder.suspend()
            try:
                spool_a_call(first.spool)
                wait_for(lambda: not first.status()["recording"] and not second.status()["recording"])
            finally:
                recorder.resume()
            wait_for(lambda: first.status()["recording"] and second.status()["recording"])
            assert "Recording has stalled" in second.log.read_text()
            assert len(first.calls()) == 1


def test_a_spool_that_is_idle_or_slowly_emptied_has_not_stalled(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_STALL_SECONDS", 0.0)
    progress = Progress(tmp_path)
    assert not progress.is_stalled() and not progress.has_moved()
    spool_a_call(tmp_path)
    progress.has_moved()
    spool_a_call(tmp_path)
    assert progress.is_stalled()
    list_segments(tmp_path)[0].path.unlink()
    assert not progress.is_stalled()


@contextmanager
def holding(spool):
    descriptor = os.open(spool, os.O_RDONLY)
    try:
        wait_for(lambda: try_lock(descriptor))
        yield
    finally:
        os.close(descriptor)


def test_a_recorder_that_has_failed_trusts_another_only_once_that_stores_something(tmp_path, caplog):
    spool, counters, stop = tmp_path / "spool", Counters.create(1), threading.Event()
    spool_a_call(spool)
    # A folder is no store.
    recorder = process.RecorderProcess(str(tmp_path), spool, lambda: None, counters)
    thread = threading.Thread(target=recorder.run, args=(stop,))
    thread.start()
    try:
        wait_for(lambda: "wait in the spool" in caplog.text)
        with holding(spool):
            time.sleep(1.5)
            assert not counters.is_recording

            def stored_by_the_other():
                for segment in list_segments(spool):
                    segment.path.unlink()
                spool_a_call(spool)
                return counters.is_recording

            wait_for(stored_by_the_other)
    finally:
        for segment in list_segments(spool):
            segment.path.unlink()
        stop.set()
        thread.join()
