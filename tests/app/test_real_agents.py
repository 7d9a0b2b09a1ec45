"""Agents on real SDKs replay the demo's suite. The model is the demo's rule-based stand-in."""

import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from runback.demo import recording
from runback.demo.jobs import visits
from runback.demo.server import answer
from runback.demo.shop import PROMPT, Shop
from runback.demo.standin import MODELS, next_message
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, ToolResult
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import pair_actions
from runback_replay.mining.miner import mine
from runback_replay.specs.run_settings import SANDBOX_LIMITS
from runback_replay.suites.suite import load_suite
from tests.support.agents import frameworks
from tests.support.real_agents import call, real_settings, replay_agent, use
from tests.support.replaying import replay
from tests.support.strict_provider import serving_strictly

pytestmark = pytest.mark.anyio

EXAMPLES = Path(__file__).parents[2] / "examples"
SANDBOXED = f"{EXAMPLES}/sandboxed_agent.py:respond"
SERVED = f"{EXAMPLES}/served_agent.py:respond"
SCENARIOS = 20
SLIPPING = "stand-in-mini"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The suite, and the stand-in with a count of the calls that it gets."""
    folder, calls = tmp_path_factory.mktemp("demo"), Counter()

    async def counting(http):
        calls[http.path] += 1
        return await answer(http)

    with serving_strictly(counting) as url:
        recording.record(folder, f"{url}/v1", "stand-in-flawless", SCENARIOS)
        with Store.open(str(folder / recording.DB)) as store:
            mine(store, folder / "suite", Selection())
        yield SimpleNamespace(suite=load_suite(folder / "suite"), url=f"{url}/v1", calls=calls)


def recorded_calls(demo, scenario):
    return sum(message.role == "assistant" for message in demo.suite.recording(scenario).messages)


def due(demo, scenario):
    """The verdict and the number of calls, from the same model and customer in the shop itself."""
    [visit] = (v for v in visits(SCENARIOS) if v.turns[0] == scenario.customer.script[0])
    shop, correct = Shop(scenario.time), Shop(scenario.time)
    history = [Message.of("system", PROMPT.format(now=scenario.time))]
    for words in visit.turns:
        history.append(Message.of("user", words))
        while history[-1].role != "assistant":
            history.append(next_message(history, MODELS[SLIPPING], 0))
            for asked in history[-1].tool_calls:
                history.append(
                    Message("tool", (ToolResult(asked.id, shop.call(asked.name, asked.parsed())),))
                )
    for write in visit.writes:
        correct.call(*write)
    verdict = "pass" if shop.orders == correct.orders else "fail"
    return verdict, sum(message.role == "assistant" for message in history)


def asks_for(scenario, words):
    return words in scenario.customer.script[0]


@pytest.mark.parametrize(
    ("agent", "path"),
    [
        (f"{frameworks.__name__}:OnOpenAI", "/v1/chat/completions"),
        (SANDBOXED, "/v1/responses"),
        (f"{frameworks.__name__}:on_langgraph", "/v1/chat/completions"),
        (f"{frameworks.__name__}:on_pydantic_ai", "/v1/responses"),
        (f"{frameworks.__name__}:on_anthropic", "/v1/messages"),
    ],
    ids=["openai", "agents-sdk", "langgraph", "pydantic-ai", "anthropic"],
)
async def test_a_sandboxed_agent_gets_correct_verdicts_and_exact_counts(demo, run_store, agent, path):
    demo.calls.clear()

    settings = real_settings(demo.suite.folder, demo.url, agent, upstream={"model": SLIPPING})
    results = await replay(run_store, settings, demo.suite)

    expected = {scenario.id: due(demo, scenario) for scenario in demo.suite.scenarios}
    assert {verdict for verdict, _ in expected.values()} == {"pass", "fail"}
    assert {t.scenario: (t.grade.verdict, t.spend["agent"].calls) for t in results.trials} == expected
    assert demo.calls == {path: results.spend["agent"].calls}
    assert (len(expected), results.run.settings.limits.concurrency, frameworks.reached) == (20, 20, [])


@pytest.mark.parametrize("agent", ["served_on_langgraph", "served_on_pydantic_ai", "served_over_mcp"])
async def test_frameworks_run_their_own_loop_in_the_served_world(demo, run_store, agent):
    refunds = [s for s in demo.suite.scenarios if asks_for(s, "refund for the teapot")]
    chosen = {"scenarios": tuple(s.id for s in refunds)}
    settings = real_settings(
        demo.suite.folder, demo.url, f"{frameworks.__name__}:{agent}", served=True, run=chosen
    )

    results = await replay(run_store, settings, demo.suite)

    got = [(t.grade.verdict, t.spend["agent"].calls, t.sources) for t in results.trials]
    assert got == [("pass", recorded_calls(demo, s), {"recorded": 3}) for s in refunds]
    assert not frameworks.reached


async def test_a_hand_off_between_sub_agents_is_named_as_live(demo, run_store):
    def model(request):
        if request.tools[0].name == "transfer_to_shop":
            return use(call("transfer_to_shop", {}))
        # The stand-in would take the hand-off's result for that of a write.
        handed = {a.answered_at for a in pair_actions(request.messages) if a.call.name == "transfer_to_shop"}
        history = [m for i, m in enumerate(request.messages) if i not in handed and i + 1 not in handed]
        return next_message(history, MODELS["stand-in-flawless"], 0)

    refund = next(s for s in demo.suite.scenarios if asks_for(s, "refund for the teapot"))
    agent, chosen = f"{frameworks.__name__}:handing_off", {"scenarios": (refund.id,)}
    with pytest.raises(RunbackError, match="--live transfer_to_shop"):
        await replay_agent(run_store, demo.suite.folder, agent, model, run=chosen)
    run = await replay_agent(run_store, demo.suite.folder, agent, model, live=("transfer_to_*",), run=chosen)

    assert (run.grade.verdict, run.actions) == ("pass", ["find_customer", "get_order", "refund_item"])
    assert run.results.spend["agent"].calls == recorded_calls(demo, refund) + len(refund.customer.script)


def test_only_the_served_world_tests_a_guardrail(demo, cli):
    """The example's guardrail blocks the refund of a teapot, and lets that of a tea through."""
    flags = ["--agent", SERVED, "--base-url", demo.url, "--customer", "script", "-k", 1, "--concurrency", 20]

    served = json.loads(cli("replay", demo.suite.folder, *flags, "--served", "--json").stdout)
    sandboxed = cli("replay", demo.suite.folder, *flags).stdout

    blocked = {s.id for s in demo.suite.scenarios if asks_for(s, "refund for the teapot")}
    failed = {
        trial["scenario"]: trial["failure"] for trial in served["results"] if trial["verdict"] != "pass"
    }
    assert failed == dict.fromkeys(blocked, "missing action")
    assert len(blocked) == 2
    assert "Failures" not in sandboxed
    assert all(limit in " ".join(sandboxed.split()) for limit in SANDBOX_LIMITS)
    transcript = " ".join(cli("runs", served["run"], min(blocked)).stdout.split())
    assert "needs a supervisor (did not reach the world)" in transcript
