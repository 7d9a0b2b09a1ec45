"""`runback.mine`, `replay` and `pilot`, and the commands beside them, on the demo's shop and its stand-in."""

import ast
import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import runback
import runback_replay
from runback.command_line import build_app
from runback.demo import recording, server
from runback.demo.shop import CUSTOMERS
from runback_proxy.store.store import Store
from runback_replay.api import driver
from runback_replay.api.listener import Listener
from runback_replay.runs.repository import RunRepository
from tests.support.stand_in import strict_stand_in
from tests.support.strict_provider import serving_strictly

ROOT = Path(__file__).parents[2]
ARMS = {"today": {}, "mini": {"model": "stand-in-mini"}}
pytestmark = pytest.mark.filterwarnings("ignore:The suite holds personal data")


@pytest.fixture(scope="module")
def url():
    with strict_stand_in() as served:
        yield served


@pytest.fixture(scope="module")
def demo(tmp_path_factory, url):
    """What `runback demo` records."""
    folder = tmp_path_factory.mktemp("project") / ".runback" / "demo"
    folder.mkdir(parents=True)
    recording.write_prices(folder)
    recording.record(folder, url, "stand-in", CUSTOMERS)
    runback.mine(folder / "suite", outcome="success", per_job=3, db=folder / recording.DB)
    return folder


@pytest.fixture
def shop(demo, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"suite": demo / "suite", "base_url": url, "customer": "script", "trials": 1}


@pytest.fixture
def cli(shop):
    """The command in this process, which is quicker than in one of its own."""

    def run(*arguments, code=0):
        done = CliRunner().invoke(build_app(), list(map(str, arguments)))
        refused = isinstance(done.exception, runback.RunbackError)
        assert (2 if refused else done.exit_code) == code, (done.output, done.exception)
        return SimpleNamespace(stdout=done.stdout, stderr=str(done.exception) if refused else done.stderr)

    return run


def stored_runs():
    with Store.open(".runback/runback.db") as store:
        return RunRepository(store).latest(10)


