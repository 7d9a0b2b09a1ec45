"""`runback replay` and `grade` on a team's own backend. The agent's model is a stand-in."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from aiohttp import web

from runback.demo import recording
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from runback_replay.runs.repository import RunRepository
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import calls, model_server, says
from tests.support.proxy import wait_for
from tests.support.repair_suite import DESK, Desk, book, desk_over_http, look, scenario_of
from tests.support.servers import free_port
from tests.support.stand_in import strict_stand_in

EXAMPLES = Path(__file__).parents[2] / "examples" / "worlds"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The demo's twelve jobs, mined, and the stand-in's URL."""
    folder = tmp_path_factory.mktemp("shop")
    with strict_stand_in() as url:
        recording.record(folder, url, "stand-in-flawless", 24)
        with Store.open(str(folder / recording.DB)) as store:
            mine(store, folder / "suite", Selection())
        yield folder / "suite", url


@pytest.fixture
def shop_over_http():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "shop_http:app", "--port", str(port), "--log-level", "error"]

    def is_up():
        try:
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False) is not None
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, "--app-dir", EXAMPLES]) as server:
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def last_trials(folder):
    with Store.open(str(folder / ".runback" / "runback.db")) as store:
        repository = RunRepository(store)
        return repository.summaries(repository.find("last").run)


def test_the_example_worlds_give_the_verdicts_of_the_learned_one(cli, tmp_path, shop, shop_over_http):
    suite, url = shop
    verdicts = {}
    for world in ("learned", EXAMPLES / "shop_functions.py", shop_over_http):
        flags = ("--model", "stand-in-mini", "--customer", "script", "--trials", 1, "--seed", 1)
        cli("replay", suite, "--base-url", url, "--world", world, *flags)
        trials = last_trials(tmp_path)
        verdicts[world] = {trial.scenario: trial.grade.verdict for trial in trials}
        assert any("live" in trial.sources for trial in trials) is (world != "learned")
    learned = verdicts.pop("learned")
    assert set(learned.values()) == {"pass", "fail"}
    assert list(verdicts.values()) == [learned, learned]


def test_the_mcp_example_is_a_world(cli, shop):
    suite, url = shop
    world = f"mcp:{shlex.join([sys.executable, str(EXAMPLES / 'shop_mcp.py')])}"
    scenario = next(s.id for s in load_suite(suite).scenarios if s.expect.state)
    flags = ("--customer", "script", "--trials", 1, "--scenario", scenario, "--json")
    done = cli("replay", suite, "--base-url", url, "--world", world, *flags)
    assert json.loads(done.stdout)["verdicts"]["pass"] == 1


def repairer(body):
    done = sum(message["role"] == "tool" for message in body["messages"])
    return calls(*[look(), book()][done]) if done < 2 else says("Done.")


def test_an_outage_is_an_error_and_a_resume_rebuilds_the_configured_world(cli, tmp_path):
    desk = Desk(tmp_path)
    scenario = scenario_of(load_suite(desk.folder), "one").id
    token = {"DESK_TOKEN": "s3cret-value"}
    with desk_over_http(isolated=False) as world, model_server(repairer) as model:
        config = tmp_path / "runback.toml"
        config.write_text(f'[world]\nbackend = "{world.url}"\ntoken_env = "DESK_TOKEN"\n')
        world.fault = lambda action, body: web.Response(status=503) if len(model.agent) > 3 else None
        flags = ("--customer", "script", "--trials", 3, "--scenario", scenario)
        cli("replay", desk.folder, "--base-url", model.url, *flags, env=token)
        assert [trial.grade.verdict for trial in last_trials(tmp_path)] == ["pass", "error", "error"]
        config.unlink()
        world.fault = lambda action, body: None
        cli("replay", "--resume", "last", env=token)
    assert [(t.grade.verdict, list(t.sources)) for t in last_trials(tmp_path)] == [("pass", ["live"])] * 3
    assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / ".runback").iterdir())


def test_an_invalid_scenario_is_reported_and_costs_no_model_call(cli, tmp_path):
    desk = Desk(tmp_path)
    world = desk.variant("def book_repair(state, **_):\n    raise LookupError('no slots')")
    scenario = scenario_of(load_suite(desk.folder), "one").id
    with model_server(repairer) as model:
        flags = ("--customer", "script", "--trials", 1, "--scenario", scenario, "--world", world)
        done = cli("replay", desk.folder, "--base-url", model.url, *flags, code=3)
    assert ([trial.grade.verdict for trial in last_trials(tmp_path)], model.agent) == (["error"], [])
    assert "invalid on this backend" in " ".join(done.stdout.split())


def test_grade_takes_bindings_from_the_configuration_beside_it(cli, tmp_path):
    desk = Desk(tmp_path)
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "tools.py").write_text("def get_device(state, serial):\n    1 / 0\n")
    (tmp_path / "project" / "runback.toml").write_text('[tools]\nget_device = "tools.py"\n')
    cli("export", "--db", tmp_path.parent / "repair-desk" / "traffic.db", "--out", "talks.jsonl")

    def verdicts(*flags):
        lines = cli("grade", desk.folder, "talks.jsonl", "--json", *flags).stdout.splitlines()
        return {json.loads(line)["verdict"] for line in lines}

    assert verdicts("--config", "project/runback.toml") == {"error"}
    assert verdicts("--config", "project/runback.toml", "--world", DESK) == {"pass"}


def test_the_calls_of_a_model_that_fills_gaps_are_counted(cli, tmp_path):
    desk = Desk(tmp_path)
    scenario = scenario_of(load_suite(desk.folder), "nothing").id

    def stray(body):
        return says("Done.") if body["messages"][-1]["role"] == "tool" else calls(*look("D777"))

    with model_server(stray, lambda body: says('{"serial": "D777", "status": "broken"}')) as model:
        flags = ("--customer", "script", "--trials", 1, "--scenario", scenario, "--world-model", "guesser")
        cli("replay", desk.folder, "--base-url", model.url, *flags)
    [trial] = last_trials(tmp_path)
    assert (list(trial.sources), trial.spend["world"].calls) == (["guessed"], 1)
