"""Keys are guarded and never kept, and under redaction neither is an email address."""

import base64
import gzip
import json
import socket
import sqlite3
import stat

from tests.support.playback import echo, question
from tests.support.proxy import files_holding, running_proxy, wait_for
from tests.support.raw_http import Upstream, send

# Every credential below contains this.
PLANTED = "pl4nted"
TOKEN = f"token-{PLANTED}-0123456789"
HELD = f"held-{PLANTED}-0123456789"
CLIENT = {"authorization": f"Bearer client-{PLANTED}-0123456789"}
LOGIN = base64.b64encode(f"user:login-{PLANTED}".encode()).decode()
EMAIL = "dana.planted@mail.example"
CHAT = "/v1/chat/completions"


def tell_all(request):
    """The most careless of upstreams."""
    told = json.dumps({"error": {"message": f"{request.target} {request.headers} {request.body}"}}).encode()
    match json.loads(request.body).get("user"):
        case "plain":
            request.answer(told, 401)
        case "gzip":
            request.answer(gzip.compress(told), 401, headers=[("content-encoding", "gzip")])
        case "stream":
            request.stream([b'data: {"error": {"message": "%s"}}\n\n' % CLIENT["authorization"].encode()])
        case _:
            echo(request)


def test_planted_keys_and_email_are_in_no_file_log_or_export(tmp_path):
    with Upstream(tell_all) as upstream, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (tmp_path / "runback.toml").write_text(
            f"[upstreams.held]\nurl = '{upstream.url}'\nkey_env = 'HELD'\n"
            f"[upstreams.down]\nurl = 'http://127.0.0.1:{closed.getsockname()[1]}/v1'\n"
        )
        url = upstream.url.replace("//", f"//user:login-{PLANTED}@") + f"?api_key=url-{PLANTED}"
        environment = {"HELD": HELD, "RUNBACK_TOKEN": TOKEN}
        with running_proxy(url, tmp_path, "--redact", env=environment) as proxy:
            headers = CLIENT | {"x-runback-token": TOKEN, "cookie": f"a=1; session=cookie-{PLANTED}"}
            headers["x-gateway-secret"] = f"custom-{PLANTED}"
            wait_for(lambda: json.load(send(proxy.port, "/runback/status", b"", headers, "GET"))["recording"])
            # With the store locked, the spool can be looked at before it drains.
            lock = sqlite3.connect(proxy.db)
            lock.execute("BEGIN IMMEDIATE")
            statuses = []
            for base, user in [("", "plain"), ("/held", "gzip"), ("/held", "ok"), ("/down", "ok")]:
                body = question(f"I am {EMAIL}, and the key is {HELD * (base == '/held')}", user=user)
                response = send(proxy.port, f"{base}{CHAT}?key=query%2F{PLANTED}", body, headers)
                statuses.append((response.status, bool(response.read())))
            assert statuses == [(401, True), (401, True), (200, True), (502, True)]
            assert files_holding(proxy.spool, EMAIL)
            assert files_holding(proxy.spool, PLANTED) == files_holding(proxy.spool, LOGIN) == []
            made = [proxy.spool, *proxy.spool.iterdir(), *tmp_path.glob("runback.db*")]
            assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in made} == {0}
            lock.close()
            wait_for(lambda: not list(proxy.spool.iterdir()))
            assert files_holding(tmp_path, EMAIL) == []
    calls = proxy.export("--calls")
    assert [call["status"] for call in calls] == [401, 401, 200, 502]
    assert "I am " in calls[2]["message"]["content"]
    (tmp_path / "export").write_text(json.dumps([calls, proxy.export()]))
    assert [files_holding(tmp_path, secret) for secret in (PLANTED, LOGIN, EMAIL)] == [[], [], []]


def test_a_held_key_needs_the_token_and_replaces_it(tmp_path):
    seen = []
    with Upstream(lambda request: (seen.append(request), tell_all(request))) as upstream:
        (tmp_path / "runback.toml").write_text(
            f"[serve]\nmax_body_mb = 0.001\n[upstreams.own]\nurl = '{upstream.url}'\n"
            f"[upstreams.held]\nurl = '{upstream.url}'\nkey_env = 'HELD'\nkey_header = 'X-Api-Key'\n"
        )
        with running_proxy(None, tmp_path, env={"HELD": HELD, "RUNBACK_TOKEN": TOKEN}) as proxy:
            token = {"authorization": f"Bearer {TOKEN}"}

            def status(path, headers, body=b""):
                return send(proxy.port, path, body, headers, "POST" if body else "GET").status

            assert status(f"/held{CHAT}", CLIENT, question("hi")) == 401
            assert status("/held/v1/%2e%2e/admin", token) == 400
            assert status(CHAT, token, question("hi")) == 404
            chunked = [b"800\r\n%s\r\n0\r\n\r\n" % bytes(0x800)]
            assert status(f"/own{CHAT}", {"transfer-encoding": "chunked"}, chunked) == 413
            assert [status("/runback/status", headers) for headers in (CLIENT, token)] == [401, 200]
            assert (status("/healthz", {}), seen) == (200, [])

            send(proxy.port, f"/held{CHAT}", question("hi"), token).read()
            send(proxy.port, f"/own{CHAT}", question("hi", user="stream"), CLIENT).read()
    assert [(r.header("x-api-key"), r.header("authorization")) for r in seen] == [
        (HELD, None),
        (None, CLIENT["authorization"]),
    ]
    assert "[credential]" in proxy.calls()[1].error
    assert files_holding(tmp_path, PLANTED) == []
