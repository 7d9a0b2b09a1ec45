import json
import re
import shutil
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from runback.web import guard, sessions
from runback.web.site import load_settings
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from tests.support.web import running_app

LABEL = "/review/label?id=talk-0"


def test_only_loopback_names_are_answered(app):
    del app.headers["origin"]
    for host, status in [
        ("localhost:1", 200),
        ("[::1]:8788", 200),
        ("rebound.example", 403),
        ("localhost.example", 403),
        ("example@localhost", 403),
        ("[", 403),
    ]:
        response = app.get("/conversations", headers={"host": host})
        assert (response.status_code, "talk-0" in response.text) == (status, status == 200), host


def test_only_the_apps_own_pages_may_post(app, store):
    del app.headers["origin"]
    for origin in (None, "null", "http://other.example", "http://127.0.0.1:1", f"{app.url}.example"):
        headers = {"origin": origin} if origin else {}
        assert app.post(LABEL, data={"outcome": "success"}, headers=headers).status_code == 403
    assert app.get(f"{LABEL}&outcome=success").status_code == 405
    assert app.get("/conversations", headers={"origin": "http://other.example"}).status_code == 403
    assert store.summary("talk-0").outcome == "unknown"


def test_every_answer_carries_the_policy(app):
    for path in ("/conversations/talk-0", "/static/app.js", "/nowhere", "/docs"):
        policy = app.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_a_token_closes_everything_but_the_way_in(store, suite, monkeypatch):
    with running_app(store.name, suite, token="sésame") as app:
        assert app.get("/healthz").text == "ok"
        assert app.get("/conversations/talk-0").url.path == "/sign-in"
        assert app.get("/static/%2e%2e/guard.py").status_code == 404
        assert app.post(LABEL, data={"outcome": "success"}).status_code == 401
        assert app.post("/sign-in", data={"token": "wrong"}).status_code == 401
        assert app.get("/runs", headers={"cookie": f"{guard.COOKIE}=99999999999.0"}).url.path == "/sign-in"
        assert app.get("/runs", headers={"authorization": "Bearer sésame".encode()}).url.path == "/runs"

        entered = app.post("/sign-in?then=//other.example", data={"token": "sésame"}, follow_redirects=False)
        assert entered.headers["location"] == "/"
        assert "HttpOnly" in entered.headers["set-cookie"]
        assert "talk-0" in app.get("/conversations").text
        assert app.post("/sign-out").url.path == app.get("/runs").url.path == "/sign-in"

        assert app.post("/sign-in?then=/runs", data={"token": "sésame"}).url.path == "/runs"
        monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
        assert app.get("/runs").url.path == "/sign-in"


def test_signing_out_ends_a_copied_cookie_through_a_restart_and_a_restored_store(tmp_path, suite):
    db, backup = tmp_path / "later" / "runback.db", tmp_path / "backup.db"

    def is_in(app, cookie):
        return app.get("/scenarios", headers={"cookie": f"{guard.COOKIE}={cookie}"}).url.path != "/sign-in"

    with running_app(db, suite, token="one") as app:
        kept, ended = (
            app.post("/sign-in", data={"token": "one"}, follow_redirects=False).cookies[guard.COOKIE]
            for _ in range(2)
        )
        Store.open(db, create=True).close()
        shutil.copy(db, backup)
        assert is_in(app, ended)
        app.post("/sign-out")
        assert (is_in(app, kept), is_in(app, ended)) == (True, False)
    backup.replace(db)
    with running_app(db, suite, token="one") as app:
        assert (is_in(app, kept), is_in(app, ended)) == (True, False)
    with running_app(db, suite, token="two") as app:
        assert not is_in(app, kept)


def test_settings_that_are_unsafe_or_wrong_are_refused_before_listening(tmp_path, suite, monkeypatch):
    def load(host="127.0.0.1", trace_url=None, folder=suite):
        return load_settings(str(tmp_path / "a.db"), folder, host, trace_url, None, False)

    for host in ("0.0.0.0", "::", "", "runback.example"):
        with pytest.raises(RunbackError, match="Set RUNBACK_TOKEN"):
            load(host)
    for url in ("javascript:{trace}", "http://localhost:6006"):
        with pytest.raises(RunbackError, match="--trace-url"):
            load(trace_url=url)
    (tmp_path / "file").touch()
    with pytest.raises(RunbackError, match="is a file"):
        load(folder=tmp_path / "file")
    monkeypatch.setenv("RUNBACK_TOKEN", "secret")
    assert load("0.0.0.0").access.token == "secret"


@pytest.mark.parametrize("folder", ["scenarios", "agents", "prompts", "recordings", "learned"])
def test_a_linked_folder_gets_no_writes(app, suite, tmp_path, folder):
    outside = tmp_path / "outside"
    outside.mkdir()
    suite.mkdir()
    (suite / folder).symlink_to(outside)
    assert "leads out of the suite" in app.post("/scenarios?id=talk-0").text
    assert not any(outside.iterdir())


def test_names_and_linked_files_do_not_lead_out_of_the_suite(app, suite, tmp_path):
    app.post("/scenarios?id=talk-0")
    text = next((suite / "scenarios").iterdir()).read_text()
    outside = tmp_path / "outside.yaml"
    outside.write_text(text)
    (suite / "scenarios" / "linked.yaml").symlink_to(outside)
    for name in ("linked", "..%2f..%2foutside", str(tmp_path / "outside")):
        assert app.get(f"/scenarios/{name}").status_code == 404
        assert app.post(f"/scenarios/{name}", data={"file": f"{text}# more\n"}).status_code == 409
    assert outside.read_text() == text

    ledger = json.loads((suite / "mined.json").read_text())
    ledger["agents"] = dict.fromkeys(ledger["agents"], "../../escaped")
    (suite / "mined.json").write_text(json.dumps(ledger))
    assert "is not a plain file name" in app.post("/scenarios?id=talk-1").text
    assert not list(tmp_path.glob("escaped*"))


def test_the_command_serves_with_no_store_and_stops_cleanly(tmp_path):
    command = [sys.executable, "-m", "runback", "ui", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            assert "runback serve" in httpx.get(url, timeout=60, trust_env=False).text
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert not any(tmp_path.iterdir())


def test_a_port_that_is_taken(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli("ui", "--port", taken.getsockname()[1], code=2).stderr
