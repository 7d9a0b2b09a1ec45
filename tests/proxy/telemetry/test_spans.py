"""What a collector gets for recorded traffic."""

import json

import pytest

from runback_proxy.messages import ToolResult
from runback_proxy.telemetry.turns import turns_of
from runback_proxy.traffic import has_failed
from tests.support.exchanges import START, SYSTEM, asked, calls_of, chat, exchange, result, said, user

DIALOGUE = [
    SYSTEM,
    user("Where is order A1?"),
    asked("get_order", id="A1"),
    result('{"status": "packed"}'),
    said("It is packed."),
    user("Cancel it."),
    asked("cancel_order", id="A1"),
    result("Error: too late"),
    asked("hand_off", "call_2"),
]
TOOLS = [{"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}]
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def trees(collector):
    """For each turn, the names of the spans under it."""
    spans = sorted(collector.spans, key=lambda span: span.start)
    return [
        [span.name for span in spans if (span.trace, span.parent) == (root.trace, root.id)]
        for root in spans
        if root.name.startswith("invoke_agent")
    ]


def test_each_turn_is_a_trace_with_its_calls_and_tools(send, store):
    got = send(
        calls_of(DIALOGUE, agent="support", settings={"temperature": 0, "max_tokens": 50, "stop": "x"})
    )
    assert trees(got) == [
        ["chat gpt-4o", "execute_tool get_order", "chat gpt-4o"],
        ["chat gpt-4o", "execute_tool cancel_order", "chat gpt-4o", "execute_tool hand_off"],
    ]
    [conversation] = store.conversations()
    roots = got.of("invoke_agent")
    assert [root.trace for root in roots] == [turn.trace_id for turn in turns_of(conversation)]
    assert [(r.name, r.parent, r["runback.turn"], r["runback.turn.unfinished"]) for r in roots] == [
        ("invoke_agent support", "", 1, None),
        ("invoke_agent support", "", 2, True),
    ]
    marks = {
        (s["gen_ai.conversation.id"], s["session.id"], s["runback.conversation.inferred"]) for s in got.spans
    }
    assert marks == {(conversation.id, conversation.id, True)}
    assert (
        got.of("chat")[0].attributes.items()
        >= {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.0,
            "gen_ai.request.max_tokens": 50,
            "gen_ai.usage.input_tokens": 120,
            "gen_ai.usage.output_tokens": 30,
            "gen_ai.response.finish_reasons": ["tool_calls"],
            "server.address": "api.openai.com",
        }.items()
    )
    assert got.spans[0].resource["service.name"] == "runback"


def test_a_tool_runs_from_the_reply_to_the_request_with_its_result(send):
    tools = send(calls_of(DIALOGUE)).of("execute_tool")
    seen = [
        (
            t.start - START,
            t.end - START,
            t.error,
            t["runback.tool.inferred"],
            t["runback.tool.result_missing"],
        )
        for t in tools
    ]
    assert seen == [
        (0.5, 5, None, True, None),
        (10.5, 15, "tool_error", True, None),
        (15.5, 15.5, None, True, True),
    ]


def test_nothing_that_was_said_is_sent_unless_asked_for(send):
    failed = exchange(
        {"model": "m", "messages": [user("A1")]}, {"error": {"message": "Bad A1"}}, 99, status=400
    )
    got = send([*calls_of(DIALOGUE, settings={"tools": TOOLS}), failed])
    assert len(got.spans) == 10
    assert not [word for word in ("A1", "policy", "packed", "too late") if word in repr(got.spans)]


def test_content_follows_the_conventions(send):
    got = send(calls_of(DIALOGUE, settings={"tools": TOOLS}), content=True)
    call, tool, root = got.of("chat")[1], got.of("execute_tool")[1], got.of("invoke_agent")[0]
    assert json.loads(call["gen_ai.input.messages"]) == [
        {"role": "system", "parts": [{"type": "text", "content": "Follow the policy."}]},
        {"role": "user", "parts": [{"type": "text", "content": "Where is order A1?"}]},
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "call_1", "name": "get_order", "arguments": {"id": "A1"}}],
        },
        {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": "call_1", "response": '{"status": "packed"}'}],
        },
    ]
    assert json.loads(call["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": "It is packed."}],
            "finish_reason": "stop",
        }
    ]
    assert json.loads(call["gen_ai.tool.definitions"])[0]["name"] == "get_order"
    assert (tool["gen_ai.tool.call.arguments"], tool["gen_ai.tool.call.result"], tool.error) == (
        '{"id": "A1"}',
        "Error: too late",
        "Error: too late",
    )
    assert (root["input.value"], root["output.value"]) == ("Where is order A1?", "It is packed.")


def test_a_failed_attempt_is_in_the_turn_of_its_retry_and_ends_the_tool(send):
    first = calls_of(DIALOGUE[:3])
    got = send(
        [
            *first,
            chat(DIALOGUE[:4], None, 2, status=429),
            chat(DIALOGUE[:4], DIALOGUE[4], 4, retry=1),
            chat(DIALOGUE[:6], None, 20),
        ]
    )
    assert [len(tree) for tree in trees(got)] == [4, 1]
    assert [call["error.type"] for call in got.of("chat")] == [None, "429", None, "500"]
    assert [root.error for root in got.of("invoke_agent")] == [None, "500"]
    assert got.of("execute_tool")[0].end == START + 2


