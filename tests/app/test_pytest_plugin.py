import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from aiohttp import web

from runback.suite_tests import parse_replay
from runback_proxy.errors import RunbackError
from tests.support.bike_hire import calls, cancellation, good_agent, mine_suite, model_server, rental_in, says

PASSES, FAILS, ERRS, WANDERS = "R1000", "R1001", "R1002", "R1003"
AGENT = """
import openai

def agent(turn):
    client = openai.OpenAI(base_url=turn.base_url, api_key=turn.api_key)
    messages = [{"role": "user", "content": turn.text}]
    print("noise")
    return client.chat.completions.create(model="own", messages=messages).choices[0].message.content
"""


def uneven_agent(body):
    rental, last = rental_in(body), body["messages"][-1]
    if rental == ERRS:
        return web.Response(status=500)
    if rental == WANDERS:
        return says("Goodbye.") if last["role"] == "tool" else calls("get_rental", {"rental_id": "R7777"})
    return says("Goodbye.") if rental == FAILS and "Yes" in last["content"] else good_agent(body)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    dialogues = [
        *map(cancellation, (PASSES, FAILS, ERRS)),
        cancellation(WANDERS, "Thanks. I will keep R7777."),
    ]
    return mine_suite(tmp_path_factory.mktemp("plugin"), dialogues)


@pytest.fixture
def server():
    with model_server(uneven_agent) as server:
        yield server


@pytest.fixture
def run_pytest(tmp_path):
    def run(*arguments, code):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-p", "runback", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def option(suite, server, flags=""):
    return f"--runback={suite} --base-url {server.url} --customer script --trials 2 --retries 0 {flags}"


def scenario_of(suite, rental):
    return next(path.stem for path in (suite / "scenarios").iterdir() if rental in path.read_text())


def trials_run(server):
    return Counter(rental_in(body) for body in server.agent if len(body["messages"]) == 4)


def test_only_a_full_pass_is_green_and_workers_share_one_run(run_pytest, suite, server):
    output = run_pytest(option(suite, server), "-p", "xdist.plugin", "-n", "2", "-rp", code=1)
    assert "3 failed, 1 passed" in output and re.search(f"PASSED .*::{scenario_of(suite, PASSES)}", output)
    assert re.search(r'Trials 1 and 2: fail \(missing action\): .*expected "cancelled", got "booked"', output)
    assert "(2 inconclusive)" in output and "(2 error)" in output
    assert trials_run(server) == dict.fromkeys((PASSES, FAILS, ERRS, WANDERS), 2)
    assert len(set(re.findall(r"run-[0-9a-f]{8}", output))) == 1 and "runback report run-" in output


def test_only_selected_scenarios_are_paid_for_and_no_test_is_timed_for_them(
    run_pytest, suite, server, tmp_path
):
    chosen = ["-k", scenario_of(suite, PASSES), "-p", "pytest_timeout", "--timeout", "60"]
    (tmp_path / "conftest.py").write_text(
        "import pathlib\n"
        "def pytest_timeout_set_timer(item):\n"
        "    assert pathlib.Path('.runback/runback.db').exists(), 'the timer started before the trials'\n"
    )
    assert "1 passed, 3 deselected" in run_pytest(option(suite, server), *chosen, code=0)
    assert trials_run(server) == {PASSES: 2}


def test_looking_runs_no_code_and_makes_no_call(run_pytest, suite, server, tmp_path):
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    output = run_pytest(option(suite, server, "--agent own.py:agent --world own.py"), "--setup-plan", code=0)
    assert scenario_of(suite, FAILS) in output
    assert not server.headers and not (tmp_path / "ran").exists()


def test_without_the_option_a_suite_is_ignored_and_nothing_heavy_is_imported(run_pytest, suite, tmp_path):
    (tmp_path / "test_modules.py").write_text(
        "import sys\n"
        "def test_modules():\n"
        "    assert [m for m in sys.modules if m.startswith('runback')] in (OURS, OURS[::-1])\n"
        "OURS = ['runback', 'runback.pytest_plugin']\n"
    )
    assert "collected 1 item\n" in run_pytest(".", suite, code=0)


def test_a_real_agent_is_found_on_the_tests_own_path(run_pytest, suite, server, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "desk.py").write_text(AGENT)
    chosen = ["-o", "pythonpath=src", "-k", scenario_of(suite, PASSES)]
    output = run_pytest(option(suite, server, "--agent desk:agent --no-gateway-check"), *chosen, code=1)
    assert "0 of 2 trials passed" in output and "noise" not in output
    assert {body["model"] for body in server.customer} == {"own"}


def test_a_run_that_cannot_start_fails_every_test(run_pytest, suite):
    output = run_pytest(f"--runback={suite}", code=1)
    assert "4 failed" in output and "No model endpoint was named" in output


def test_a_folder_that_is_no_suite_is_a_collection_error(run_pytest):
    output = run_pytest("--runback=nowhere", code=2)
    assert "there is no such folder" in output and "Traceback" not in output


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("suite --trails 2", "No such option: --trails"),
        ("suite --trials 0", "--trials"),
        ("suite --scenario x", "pytest's -k"),
        ("suite --customer HUMAN", "needs the terminal"),
        ("'suite", "no closing quotation"),
        ("", "name the suite"),
    ],
)
def test_bad_arguments_are_explained(tmp_path, line, words):
    with pytest.raises(RunbackError, match=words):
        parse_replay(line, tmp_path, tmp_path / "0")