def test_the_manuals_script_mines_replays_and_pilots_the_demo(demo, url):
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python-api.md").read_text(), re.S)[1]
    imports = [
        ast.unparse(n) for n in ast.walk(ast.parse(script)) if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert imports == ["import runback"] and len(script.splitlines()) <= 16
    assert set(re.findall(r"(?<![/.])\brunback\.(\w+)", script)) <= set(runback.__all__)

    command = [sys.executable, "-c", script.replace("http://127.0.0.1:8790/v1", url)]
    done = subprocess.run(command, cwd=demo.parents[1], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    mined, replayed, piloted = done.stdout.splitlines()
    assert re.fullmatch(r"[1-9]\d+ scenarios", mined) and replayed.startswith("pass^2 is 0.")
    assert "failed pass^1 fell in this job: refund item" in piloted
    assert "UserWarning: The suite holds personal data" in done.stderr
    assert "refund item" in (demo.parents[1] / "shop-pilot.html").read_text()


def test_a_replay_gives_the_commands_figures_and_prints_nothing(shop, cli, capfd, tmp_path):
    run = runback.replay(**shop | {"trials": 2}, seed=3, price=(2, 8), gates="cost=0", max_cost=None)
    assert capfd.readouterr() == ("", "")
    flags = ["--base-url", shop["base_url"], "--customer", "script", "-k", 2, "--seed", 3, "--price", "2,8"]
    printed = json.loads(
        cli("replay", "--suite", shop["suite"], *flags, "--report", "cli.md", "--json").stdout
    )

    assert {str(k): rate.value for k, rate in run.pass_hat_k.items()} == printed["pass_hat_k"]
    assert 0 < run.pass_hat_k[2].low < run.pass_hat_k[2].value <= run.pass_hat_k[2].high
    assert run.verdicts == printed["verdicts"] and len(run.trials) == printed["planned"]
    assert run.cost == pytest.approx(printed["spend"]["agent"]["cost"])
    assert run.cost == pytest.approx(run.cost_per_conversation * len(run.trials))
    assert (run.finished, run.exit_code, [gate.status for gate in run.gates]) == (True, 1, ["failed"])
    assert any("stand-in" in caveat for caveat in run.caveats)
    assert printed["run"] in (tmp_path / "cli.md").read_text()
    os.chdir(shop["suite"])
    run.write_report(tmp_path / "api.md")
    assert run.id in (tmp_path / "api.md").read_text()


@pytest.mark.anyio
async def test_a_capped_pilot_resumes_inside_a_running_loop(shop):
    arms = {name: keys | {"price": (10, 10)} for name, keys in ARMS.items()}
    capped = runback.pilot(**shop, arms=arms, max_cost=0.01, concurrency=1)
    assert (capped.finished, capped.exit_code) == (False, 3)
    with pytest.raises(runback.RunbackError, match="keeps its settings, so drop --trials"):
        runback.pilot(resume=capped.id, trials=2)

    done = runback.pilot(resume=capped.id, max_cost=100)
    assert (done.id, done.finished, list(done.decisions)) == (capped.id, True, ["mini"])
    assert done.cost == pytest.approx(sum(arm.cost for arm in done.arms.values()))


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_ctrl_c_keeps_finished_trials_and_says_how_to_resume(shop, in_a_loop, request):
    # A shell starts a background job with Ctrl-C ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    calls = []

    async def model(request):
        calls.append(request)
        if len(calls) == 15:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(0.3)
        return await server.answer(request)

    async def cell(options):
        runback.replay(**options)

    with serving_strictly(model) as url:
        options = shop | {"base_url": f"{url}/v1", "concurrency": 1}
        with pytest.raises(KeyboardInterrupt) as stopped:
            asyncio.run(cell(options)) if in_a_loop else runback.replay(**options)
        [left] = stored_runs()
        assert left.run.status == "interrupted" and 0 < left.done < left.run.planned and len(calls) == 15
        assert f'runback.replay(resume="{left.run.id}")' in stopped.value.__notes__[0]
        assert len(runback.replay(resume="last").trials) == left.run.planned


def test_a_key_that_is_for_another_host_is_warned_of_before_any_call(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-made-up-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.2:9/v1")
    with pytest.warns(UserWarning, match="OPENAI_API_KEY is for") as caught:
        runback.replay(**shop, scenarios="refund*")
    assert [each.filename for each in caught if each.category is UserWarning] == [__file__]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trails": 2}, "runback.pilot: unknown key `trails`. Did you mean `trials`?"),
        ({"scenario": "x"}, "Did you mean `scenarios`?"),
        ({"trials": 0}, "`trials` must be at least 1"),
        ({"trials": "many"}, "`trials`: Expected `int`"),
        ({"max_cost": float("nan")}, "`max_cost` must be a number above 0"),
        ({"customer": "robot"}, "`customer` is one of llm, react"),
        ({"arms": ["a", "b"]}, "`arms` takes a table for each name"),
        ({"arms": {"a": {}, "b": {"modle": "x"}}}, "`arms.b`: unknown key `modle`"),
        ({"arms": {"a": {}, "b": {"agent": print}}}, "takes plain values"),
        ({"arms": {"a": {}, "b": {"price": (1, -1)}}}, "A price is dollars"),
        ({"judge_params": {"temperature": 0}}, "need a judge"),
        ({"judge_model": "j", "judge_key_env": "UNSET_KEY"}, "UNSET_KEY is not set"),
    ],
)
def test_bad_options_raise_one_clear_error(shop, options, message):
    with pytest.raises(runback.RunbackError, match=re.escape(message)):
        runback.pilot(**shop | {"arms": ARMS} | options)
    assert not Path(".runback").exists() or not stored_runs()


def test_flags_a_pilot_file_and_keywords_make_the_same_settings(shop, cli, tmp_path):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "tools.py").write_text("def get_order(state, **arguments):\n    return {}\n")
    (tmp_path / "plans" / "p.toml").write_text(
        f'suite = "{shop["suite"]}"\nbase_url = "{shop["base_url"]}"\ntrials = 1\nmax_steps = 2\n'
        'trial_timeout = 30\nbind.get_order = "tools.py:get_order"\ncustomer.strategy = "script"\n'
        'judge = {model = "j", params.temperature = 0}\n[arms.today]\n[arms.mini]\nmodel = "stand-in-mini"\n'
    )
    flags = (
        "-k 1 --max-steps 2 --trial-timeout 30 --bind get_order=plans/tools.py:get_order --customer script"
    )
    flags += " --judge-model j --judge-param temperature=0 --arm today --arm mini:model=stand-in-mini"
    keywords = {"max_steps": 2, "trial_timeout": 30, "bind": {"get_order": "plans/tools.py:get_order"}}

    cli("pilot", "--suite", shop["suite"], "--base-url", shop["base_url"], *flags.split())
    runback.pilot("plans/p.toml")
    runback.pilot(**shop, **keywords, judge_model="j", judge_params={"temperature": 0}, arms=ARMS)

    first, *others = [each.run.settings for each in stored_runs() if each.run.settings.name == "mini"]
    assert others == [first, first]
    assert (first.max_steps, first.trial_timeout, first.judge.parameters) == (2, 30, {"temperature": 0})
    assert first.source.world.bind == {"get_order": f"{tmp_path}/plans/tools.py:get_order"}


def test_an_empty_judge_table_names_no_judge(shop, tmp_path):
    (tmp_path / "pilot.toml").write_text("[judge]\n[arms.a]\n[arms.b]\n")
    plan = driver.plan_pilot("pilot.toml", shop, Listener(pytest.fail))
    assert [run.settings.judge for run in plan.runs] == [None, None]


