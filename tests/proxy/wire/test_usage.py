import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from runback_proxy.messages import Usage
from runback_proxy.pricing import call_cost
from runback_proxy.wire import codec

EMPTY = {"chat": {"choices": []}, "responses": {"output": []}, "anthropic": {"content": []}}


def read(api, usage, **body):
    sent = json.dumps(EMPTY[api] | body | {"usage": usage}).encode()
    return codec.decode_reply(api, 200, "application/json", sent).usage


def chat(**usage):
    return read("chat", {"prompt_tokens": 100, "completion_tokens": 20} | usage)


def test_reasoning_is_in_the_output_once_wherever_it_was_counted():
    details = {"completion_tokens_details": {"reasoning_tokens": 900}}
    outside = Usage(100, 920, reasoning_tokens=900)
    assert chat(total_tokens=1020) == chat(total_tokens=1020, **details) == chat(**details) == outside
    assert chat(completion_tokens=920, total_tokens=1020, **details) == outside
    assert read("responses", {"input_tokens": 100, "output_tokens": 20, "total_tokens": 1020}) == outside
    assert chat(total_tokens=0) == chat(total_tokens=120) == Usage(100, 20)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens_details": {"cache_write_tokens": 60}},
        {"prompt_tokens_details": {"cache_creation_tokens": 60}},
        {"prompt_tokens_details": {"cache_creation_input_tokens": 60}},
        {"prompt_tokens_details": {"cache_write_tokens": 0}, "cache_creation_input_tokens": 60},
        {"prompt_tokens": 40, "total_tokens": 120, "cache_creation_input_tokens": 60},
    ],
)
def test_cache_writes_are_read_under_each_name(usage):
    assert chat(**usage) == Usage(100, 20, None, 60)


def test_one_hour_writes_are_told_apart_and_written_back():
    lifetimes = {"ephemeral_5m_input_tokens": 20, "ephemeral_1h_input_tokens": 40}
    expected = Usage(100, 20, None, 60, cache_write_1h_tokens=40)
    details = {"cache_creation_tokens": 60, "cache_creation_token_details": lifetimes}
    assert chat(prompt_tokens_details=details) == expected
    usage = {
        "input_tokens": 40,
        "output_tokens": 20,
        "cache_creation_input_tokens": 60,
        "cache_creation": lifetimes,
    }
    assert read("anthropic", usage) == expected
    reply = codec.decode_reply("anthropic", 200, "", json.dumps({"content": [], "usage": usage}).encode())
    assert codec.encode_reply("anthropic", reply)["usage"] == usage


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, 0.75),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": 0, "is_byok": False}, 0),
        ({"cost": 0}, None),
        ({"cost": {"request_cost": 0.25, "total_cost": 0.5}}, 0.5),
        ({"cost": {"total_cost": 0.5, "currency": "EUR"}}, None),
        ({"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ({"estimated_cost": 0.5}, 0.5),
        *(({"cost": odd}, None) for odd in (-1, True, "1", [], 1e300)),
    ],
)
def test_a_reported_cost_is_read(usage, dollars):
    assert chat(**usage).reported_cost == dollars


def test_tiers_are_named():
    assert [read("chat", {}, service_tier=t).tier for t in ("default", "on_demand", "Flex")] == [
        None,
        None,
        "flex",
    ]
    assert read("responses", {}, service_tier="priority").tier == "priority"
    usage = {"service_tier": "standard", "speed": "fast", "inference_geo": "us"}
    assert read("anthropic", usage).tier == "fast+us"


def test_tools_that_have_a_fee_are_counted():
    actions = [
        {"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")
    ]
    others = [{"type": f"{kind}_call"} for kind in ("mcp", "image_generation", "computer")]
    assert read("responses", {}, output=actions + others).extras == {"web_search": 2, "image_generation": 1}
    preview = read("responses", {}, output=actions, tools=[{"type": "web_search_preview"}])
    assert preview.extras == {"web_search_preview": 2}
    assert read("chat", {}, model="gpt-4o-search-preview").extras == {"web_search": 1}
    assert chat(prompt_tokens_details={"audio_tokens": 7}).extras == {"input_audio_token": 7}
    ran = [{"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {}}]
    assert read("anthropic", {}, content=ran).extras == {"code_execution": 1}
    searched = {"server_tool_use": {"web_search_requests": 3}}
    assert read("anthropic", searched, content=ran).extras == {"web_search": 3}


def test_what_anthropics_totals_leave_out_is_counted():
    counts = {"input_tokens": 10, "output_tokens": 2}
    steps = [counts | {"type": kind} for kind in ("compaction", "advisor_message", "message")]
    assert read("anthropic", counts | {"iterations": steps}) == Usage(20, 4, extras={"advisor_message": 1})


def test_the_list_agrees_with_what_a_router_billed(data):
    agreed, reported = 0, 0
    for each in map(json.loads, (data / "exchanges.jsonl").read_bytes().splitlines()):
        api = codec.api_of(each["path"])
        reply = codec.decode_reply(api, each["status"], each["content_type"], each["body"].encode())
        if (billed := reply.usage.reported_cost) is not None:
            unreported, when = replace(reply.usage, reported_cost=None), datetime(2026, 12, 1, tzinfo=UTC)
            listed = call_cost(
                [reply.model], unreported, upstream=f"https://{each['host']}/api/v1", when=when
            )
            reported += 1
            agreed += listed == pytest.approx(billed)
    assert (agreed, reported) == (20, 27)
