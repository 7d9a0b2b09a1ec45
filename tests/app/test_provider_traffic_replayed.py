"""Real exchanges with fifteen hosts go through the proxy, `mine` and `replay`, against the strict provider.

The provider plays the recorded replies back, so this tests the path and says nothing of any model.
"""

import json
import re
import runpy
import sys
from collections import Counter, defaultdict
from itertools import takewhile

import pytest

import runback
from tests.support.proxy import running_proxy
from tests.support.raw_http import Upstream, send
from tests.support.strict_provider import SENTENCE, StrictProvider

# The list in docs/reference/replay.md.
NOT_REPLAYED = {"stream", "stream_options", "n", "background", "seed", "user", "metadata"}
NOT_REPLAYED |= {"safety_identifier", "prompt_cache_key", "previous_response_id", "conversation", "container"}
# The cassettes keep no headers, so these stand for what the SDK sent with a beta's tool.
BETAS = "advisor-tool-2026-03-01,mcp-client-2025-11-20,code-execution-2025-05-22"

pytestmark = pytest.mark.timeout(600)


def bears_tools(exchange):
    return exchange["status"] == 200 and bool(exchange["request"].get("tools"))


@pytest.fixture(scope="module")
def sources(data):
    found = defaultdict(list)
    for line in (data / "exchanges.jsonl").read_bytes().splitlines():
        exchange = json.loads(line)
        found[exchange["source"]].append(exchange)
    return [exchanges for exchanges in found.values() if any(map(bears_tools, exchanges))]


def command(monkeypatch, capfd, *arguments):
    """In this process, which saves a second for each of some 300 commands."""
    capfd.readouterr()
    monkeypatch.setattr(sys, "argv", ["runback", *map(str, arguments)])
    with pytest.raises(SystemExit) as ended:
        runpy.run_module("runback", run_name="__main__")
    return ended.value.code or 0, *capfd.readouterr()


def record(sources, folder):
    """The exchanges that make up each conversation, by its id."""

    def answer(request):
        request.answer(exchange["body"].encode(), exchange["status"], exchange["content_type"])

    sent = []
    with Upstream(answer) as upstream, running_proxy(upstream.url, folder) as proxy:
        for number, exchanges in enumerate(sources):
            for exchange in exchanges:
                headers = {"x-runback-task": number, "anthropic-beta": BETAS}
                send(proxy.port, exchange["path"], json.dumps(exchange["request"]).encode(), headers).read()
                sent.append(exchange)
    by_call = {call.id: exchange for call, exchange in zip(proxy.calls(), sent, strict=True)}
    return {
        c.id: [by_call[call.id] for call in c.calls if call.position is not None]
        for c in proxy.conversations()
    }


def only(suite, scenario, folder):
    """The suite with one scenario, since a refused tool refuses a whole run."""
    (folder / "scenarios").mkdir(parents=True)
    for path in suite.iterdir():
        if path.name != "scenarios":
            (folder / path.name).symlink_to(path)
    (folder / "scenarios" / f"{scenario.id}.yaml").symlink_to(suite / "scenarios" / f"{scenario.id}.yaml")
    return folder


def comparable(body):
    """The request less what is not replayed, with one spelling where an API has two for the same thing."""
    body = {
        key: value for key, value in body.items() if key not in NOT_REPLAYED and value not in (None, [], "")
    }
    if body.get("store"):
        del body["store"]
    if isinstance(body.get("input"), str):
        body["input"] = [{"role": "user", "content": body["input"]}]
    body["tools"] = [
        {"type": "function"} | tool if "function" in tool else tool for tool in body.get("tools", ())
    ]
    return json.loads(json.dumps(body, sort_keys=True).replace('"is_error": false, ', ""))


def playing(exchanges):
    """The recorded replies in turn, as far as they are in the first call's API."""
    replies = iter(takewhile(lambda exchange: exchange["path"] == exchanges[0]["path"], exchanges))
    return lambda request: (
        (200, each["content_type"], each["body"]) if (each := next(replies, None)) else SENTENCE
    )


def test_every_source_is_replayed_as_it_was_sent(sources, tmp_path, monkeypatch, capfd):
    conversations = record(sources, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNBACK_DB", "runback.db")
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "a-key")
    assert command(monkeypatch, capfd, "mine", "--out", "suite")[0] == 0

    ends, faults, covered = Counter(), [], set()
    for scenario in runback.load_suite("suite").scenarios:
        exchanges = conversations[scenario.source.conversation]
        first = exchanges[0]
        folder = only(tmp_path / "suite", scenario, tmp_path / scenario.id)
        with StrictProvider(playing(exchanges), host=first["host"]) as provider:
            flags = ("--base-url", provider.url, "--customer", "script", "-k", 1, "--json")
            code, out, errors = command(monkeypatch, capfd, "replay", folder, *flags)
        covered.add(int(scenario.task))
        if named := re.search(r"offers its model (\S+), (which|an MCP server that) the provider", errors):
            assert (code, provider.requests) == (2, [])
            ends[f"refused for {named[1]}"] += 1
            continue
        verdict = json.loads(out)["results"][0]["verdict"] if out else "error"
        ends[verdict] += 1
        if code or verdict == "error" or provider.rejected:
            faults.append((first["source"], first["seq"], errors, provider.rejected))
        elif (sent := comparable(provider.requests[0].body)) != (recorded := comparable(first["request"])):
            keys = [key for key in sent | recorded if sent.get(key) != recorded.get(key)]
            faults.append((first["source"], first["seq"], [(k, sent.get(k), recorded.get(k)) for k in keys]))
        elif provider.requests[0].api == "anthropic":
            assert provider.requests[0].headers["anthropic-beta"] == BETAS

    print(f"{len(sources)} sources: {dict(ends)}")
    assert covered == set(range(len(sources)))
    assert faults == []
    assert ends["pass"] > 250
