"""Real conversations, interleaved through the proxy by the OpenAI SDK, come out as they went in."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai

from tests.support.playback import gist, playback_upstream
from tests.support.proxy import running_proxy


def test_interleaved_conversations_are_told_apart_without_a_header(data, tmp_path):
    sources = [trial["traj"] for trial in json.loads((data / "tau/airline-gpt-4o.json").read_text())]
    replies = [[at for at, m in enumerate(source) if m["role"] == "assistant"] for source in sources]
    histories = [[] for _ in sources]

    def call(index, turn):
        """The history holds the SDK's own form of each reply, as an agent's would."""
        history = histories[index]
        history += sources[index][len(history) : replies[index][turn]]
        request = {"model": "gpt-4o", "messages": history, "extra_headers": {"x-playback": str(index)}}
        if index % 2:
            with client.chat.completions.stream(**request) as stream:
                reply = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
        history.append(reply.choices[0].message.model_dump())

    with (
        playback_upstream(sources) as upstream,
        running_proxy(upstream.url, tmp_path, "--workers", 2) as proxy,
        openai.OpenAI(base_url=proxy.base_url, api_key="none", max_retries=0) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        for turn in range(max(map(len, replies))):
            unfinished = [index for index in range(len(sources)) if turn < len(replies[index])]
            random.Random(turn).shuffle(unfinished)
            list(pool.map(call, unfinished, [turn] * len(unfinished)))

    def content(messages):
        return tuple(
            (*gist(m), m.get("tool_call_id"), *(c["id"] for c in m.get("tool_calls") or ())) for m in messages
        )

    calls, exported = proxy.export("--calls"), proxy.export()
    assert (len(calls), len(exported)) == (2454, 200)
    assert {call["error"] for call in calls} == {None}
    assert Counter(content(line["messages"]) for line in exported) == Counter(
        content(source[: at[-1] + 1]) for source, at in zip(sources, replies, strict=True)
    )
    assert sum(path.stat().st_size for path in tmp_path.glob("runback.db*")) < 10_000_000
