"""What a real Phoenix makes of Runback's spans, by its API and in a browser.

benchmarks/tracing/phoenix.sh phoenix [--screenshot FILE]
"""

import argparse
import html
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.tracing.backend import DIALOGUE, ORDER, URL, check, converse, read_spans, running_phoenix
from runback.demo.recording import record
from runback.demo.server import stand_in
from tests.support.collector import CONTENT
from tests.support.playback import playback_upstream
from tests.support.proxy import running_proxy

CHAT = ("chat gpt-4o", "LLM")


def check_api(spans):
    roots = [span for span in spans if span["parent_id"] is None]
    trees = [
        [(s["name"], s["span_kind"]) for s in spans if s["parent_id"] == root["context"]["span_id"]]
        for root in roots
    ]
    get, cancel, back = ((f"execute_tool {n}", "TOOL") for n in ("get_order", "cancel_order", "start_return"))
    check("a tree for each turn", trees, [[CHAT, get, CHAT, cancel, CHAT], [CHAT, back, CHAT]])
    turns = [(r["span_kind"], r["attributes"]["input.value"], r["attributes"]["output.value"]) for r in roots]
    said = [message["content"] for message in DIALOGUE]
    check("each turn's words", turns, [("AGENT", said[1], said[6]), ("AGENT", said[7], said[10])])
    call = [span["attributes"] for span in spans if span["span_kind"] == "LLM"][1]
    shown = [call.get(f"llm.input_messages.{place}.message.content") for place in range(4)]
    check("a call's messages", shown, said[:4])
    name = call["llm.output_messages.0.message.tool_calls.0.tool_call.function.name"]
    check("the tool that it asked for", name, "cancel_order")
    check("its tokens", [call[f"llm.token_count.{kind}"] for kind in ("prompt", "completion")], [120, 30])
    tools = [span for span in spans if span["span_kind"] == "TOOL"]
    values = [json.loads(tools[0]["attributes"][f"{side}.value"]) for side in ("input", "output")]
    check("a tool's arguments and result", values, [{"order": "A-1042"}, ORDER])
    check("the failed tool", [span["status_code"] == "ERROR" for span in tools], [False, True, False])


def check_page(claim, path, words, screenshot=None):
    with tempfile.TemporaryDirectory() as profile:
        flags = ["--headless", "--no-sandbox", f"--user-data-dir={profile}", "--window-size=1400,760"]
        flags += ["--virtual-time-budget=30000", "--hide-scrollbars", "--dump-dom"]
        flags += [f"--screenshot={screenshot}"] if screenshot else []
        page = subprocess.run(["chromium", *flags, URL + path], capture_output=True, text=True, timeout=300)
    text = html.unescape(re.sub(r"<[^>]*>", "", page.stdout))
    check(f"the browser shows {claim}", [word for word in words if word not in text], [])


def check_browser(spans, screenshot):
    call = [span for span in spans if span["span_kind"] == "LLM"][2]
    tool = next(span for span in spans if span["span_kind"] == "TOOL")
    tree = ["invoke_agent support", "chat gpt-4o", "execute_tool get_order", "execute_tool cancel_order"]
    check_page(
        "the tree, and a tool's arguments and result",
        f"/redirects/spans/{tool['context']['span_id']}",
        [*tree, "A-1042", "Trail shoes"],
        screenshot,
    )
    words = [*(DIALOGUE[place]["content"] for place in (0, 1, 6)), "150"]
    check_page("a call's messages and tokens", f"/redirects/spans/{call['context']['span_id']}", words)
    words = [DIALOGUE[place]["content"] for place in (1, 6, 7, 10)]
    check_page("the conversation", "/redirects/sessions/T-17", words)


def check_trial(folder):
    """The model is the demo's stand-in, which follows a script."""

    def runback(*arguments):
        command = [sys.executable, "-m", "runback", *arguments, "--db", "runback.db"]
        return subprocess.run(
            command, cwd=folder, env=os.environ | CONTENT, check=True, capture_output=True
        ).stdout

    with stand_in() as base_url:
        record(folder, base_url, "stand-in-flawless", 1)
        runback("mine", "--out", "suite")
        runback("replay", "suite", "--trials", "1", "--customer", "script", "--base-url", base_url)
    sent = json.loads(runback("traces", "last", "--otlp", URL, "--json"))["sent"]
    [root] = [span for span in read_spans("run-", sent) if span["parent_id"] is None]
    verdicts = [event["attributes"]["gen_ai.evaluation.score.label"] for event in root["events"]]
    check("a trial and its verdict", (root["attributes"]["runback.verdict"], verdicts), ("pass", ["pass"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", type=Path)
    screenshot = parser.parse_args().screenshot
    settings = YAML(typ="safe").load(Path("docker-compose.yml"))["services"]["phoenix"]["environment"]
    with tempfile.TemporaryDirectory() as folder, running_phoenix(folder, settings):
        check_all(Path(folder), screenshot)


def check_all(folder, screenshot):
    (folder / "live").mkdir()
    with playback_upstream([DIALOGUE]) as upstream:
        with running_proxy(upstream.url, folder / "live", "--otlp", URL, env=CONTENT) as proxy:
            converse(f"{proxy.url}/agent/support/conversation/T-17/v1")
        check("no warning in the proxy's log", re.findall(".*WARNING.*", proxy.log.read_text()), [])
        with running_proxy(upstream.url, folder, "--otlp", "http://127.0.0.1:4317") as proxy:
            converse(f"{proxy.url}/conversation/by-grpc/v1")
    spans = read_spans("T-17", 10)
    check_api(spans)
    check("the same spans over gRPC", len(read_spans("by-grpc", 10)), len(spans))
    check_browser(spans, screenshot and screenshot.resolve())
    (folder / "replay").mkdir()
    check_trial(folder / "replay")


if __name__ == "__main__":
    main()
