"""Pilots on the demo's shop, with its rule-based stand-in as the model."""

import json
import shutil
from collections import Counter

import pytest
from aiohttp import web

import runback
from runback.demo import recording, server
from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.api.driver import plan_pilot
from runback_replay.api.listener import Listener
from runback_replay.mining.miner import mine
from runback_replay.pilots.results import load_pilot
from tests.support.playback import completion
from tests.support.servers import free_port
from tests.support.stand_in import strict_stand_in
from tests.support.strict_provider import serving_strictly

WRAPPER = '''
import json
from urllib.request import Request, urlopen

from runback.demo.shop import TOOL_SCHEMAS

def ask(turn, **body):
    headers = {"content-type": "application/json"}
    with urlopen(Request(f"{turn.base_url}/chat/completions", json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

def agent(turn):
    """Says goodbye without the model, and asks a router of its own once."""
    if turn.text.startswith("That's all"):
        return "You're welcome."
    if len(turn.messages) == 1:
        ask(turn, model="router", messages=turn.messages)
    messages = [{"role": "system", "content": turn.prompt}, *turn.messages]
    return ask(turn, model="wrapped", messages=messages, tools=TOOL_SCHEMAS)
'''


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with strict_stand_in() as url:
        recording.record(folder, url, "stand-in-flawless", 36)
    with Store.open(str(folder / recording.DB)) as store:
        mine(store, folder / "suite", Selection(outcome="success"))
    return folder / "suite"


@pytest.fixture
def model():
    """The stand-in, with a count of calls by model, and some more models made from it."""
    calls = []

    async def handle(request):
        body = await request.json()
        calls.append(body["model"])
        last = body["messages"][-1]
        if body["model"] == "router":
            return web.json_response(completion({"content": "support"}))
        if body["model"] == "explorer" and last["role"] == "user" and "Yes" in last["content"]:
            look = {"name": "get_order", "arguments": '{"order_id": "K9999"}'}
            return web.json_response(
                completion({"tool_calls": [{"id": "x", "type": "function", "function": look}]})
            )
        body["messages"] = [
            m
            for m in body["messages"]
            if "x" not in (m.get("tool_call_id"), (m.get("tool_calls") or [{}])[0].get("id"))
        ]
        if body["model"] in ("explorer", "wrapped"):
            body["model"] = "stand-in-flawless"
        return server.respond(request.path, json.dumps(body).encode())

    with serving_strictly(handle) as url:
        yield f"{url}/v1", calls


def pilot(cli, tmp_path, suite, url, *flags, code=0):
    cli("pilot", suite, "--base-url", url, "--customer", "script", *flags, code=code)
    with Store.open(str(tmp_path / ".runback" / "runback.db")) as store:
        return load_pilot(store, "last")


