import asyncio
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from aiohttp import web

from runback_proxy.store.store import Store
from runback_replay.runs.repository import RunRepository
from tests.support.bike_hire import (
    cancellation,
    good_agent,
    hand_off,
    mine_suite,
    model_server,
    says,
)
from tests.support.servers import free_port

KEY = "sk-test-0123456789"


def careless(body):
    """In about a third of trials, as the seed decides, it says that it has cancelled and has not."""
    reply = good_agent(body)
    return says("It is done.") if "cancel_rental" in str(reply) and body["seed"] % 3 == 0 else reply


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    dialogues = [*(cancellation(f"R100{number}") for number in range(5)), hand_off("R2000")]
    return mine_suite(tmp_path_factory.mktemp("desk"), dialogues)


def test_a_run_is_reported_stored_and_shown_without_its_key(cli, suite, tmp_path):
    suite = shutil.copytree(suite, tmp_path / "suite")
    (suite / "expect.yaml").write_text("version: 2\njobs: {hand off: {skip: [handoff, answers]}}")
    with model_server(careless) as server:
        arguments = ("--base-url", server.url, "--customer", "script", "--seed", 1, "-k", 3)
        done = cli("replay", suite, *arguments, env={"OPENAI_API_KEY": KEY})

    for expected in (
        "pass^3",
        "missing action",
        '"correct"',
        "100% of the 6",
        "would score 16.7%",
    ):
        assert expected in done.stdout
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    stored = b"".join(path.read_bytes() for path in (tmp_path / ".runback").iterdir() if path.is_file())
    assert KEY.encode() not in stored + done.stdout.encode() + done.stderr.encode()

    assert "18/18" in cli("runs").stdout
    in_full = cli("runs", "last").stdout
    assert "passes by doing nothing" in in_full and re.search(r"answers to tools: \d+ recorded", in_full)
    transcript = cli(*done.stdout.splitlines()[-1].partition("runback ")[2].split()).stdout
    assert "get_rental" in transcript
    assert "fail (missing action)" in transcript
    assert "no scenario 'nothing'" in cli("runs", "last", "nothing", code=2).stderr


def test_the_customer_has_its_own_model_endpoint_key_and_parameters(cli, cancel_suite, tmp_path):
    (tmp_path / "prompt.md").write_text("\ufeffBe brief.")
    with model_server() as agent, model_server() as customer:
        done = cli(
            *("replay", cancel_suite, "-k", 1, "--json", "--prompt", "prompt.md"),
            *("--base-url", agent.url, "--model", "mine", "--key-env", "AGENT_KEY"),
            *("--customer-base-url", customer.url, "--customer-model", "gpt-4o-mini"),
            *("--customer-key-env", "CUSTOMER_KEY", "--customer-param", "temperature=0.5"),
            env={"AGENT_KEY": "one", "CUSTOMER_KEY": "two"},
        )

    report = json.loads(done.stdout)
    assert report["pass_hat_k"] == {"1": 1.0}
    assert report["spend"]["agent"]["cost"] is None
    assert report["spend"]["customer"]["cost"] > 0
    assert agent.agent[0]["messages"][0]["content"] == "Be brief."
    assert {(body["model"], body["temperature"]) for body in customer.customer} == {("gpt-4o-mini", 0.5)}
    assert (agent.headers[0]["authorization"], customer.headers[0]["authorization"]) == (
        "Bearer one",
        "Bearer two",
    )


def test_a_person_can_play_the_customer(cli, cancel_suite):
    with model_server() as server:
        arguments = ("--base-url", server.url, "--customer", "human", "--json")
        done = cli("replay", cancel_suite, *arguments, stdin="Cancel R1001\nyes\n\n")
    assert json.loads(done.stdout)["verdicts"]["pass"] == 1
    assert "Goal: I want to cancel my rental." in done.stderr


def test_a_missing_or_unreachable_model_is_one_message(cli, cancel_suite):
    assert "OPENAI_BASE_URL" in cli("replay", cancel_suite, code=2).stderr
    done = cli("replay", cancel_suite, "--base-url", f"http://127.0.0.1:{free_port()}/v1", "--json", code=2)
    assert done.stdout == ""
    where, message = done.stderr.splitlines()
    assert where.startswith("For the agent")
    assert message.startswith("Error: Cannot reach")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_faults_and_a_stop_midway_change_no_verdict(stop, cli, suite, tmp_path):
    """A fifth of calls are answered 429 or 500, and the run is stopped halfway and resumed."""
    chance, midway, resumed = random.Random(7), threading.Event(), threading.Event()
    storm = False

    async def agent(body):
        if storm and len(server.agent) > 100 and not resumed.is_set():
            midway.set()
            await asyncio.sleep(60)
        if storm and chance.random() < 0.2:
            return web.Response(status=chance.choice([429, 500]), headers={"retry-after-ms": "5"})
        return careless(body)

    with model_server(agent) as server:
        arguments = ["replay", str(suite), "--base-url", server.url, "--customer", "script", "--json"]
        arguments += ["--seed", "1", "--trials", "6"]
        calm = json.loads(cli(*arguments, "--db", "calm.db").stdout)
        server.agent.clear()
        storm = True
        with subprocess.Popen(
            [sys.executable, "-m", "runback", *arguments],
            cwd=tmp_path,
            stderr=subprocess.PIPE,
            text=True,
            # A job that a shell put in the background ignores SIGINT, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                assert midway.wait(60)
                with Store.open(str(tmp_path / ".runback/runback.db")) as store:
                    while not RunRepository(store).find("last").done:
                        resumed.wait(0.02)
            finally:
                process.send_signal(stop)
            said = process.communicate()[1]
        with Store.open(str(tmp_path / ".runback/runback.db")) as store:
            kept = RunRepository(store).summaries(RunRepository(store).find("last").run)
        server.agent.clear()
        resumed.set()
        stormy = json.loads(cli("replay", "--resume", "last", "--json").stdout)

    def outcomes(report):
        return [(trial["scenario"], trial["trial"], trial["verdict"]) for trial in report["results"]]

    assert outcomes(stormy) == outcomes(calm)
    assert calm["verdicts"]["pass"] and calm["verdicts"]["fail"]
    assert stormy["spend"]["agent"]["retries"] > 10
    assert 0 < len(kept) < 36
    assert not {trial.seed for trial in kept} & {body["seed"] for body in server.agent}
    if stop == signal.SIGINT:
        assert (process.returncode, "--resume" in said, "Traceback" in said) == (130, True, False)
