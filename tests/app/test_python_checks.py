"""A team's own checks, named in runback.toml. The agent is scripted."""

import json
import shutil
import textwrap

import pytest
from msgspec.structs import replace

import runback
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.formats.chat_lines import conversation_line
from runback_replay.queue.session import find_scenarios
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.results import load_run
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.suites.suite import Suite
from tests.support.bike_hire import (
    cancellation,
    good_agent,
    mine_suite,
    model_server,
    recording,
    says,
    settings_for,
)
from tests.support.in_process import run_command
from tests.support.workers import Queued, sessions


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes a check named `own`, in a file whose name no other test's has."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "own-checks.py"

    def write(source, ref="own-checks.py"):
        path.write_text(textwrap.dedent(source))
        (tmp_path / "runback.toml").write_text(f'[checks]\nown = "{ref}"\n')
        return path

    return write


def graded(suite, tmp_path, messages=None):
    (tmp_path / "talk.jsonl").write_text(conversation_line(recording(messages or cancellation("R1001"), "0")))
    return json.loads(run_command("grade", suite, "talk.jsonl", "--json").stdout)


@pytest.mark.parametrize(
    ("source", "verdict", "reason"),
    [
        ("def own(trial): pass", "pass", ""),
        ("def own(t): return t.end['rentals']['R1001']['status'] == 'cancelled'", "pass", ""),
        ("def own(t): return t.actions[0].tool != 'get_rental'", "fail", "the check own failed"),
        ("def own(t): return f'{t.job}: {t.said[0]}'", "fail", "cancel rental: What is your rental number?"),
        ("def own(t): yield t.messages[1]['content']", "fail", "I want to cancel"),
        ("async def own(t): return ['late']", "fail", "failed: late"),
        ("class own:\n def __call__(self, t): return t.scenario", "fail", "failed: cancel-rental"),
        ("def own(t):\n return 1 / 0", "error", "own-checks.py, line 2"),
        ("def own(t): assert False", "error", "raised AssertionError"),
        ("def own(t): raise SystemExit(0)", "error", "raised SystemExit"),
        ("import pytest\ndef own(t): pytest.skip('no')", "error", "raised RuntimeError"),
        ("def own(t): return 0", "error", "returned int"),
        ("def own(t): return [False]", "error", "returned list"),
    ],
)
def test_what_a_check_returns_or_raises_decides(project, cancel_suite, tmp_path, source, verdict, reason):
    project(source)
    line = graded(cancel_suite, tmp_path)
    assert line["verdict"] == verdict
    assert reason in line["reason"]


def test_a_check_that_raises_does_not_excuse_a_failure(project, cancel_suite, tmp_path):
    project("def own(t): return t.actions[1].refused")
    line = graded(cancel_suite, tmp_path, [*cancellation("R1001")[:6], says("No.")])
    assert line["verdict"] == "fail"
    assert "IndexError" in line["notes"][-1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def other(t): pass", "there is no own in .* It defines other"),
        ("def own(): pass", "must be a function that takes the trial"),
        ("class own: pass", "must be a function that takes the trial"),
        ("own = 3", "must be a function that takes the trial"),
        ("import missing_thing", "ModuleNotFoundError"),
    ],
)
def test_a_check_that_cannot_run_stops_the_run_before_any_call(project, cancel_suite, source, message):
    project(source)
    with model_server() as server, pytest.raises(RunbackError, match=f"The check own under .*{message}"):
        runback.replay(cancel_suite, base_url=server.url, customer="script")
    assert server.agent == []


def test_a_suite_cannot_name_code(project, cancel_suite, tmp_path):
    suite = shutil.copytree(cancel_suite, tmp_path / "suite")
    (suite / "runback.toml").write_text('[checks]\nown = "own.py"\n')
    (suite / "own.py").write_text("raise RuntimeError('ran')")
    assert graded(suite, tmp_path)["verdict"] == "pass"


def test_a_resumed_run_and_a_worker_keep_the_checks_that_the_run_began_with(project, cancel_suite, tmp_path):
    project("import os\ndef own(t):\n return os.path.getsize('ready') and 'too slow'")
    with model_server() as server:
        first = runback.replay(cancel_suite, base_url=server.url, customer="script", trials=1)
        assert first.verdicts["error"] == 1
        (tmp_path / "ready").write_text("now")
        (tmp_path / "runback.toml").unlink()
        resumed = runback.replay(shutil.copytree(cancel_suite, tmp_path / "moved"), resume=first.id)
    assert [trial.reason for trial in resumed.trials] == ["the check own failed: too slow"]
    assert any("had to pass own" in caveat for caveat in resumed.caveats)
    with Store.open(".runback/runback.db") as store:
        run = load_run(store, first.id).run
    assert find_scenarios(run, [tmp_path / "moved"]).has_digest(run.provenance.digest)
    assert not runback.load_suite(cancel_suite).has_digest(run.provenance.digest)


def test_the_digest_follows_a_checks_code_and_not_its_place_or_comments(cancel_suite, tmp_path):
    digests = []
    for number, source in enumerate(
        ["def c(t): pass", "# Why.\ndef c(t):\n  pass", "def c(t): return False"]
    ):
        (path := tmp_path / f"check-{number}.py").write_text(source)
        digests.append(Suite(cancel_suite, None, {"c": str(path)}).provenance.digest)
    assert digests[0] == digests[1] != digests[2]


def test_a_pilot_holds_every_arm_to_the_check(project, tmp_path):
    def agent(body):
        reply = good_agent(body)
        return (
            says(f"{reply['content']} I promise.") if body["model"] == "rash" and reply["content"] else reply
        )

    project("def own(trial): return not any('promise' in text for text in trial.said)")
    suite = mine_suite(tmp_path, [cancellation(f"R100{n}") for n in range(2)])
    with model_server(agent) as server:
        arms = {"today": {}, "new": {"model": "rash"}}
        pilot = runback.pilot(suite, arms=arms, base_url=server.url, customer="script", trials=1)
    assert [[trial.verdict for trial in arm.trials] for arm in pilot.arms.values()] == [["pass"], ["fail"]]


@pytest.mark.anyio
async def test_a_worker_on_the_queue_runs_the_checks(project, cancel_suite, postgres):
    source = SuiteSource(str(cancel_suite), checks={"own": str(project("def own(t): return 'too slow'"))})
    with model_server() as server, Store.open(postgres.new_database(), create=True) as store:
        queued = Queued(store, replace(settings_for(cancel_suite, server.url), source=source))
        queued.scenarios = load_scenarios(source)
        async with sessions(store):
            await queued.wait()
        assert [trial.grade.reason for trial in queued.trials] == ["the check own failed: too slow"]
