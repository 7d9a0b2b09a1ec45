"""Whatever fails, calls are forwarded, and each completed one is stored once or counted as dropped."""

import json
import resource
import socket
import sqlite3
import threading

import psutil
import pytest

from tests.support.kill_rounds import kill_rounds
from tests.support.playback import completion_events, echo, question
from tests.support.proxy import running_proxy, wait_for
from tests.support.raw_http import Upstream, send


@pytest.fixture
def upstream():
    with Upstream(echo) as server:
        yield server


def ask(proxy, text):
    assert json.load(send(proxy.port, body=question(text)))["choices"][0]["message"]["content"] == text


def replies(proxy):
    return sorted(call.message.text for call in proxy.calls())


def test_kill_9_under_load_loses_and_repeats_nothing(tmp_path):
    received, stored = kill_rounds(tmp_path, rounds=2)
    assert {stored[text] for text in received} == {1}


def test_dead_children_are_restarted_and_a_dead_supervisor_leaves_no_orphans(upstream, tmp_path):
    with running_proxy(upstream.url, tmp_path) as proxy:
        ask(proxy, "before")
        killed = proxy.children("worker") + proxy.children("recorder")
        for child in killed:
            child.kill()
        psutil.wait_procs(killed, timeout=30)
        ask(proxy, "meanwhile")
        proxy.wait_until_drained()
        assert (proxy.status()["restarts"], replies(proxy)) == (2, ["before", "meanwhile"])

        orphans = proxy.children("worker") + proxy.children("recorder")
        proxy.process.kill()
        proxy.process.wait()
        wait_for(lambda: not any(map(alive, orphans)))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_store_that_is_locked_at_the_start_and_deleted_later(upstream, tmp_path):
    lock = sqlite3.connect(tmp_path / "runback.db")
    lock.execute("BEGIN EXCLUSIVE")
    with running_proxy(upstream.url, tmp_path) as proxy:
        ask(proxy, "while locked")
        status = proxy.status()
        assert (status["recording"], status["calls"], status["backlog"]["segments"]) == (False, 1, 1)
        assert send(proxy.port, "/readyz", method="GET").status == 200
        lock.close()
        proxy.wait_until_drained()
        assert replies(proxy) == ["while locked"]

        for path in tmp_path.glob("runback.db*"):
            if path.is_file():
                path.unlink()
        ask(proxy, "after deletion")
    assert replies(proxy) == ["after deletion"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limits another process's file size")
def test_at_the_cap_or_on_a_full_disk_traffic_flows_and_drops_are_counted(upstream, tmp_path):
    (tmp_path / "runback.toml").write_text("[serve]\nspool_cap_mb = 0.05")
    with running_proxy(upstream.url, tmp_path) as proxy:
        (recorder,), (worker,) = proxy.children("recorder"), proxy.children("worker")
        recorder.suspend()
        for number in range(10):
            ask(proxy, f"{number}" * 5000)
        status = proxy.status()
        assert (status["calls"], status["dropped"]) == (10, 6)
        assert status["backlog"]["bytes"] <= 50_000
        assert "The spool is at its cap" in proxy.log.read_text()
        recorder.resume()
        proxy.wait_until_drained()

        limits = worker.rlimit(resource.RLIMIT_FSIZE)
        worker.rlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        ask(proxy, "no room")
        assert send(proxy.port, "/runback/conversations/c/outcome", {"outcome": "success"}).status == 503
        worker.rlimit(resource.RLIMIT_FSIZE, limits)
        ask(proxy, "room again")
        assert (proxy.status()["dropped"], proxy.status()["damaged"]) == (7, 0)
    assert [text[:4] for text in replies(proxy)] == ["0000", "1111", "2222", "3333", "room"]


def test_a_rolling_restart_lets_an_open_stream_finish(upstream, tmp_path):
    events, go_on = completion_events({"content": "streamed"}), threading.Event()

    def slowly(request):
        request.start()
        request.chunk(events[0])
        go_on.wait(60)
        for event in [*events[1:], b""]:
            request.chunk(event)

    (tmp_path / "runback.toml").write_text("[serve]\nreuse_port = true\nshutdown_delay = 1")
    with running_proxy(upstream.url, tmp_path) as old:
        wait_for(lambda: old.status()["recording"])
        upstream.handler = slowly
        stream = send(old.port, body=question("long", stream=True))
        upstream.handler = echo
        with (
            socket.create_connection(("127.0.0.1", old.port)) as probe,
            running_proxy(upstream.url, tmp_path, "--port", old.port) as new,
        ):
            ask(new, "both up")
            old.process.terminate()
            wait_for(lambda: not_ready(probe))
            wait_for(lambda: not listening(old))
            ask(new, "old one stopping")
            go_on.set()
            assert stream.read() == b"".join(events)
            assert old.process.wait(60) == 0
            ask(new, "old one gone")
    assert replies(new) == ["both up", "old one gone", "old one stopping", "streamed"]
    assert list(new.spool.iterdir()) == []


def not_ready(connection):
    connection.sendall(b"HEAD /readyz HTTP/1.1\r\nhost: proxy\r\n\r\n")
    return connection.recv(4096).startswith(b"HTTP/1.1 503")


def listening(proxy):
    return any(c.status == psutil.CONN_LISTEN for c in proxy.children("worker")[0].net_connections())