def test_calls_in_no_conversation_have_a_span(send):
    vector = {"data": [{"embedding": [0.1]}], "model": "embed-1", "usage": {"prompt_tokens": 3}}
    got = send(
        [
            chat([user("Hello")], None, 0, status=401),
            exchange({"model": "embed-1", "input": "Hello"}, vector, 1, path="/embeddings"),
            exchange(b"{broken", b"{broken", 2),
        ]
    )
    assert [(span.name, span.parent, span["error.type"]) for span in got.spans] == [
        ("chat gpt-4o", "", "401"),
        ("embeddings embed-1", "", None),
        ("chat", "", "undecoded"),
    ]


def test_a_sub_agent_and_its_tools_are_in_the_turn_that_they_served(send):
    main = [*DIALOGUE[:5], user("Thanks."), said("Welcome."), user("Bye."), said("Bye.")]
    inner = [
        {"role": "system", "content": "Search."},
        user("A1"),
        asked("search"),
        result("hit"),
        said("Found."),
    ]
    got = send(
        [*calls_of(main, conversation="T-1"), *calls_of(inner, 1, pace=2, conversation="T-1")], content=True
    )
    assert [len(tree) for tree in trees(got)] == [6, 1, 1]
    [search] = [span for span in got.spans if span.name == "execute_tool search"]
    assert (search["output.value"], search.end - START) == ("hit", 3)
    assert {(span["session.id"], span["runback.conversation.inferred"]) for span in got.spans} == {
        ("T-1", None)
    }


def test_a_turn_goes_under_the_callers_span(send):
    other = "11" * 8
    parents = [f"00-{TRACE}-{PARENT}-01", f"00-{TRACE}-{other}-01", "00-bad", f"00-{'0' * 32}-{PARENT}-01"]
    places = [place for place, message in enumerate(DIALOGUE) if message["role"] == "assistant"]
    got = send(
        [
            chat(DIALOGUE[:place], DIALOGUE[place], place, request_headers={"traceparent": parent})
            for place, parent in zip(places, parents, strict=True)
        ]
    )
    first, second = got.of("invoke_agent")
    assert (first.trace, first.parent, second.parent) == (TRACE, PARENT, "")
    assert [len(tree) for tree in trees(got)] == [3, 4]
    assert [call.links for call in got.of("chat")] == [[], [(TRACE, other)], [], []]


def test_sampling_keeps_or_drops_whole_turns(send, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    traffic = [call for n in range(40) for call in calls_of([user(f"Hello {n}"), *DIALOGUE[2:5]], n)]
    for flags, name in (("00", "dropped"), ("01", "kept")):
        headers = {"traceparent": f"00-{TRACE}-{PARENT}-{flags}"}
        traffic += calls_of([user(name), *DIALOGUE[2:5]], conversation=name, request_headers=headers)
    got = send(traffic)
    assert 5 < len(trees(got)) < 36 and len(got.spans) == 4 * len(trees(got))
    assert {span["session.id"] for span in got.spans} & {"dropped", "kept"} == {"kept"}
    assert got.tally.sent + got.tally.unsampled == 4 * 42


def test_odd_text_and_settings_still_give_spans(send):
    settings = {"temperature": "hot", "seed": 10**30, "stop": [1, "\ud800"], "model": "m\ud800\0"}
    got = send(
        calls_of([user("a\ud800\0"), asked("t\ud800"), result("\ud800"), said("é")], settings=settings),
        content=True,
    )
    assert len(got.spans) == 4
    assert got.of("invoke_agent")[0]["input.value"] == "a?\ufffd"
    assert got.of("chat")[0]["gen_ai.request.temperature"] is None


def test_sending_again_gives_the_same_ids(send):
    first, second = ({(s.trace, s.id) for s in send(new).spans} for new in (calls_of(DIALOGUE), []))
    assert first == second and len(first) == 9


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ("Error: no such order", True),
        ("ValueError('bad id')", True),
        ("[ERROR] timeout", True),
        ("Error executing tool get_order", True),
        ("Failed to connect", True),
        ("An error occurred while running the tool.", True),
        ("Traceback (most recent call last):", True),
        ("503 Service Unavailable", True),
        ('"Error: in quotes"', True),
        ('{"error": {"code": 7}}', True),
        ('{"success": false}', True),
        ('{"status": 404}', True),
        ("", False),
        ("404.50", False),
        ("450 points left", False),
        ("Error rate is 0%", False),
        ("No errors found", False),
        ('{"error": null, "ok": true}', False),
        ('{"payment": "P1", "status": "failed"}', False),
        ('[{"error": "a row of a log"}]', False),
    ],
)
def test_signs_of_a_failed_tool(content, failed):
    assert has_failed(ToolResult("1", content)) is failed
    assert has_failed(ToolResult("1", content, is_error=True))