NEW_FLAG = {
    "options.py": (
        "    trial_timeout: Annotated[",
        '    reruns: Annotated[int, Flag(TRIALS, "--reruns N", "Reruns for a customer who strays.")]\n',
    ),
    "settings.py": (
        "    return RunSettings(",
        '    customer = replace(customer, reruns=options.get("reruns", 2))\n',
    ),
}
ASK_EACH = """
import sys
import runback
from runback.command_line import build_app
from runback_replay.api import driver, settings

def show(chosen):
    print(chosen.customer.reruns)
    raise runback.RunbackError

driver.run = lambda plan, *_: show(plan.runs[0].settings)
driver.plan_single = lambda chosen, *_: show(chosen)
suite, url = sys.argv[1:]
for line in (["replay", suite], ["pilot", suite, "--arm=a", "--arm=b"], ["bench", "--model=m"], None):
    try:
        if line:
            build_app()([*line, "--base-url", url, "--reruns", "7"])
        runback.replay(suite, base_url=url, reruns=7)
    except runback.RunbackError:
        pass
"""


def test_a_new_flag_for_replay_pilot_and_bench_takes_two_files(shop, tmp_path):
    copy = shutil.copytree(Path(runback_replay.__file__).parent, tmp_path / "runback_replay")
    for name, (place, line) in NEW_FLAG.items():
        file = copy / "api" / name
        file.write_text(file.read_text().replace(place, line + place))
    command = [sys.executable, "-c", ASK_EACH, shop["suite"], shop["base_url"]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["7"] * 4, done.stderr


def test_a_suite_is_named_by_position_or_by_flag(shop, demo, cli, tmp_path):
    db, suite = ("--db", demo / recording.DB, "--json"), shop["suite"]
    cli("export", "--outcome", "success", "--out", "calls.jsonl", *db)
    for command, *rest in (["jobs", *db], ["fidelity", *db], ["grade", "calls.jsonl", "--json"]):
        code = 2 * (command == "grade")  # The demo's conversations have no task to pair by.
        by_flag, by_position = (cli(command, *how, *rest, code=code) for how in (["--suite", suite], [suite]))
        assert (by_flag.stdout, by_flag.stderr) == (by_position.stdout, by_position.stderr)
        assert "task" in by_flag.stderr if code else json.loads(by_flag.stdout)
    assert json.loads(cli("mine", "new", "--sample", 2, *db).stdout)["suite"] == "new"
    assert "not both a and b" in cli("mine", "a", "--suite", "b", *db, code=2).stderr
    assert "calls.jsonl is a file" in cli("ui", "calls.jsonl", code=2).stderr


def test_a_runs_trials_are_exported_whole_and_can_be_scored(shop, cli, tmp_path):
    pilot = runback.pilot(**shop | {"trials": 2}, arms=ARMS)
    lines = [json.loads(line) for line in cli("export", "--run", pilot.id).stdout.splitlines()]
    assert [(line["arm"], line["scenario"], line["trial"], line["verdict"]) for line in lines] == [
        (name, trial.scenario, trial.number, trial.verdict)
        for name, arm in pilot.arms.items()
        for trial in arm.trials
    ]
    assert all(line["messages"] and line["calls"] for line in lines)
    mini = pilot.arms["mini"]
    cli("export", "--run", mini.id, "--out", "mini.jsonl")
    scored = json.loads(cli("score", "mini.jsonl", "--json").stdout)
    assert scored["pass_hat_k"] == {str(k): rate.value for k, rate in mini.pass_hat_k.items()}


def test_deleting_takes_whole_pilots_and_spares_what_is_under_way(shop, cli):
    pilot, run = runback.pilot(**shop, arms=ARMS), runback.replay(**shop)
    plan = driver.plan_replay(None, shop, Listener(pytest.fail))
    with Store.open(".runback/runback.db") as store:
        RunRepository(store).add(plan.runs[0])

    assert f"--run {pilot.id}" in cli("prune", "--run", pilot.arms["mini"].id, code=2).stderr
    assert "is under way" in cli("prune", "--run", run.id, "--run", plan.pilot.id, code=2).stderr
    assert "Would delete" in cli("prune", "--run", pilot.id, "--dry-run").stdout
    assert len(stored_runs()) == 4
    deleted = json.loads(cli("prune", "--run", pilot.id, "--run", run.id, "--json").stdout)

    assert deleted["trials"] == sum(len(each.trials) for each in (*pilot.arms.values(), run))
    assert [each.run.id for each in stored_runs()] == [plan.pilot.id]
    assert "no pilot" in cli("report", pilot.id, code=2).stderr
    assert run.trials[0].reason.encode() not in Path(".runback/runback.db").read_bytes()
