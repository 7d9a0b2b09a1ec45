"""A real Phoenix, and a short conversation to show in it. The upstream plays it back, and is no model."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import httpx
import openai

from tests.support.exchanges import asked, result, said, user
from tests.support.proxy import wait_for

URL = "http://127.0.0.1:6006"
ORDER = {"order": "A-1042", "status": "shipped", "items": ["Trail shoes, size 42"], "total": 89.0}
DIALOGUE = [
    {"role": "system", "content": "You help the customers of a shoe shop."},
    user("Please cancel order A-1042."),
    asked("get_order", "call_1", order="A-1042"),
    result(json.dumps(ORDER), "call_1"),
    asked("cancel_order", "call_2", order="A-1042"),
    result("Error: a shipped order cannot be cancelled", "call_2"),
    said("It has already shipped. Shall I start a return?"),
    user("Yes, please."),
    asked("start_return", "call_3", order="A-1042"),
    result('{"return": "R-77"}', "call_3"),
    said("Done: your return is R-77."),
]
_TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("get_order", "cancel_order", "start_return")
]


@contextlib.contextmanager
def running_phoenix(folder, settings):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through phoenix.sh"
    program = Path(os.environ["PHOENIX_VENV"], "bin", "phoenix")
    environment = os.environ | settings | {"PHOENIX_WORKING_DIR": str(folder)}
    log = Path(folder, "phoenix.log")

    def ready():
        assert process.poll() is None, log.read_text()
        time.sleep(0.5)
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{URL}/healthz").is_success

    with (
        log.open("w") as output,
        subprocess.Popen([program, "serve"], env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(ready, timeout=300)
            yield
        finally:
            process.terminate()


def converse(base_url, **headers):
    with openai.OpenAI(base_url=base_url, api_key="none", default_headers=headers) as client:
        for place, message in enumerate(DIALOGUE):
            if message["role"] == "assistant":
                client.chat.completions.create(model="gpt-4o", messages=DIALOGUE[:place], tools=_TOOLS)
                time.sleep(0.2)  # The agent's tool at work.


def read_spans(session, count):
    """Waits until Phoenix has taken in that many spans of a conversation, and gives them oldest first."""

    def arrived():
        time.sleep(0.5)
        response = httpx.get(f"{URL}/v1/projects/default/spans", params={"limit": 1000}, timeout=60)
        spans = [
            s for s in response.json()["data"] if s["attributes"].get("session.id", "").startswith(session)
        ]
        return len(spans) >= count and sorted(spans, key=lambda span: span["start_time"])

    return wait_for(arrived)


def check(claim, found, expected):
    assert found == expected, f"{claim}: expected {expected!r}, found {found!r}"
    print(f"ok  {claim}", flush=True)
