"""A new model API is one folder under `wire/` and one line."""

import json
import shutil
from pathlib import Path

import httpx
from aiohttp import web

import runback_proxy
from tests.support import toy_api
from tests.support.proxy import files_holding, running_proxy
from tests.support.servers import serving

KEY = "toy-0123456789abcdef"
CALL = {"type": "tool_call", "id": "1", "name": "cancel_order", "arguments": '{"order": "A7"}'}
RESULT = {"type": "tool_result", "call_id": "1", "content": '{"order": "A7", "status": "cancelled"}'}


def saying(role, text):
    return {"role": role, "parts": [{"type": "text", "text": text}]}


def install_toy_api(folder):
    """A copy of the proxy's package, changed as a contributor would change it."""
    package = shutil.copytree(Path(runback_proxy.__file__).parent, folder / "runback_proxy")
    (package / "wire/toy").mkdir()
    shutil.copy(toy_api.__file__, package / "wire/toy/__init__.py")
    types = package / "messages.py"
    types.write_text(types.read_text().replace('Literal["chat", ', 'Literal["toy", "chat", '))
    return {"PYTHONPATH": str(folder)}


def test_an_api_that_is_only_described_is_recorded_mined_and_replayed(cli, tmp_path, tmp_path_factory):
    env, seen = install_toy_api(tmp_path_factory.mktemp("source")), []

    async def model(http):
        body = await http.json()
        seen.append((http.path, http.headers, body))
        is_done = any(turn["role"] == "tool" for turn in body["turns"])
        said = saying("assistant", "It is cancelled.") if is_done else {"role": "assistant", "parts": [CALL]}
        reply = json.dumps({"said": said, "spent": [10, 2]})
        return web.Response(text=f"data: {reply}\n\n" if body.get("stream") else reply)

    with serving(model) as origin:
        with running_proxy(f"{origin}/v1", tmp_path, env=env) as proxy:
            turns = [saying("system", f"You cancel orders. {KEY}"), saying("user", "Please cancel order A7.")]
            body = {"model": "toy-1", "kit": [{"name": "cancel_order"}], "dials": {"heat": 1, "length": 50}}
            url, headers = f"{proxy.base_url}/play/turn", {"toy-pass": KEY, "toy-extras": "bell, whistle"}
            first = httpx.post(url, json=body | {"turns": turns}, headers=headers, trust_env=False)
            turns += [first.json()["said"], {"role": "tool", "parts": [RESULT]}]
            httpx.post(url, json=body | {"turns": turns, "stream": True}, headers=headers, trust_env=False)
        cli("mine", "--out", "suite", "--db", proxy.db, env=env)
        seen.clear()
        flags = ["--base-url", f"{origin}/v1", "--trials", 1, "--param", "temperature=0", "--json"]
        run = cli(
            "replay",
            "suite",
            *flags,
            "--key-env",
            "TOY_KEY",
            "--customer",
            "script",
            env=env | {"TOY_KEY": KEY},
        )

    assert json.loads(run.stdout)["verdicts"]["pass"] == 1
    assert [path for path, _, _ in seen] == 2 * ["/v1/play/turn"]
    _, headers, sent = seen[0]
    assert [headers[f"toy-{name}"] for name in ("pass", "edition", "extras")] == [KEY, "3", "bell,whistle"]
    assert (sent["dials"], sent["colour"], "extras" in sent) == ({"heat": 0, "length": 50}, "red", False)
    assert files_holding(tmp_path, KEY) == []