def test_a_planted_regression_fails_the_gate_and_is_named(cli, tmp_path, suite, model):
    url, calls = model
    (tmp_path / "pilot.toml").write_text(
        f'suite = "{suite}"\nbase_url = "{url}"\ntrials = 5\n'
        'gates = ["regression"]\n[customer]\nstrategy = "script"\n'
        '[arms.today]\nprice = [2, 8]\n[arms.mini]\nmodel = "stand-in-mini"\nprice = [1, 4]\n'
    )
    done = cli("pilot", "--report", "report.html", code=1)

    assert "Gate regression: failed. pass^1 fell in this job: refund item." in done.stdout
    assert "Estimated cost: $" in done.stderr and "refund item" in (tmp_path / "report.html").read_text()
    with Store.open(str(tmp_path / ".runback" / "runback.db")) as store:
        results = load_pilot(store, "last")
    assert [found.setting for found in results.differences] == ["model", "price.input", "price.output"]
    held_out = {scenario.id for scenario in runback.load_suite(suite).scenarios if scenario.split == "test"}
    today, mini = ({(t.scenario, t.number, t.seed) for t in arm.trials} for arm in results.arms)
    assert today == mini and {scenario for scenario, _, _ in today} == held_out
    assert 0.4 < calls[: len(calls) // 4].count("stand-in-mini") / (len(calls) // 4) < 0.6


def test_a_pilot_keeps_the_prices_that_it_began_with(cli, tmp_path, suite, model):
    file = tmp_path / "ours.toml"
    file.write_text("[prices]\nstand-in-flawless = [1, 1]\nstand-in-mini = [1, 1]")
    arms = ["--arm", "today", "--arm", "mini:model=stand-in-mini,price=3,3", "-k", 1]
    pilot(cli, tmp_path, suite, model[0], *arms, "--config", file, "--max-cost", 0.005, code=3)
    file.unlink()
    cli("pilot", "--resume", "last", "--max-cost", 100)
    with Store.open(str(tmp_path / ".runback" / "runback.db")) as store:
        spends = [arm.spend["agent"] for arm in load_pilot(store, "last").arms]
    rates = [spend.cost * 1e6 / (spend.input_tokens + spend.output_tokens) for spend in spends]
    assert rates == pytest.approx([1, 3])


def test_prices_reach_calls_that_were_recorded_without_them(cli, tmp_path, suite):
    def costs():
        db = ("--db", suite.parent / recording.DB, "--json")
        listed = json.loads(cli("conversations", *db).stdout)
        shown = json.loads(cli("show", listed[0]["id"], *db).stdout)["runback"]["calls"]
        calls = map(json.loads, cli("export", "--calls", *db).stdout.splitlines())
        jobs = json.loads(cli("jobs", *db).stdout)
        totals = [sum(each.get("cost") or 0 for each in rows) for rows in (listed, calls, jobs, shown)]
        return totals, [each["input_tokens"] / 1e6 for each in listed]

    assert costs()[0] == [0, 0, 0, 0]
    (tmp_path / "runback.toml").write_text("[prices]\nstand-in-flawless = [1, 0]")
    totals, millions = costs()
    assert totals == pytest.approx([sum(millions)] * 3 + millions[:1])


def test_a_wrapper_that_skips_calls_and_adds_its_own_is_counted_exactly(cli, tmp_path, suite, model):
    url, calls = model
    (tmp_path / "wrapper.py").write_text(WRAPPER)
    arms = ["--arm", "today", "--arm", "layer:agent=wrapper.py:agent"]
    today, layer = pilot(cli, tmp_path, suite, url, *arms, "-k", 1).arms

    made = Counter(calls)
    assert {trial.grade.verdict for trial in layer.trials} == {"pass"}
    assert made["router"] == len(layer.trials) and made["wrapped"] == made["stand-in-flawless"] - len(
        layer.trials
    )
    assert today.spend["agent"].calls == made["stand-in-flawless"]
    assert layer.spend["agent"].calls == made["router"] + made["wrapped"]


def test_an_equally_correct_arm_that_explores_more_is_not_called_worse(cli, tmp_path, suite, model):
    results = pilot(
        cli, tmp_path, suite, model[0], "--arm", "today", "--arm", "curious:model=explorer", "-k", 2
    )
    comparison = results.comparisons[1]
    assert set(results.arms[0].sources) <= {"recorded", "derived"}
    assert set(results.arms[1].sources) & {"unknown", "guessed"}
    assert comparison.ruling.rule == "alike"
    assert comparison.decision != "worse" and not comparison.regressed_jobs


def test_a_capped_pilot_cannot_pass_its_gate_until_it_is_resumed(cli, tmp_path, suite, model):
    arms = ["--arm", "a:price=10,10", "--arm", "b:price=10,10,params.temperature=0", "-k", 1]
    capped = pilot(cli, tmp_path, suite, model[0], *arms, "--gate", "pass^1=0.9", "--max-cost", 0.5, code=3)
    assert not capped.finished and [found.setting for found in capped.differences] == [
        "parameters.temperature"
    ]
    assert "Gate pass^1=0.9: passed" in cli("pilot", "--resume", "last", "--max-cost", 50).stdout


def test_a_pilot_takes_the_suites_rule_for_open_trials_unless_it_is_given_one(tmp_path, suite):
    def rule(folder, keys="", **options):
        file = tmp_path / "pilot.toml"
        file.write_text(
            f'suite = "{folder}"\nbase_url = "http://127.0.0.1:9/v1"\ncustomer = "script"\n'
            f'scenarios = ["cancel*"]\n{keys}\n[arms.a]\n[arms.b]'
        )
        return plan_pilot(file, options, Listener(print)).pilot.open_rule

    older = shutil.copytree(suite, tmp_path / "older")
    (older / "suite.yaml").write_text("version: 1")
    assert [rule(suite), rule(suite, 'open = "Worst"')] == ["alike", "worst"]
    assert [rule(older), rule(older, 'open = "worst"', open="alike")] == ["worst", "alike"]
    (older / "suite.yaml").write_text("version: 2\nopen: same")
    with pytest.raises(RunbackError, match=r"suite.yaml, line 2: open: .*'alike' or 'worst'"):
        rule(older)


def test_a_dry_run_calls_no_model_and_stores_nothing(cli, tmp_path, suite, model):
    url, calls = model
    arms = ["--arm", "a:price=1,1", "--arm", "b"]
    plan = json.loads(cli("pilot", suite, "--base-url", url, *arms, "--dry-run", "--json").stdout)
    assert plan["estimate"]["a"] > 0 and plan["estimate"]["b"] is None
    assert not calls and not (tmp_path / ".runback").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arm", "a"], "two arms or more"),
        (["--arm", "a", "--arm", "b:modle=x"], "--arm b: unknown key `modle`"),
        (["--arm", "a", "--arm", "b", "--report", "r.pdf"], "r.pdf"),
        (["--arm", "a", "--arm", "b"], "127.0.0.1"),
    ],
)
def test_bad_input_is_one_message(cli, suite, flags, message):
    url = f"http://127.0.0.1:{free_port()}/v1"
    assert message in cli("pilot", suite, "--base-url", url, *flags, code=2).stderr
