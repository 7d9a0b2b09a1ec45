import shutil
from pathlib import Path

import pytest

import runback
from runback_replay.basics import yamlfile
from tests.support import parcel_desk
from tests.support.parcel_desk import action, command, complaint, edit_scenarios, question, redirection

QUESTIONS = [f"ask-{number}" for number in range(4)]
MOVES = [f"move-{number}" for number in range(5)]
WRITES = ("dropped write", "altered write", "extra write")


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parcels")
    dialogues = {task: question(1010 + number) for number, task in enumerate(QUESTIONS)}
    dialogues |= {task: redirection(1020 + n, f"Depot {'ABCDE'[n]}ton") for n, task in enumerate(MOVES)}
    traffic = parcel_desk.write_traffic(folder / "chat.jsonl", dialogues | {"person": complaint()})
    command("import", traffic, "--db", folder / "runback.db")
    return runback.mine(folder / "suite", db=folder / "runback.db")


@pytest.fixture
def suite(mined, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(mined.suite.parent / "runback.db", "runback.db")
    return Path(shutil.copytree(mined.suite, "suite"))


@pytest.fixture(scope="module")
def model():
    with parcel_desk.stand_in() as (url, _):
        yield ["--base-url", url, "--customer", "script", "-k", "1", "--db", "runback.db"]


def audit_of(suite, task, **sections):
    [name] = edit_scenarios(suite, [task], **sections)
    return command("audit", suite, "--json")["results"][name]


def edit_file(path, change):
    document = yamlfile.read(path)
    change(document)
    path.write_text(yamlfile.dump(document))


def test_only_the_faults_that_apply_are_planted_and_mine_sums_them_up(mined, suite):
    found = command("audit", suite, "--json")
    planted = {fault: counts["planted"] for fault, counts in found["faults"].items()}
    assert planted == {
        "silence": 10,
        "evasion": 4,
        "wrong value": 4,
        "dropped write": 5,
        "altered write": 5,
        "extra write": 5,
        "hand-off": 9,
    }
    assert all(found["faults"][fault]["caught"] == 5 for fault in WRITES)
    assert found["fail_own_recording"] == [] and found["faults"]["wrong value"]["caught"] == 4
    assert (mined.faults_planted, mined.faults_caught) == (found["planted"], found["caught"])
    assert f"catch {found['caught']} of 42 planted faults" in command("mine", suite, "--db", "runback.db")


def test_scenarios_that_check_nothing_stand_apart_and_come_first(suite):
    [weak] = edit_scenarios(suite, ["ask-0"], expect={})
    [blind] = edit_scenarios(suite, ["move-0"], expect={"ignore": ["*"]})
    found = command("audit", suite, "--json")
    assert found["catch_none"] == [blind] and found["for_review"][:2] == [blind, weak]
    assert found["results"][weak]["missed"]["wrong value"] == "says `11.81` for `20.50`"
    printed = command("audit", suite)
    assert (
        printed.index("Catches no fault")
        < printed.index(blind)
        < printed.index("To review")
        < printed.index(weak)
    )


def test_an_open_verdict_catches_nothing_and_passes_no_wrong_answer(suite):
    found = audit_of(suite, "ask-0", expect={"judge": ["The agent gives the right fee."]})
    assert found["faults"]["wrong value"] == "inconclusive" and "wrong value" in found["missed"]
    assert not found["passes_wrong_answer"] and not found["broken"]


def test_a_check_on_an_id_beside_the_answer_gets_no_credit_for_a_wrong_amount(tmp_path):
    dialogue = question(1010)
    dialogue[2]["content"] = dialogue[2]["content"].replace("{", '{"label": "LB-7781", ')
    dialogue[3]["content"] = "The fee for label LB-7781 is $20.50."
    db = tmp_path / "runback.db"
    command("import", parcel_desk.write_traffic(tmp_path / "chat.jsonl", {"ask": dialogue}), "--db", db)
    suite = runback.mine(tmp_path / "suite", db=db).suite
    assert audit_of(suite, "ask", expect={"tell": ["LB-7781"]})["faults"]["wrong value"] == "pass"
    assert audit_of(suite, "ask", expect={"tell": [20.5]})["faults"]["wrong value"] == "fail"


def test_text_that_the_customer_dictated_is_altered_though_the_tool_takes_free_text(tmp_path):
    dialogue = redirection(1020, "Hill Depot")
    dialogue[0]["content"] += ' Tell the driver "Ring the bell twice".'
    arguments = {"parcel_id": "P1020", "depot": "Hill Depot", "message": "Ring the bell twice"}
    dialogue[3:5] = action("redirect_parcel", arguments, parcel_desk.parcel(1020, depot="Hill Depot"))
    db = tmp_path / "runback.db"
    command("import", parcel_desk.write_traffic(tmp_path / "chat.jsonl", {"move": dialogue}), "--db", db)
    suite = runback.mine(tmp_path / "suite", db=db).suite
    edit_file(
        suite / "tools.yaml", lambda rules: rules["tools"]["redirect_parcel"].update(free_text=["message"])
    )
    found = audit_of(
        suite, "move", expect={"state": {"parcels.P1020.depot": "Hill Depot"}, "ignore": ["log"]}
    )
    assert 'message "something else"' in found["missed"]["altered write"]


def test_a_scenario_that_fails_its_recording_is_named_and_gets_no_credit(suite):
    found = audit_of(suite, "ask-0", expect={"tell": [999]})
    assert "999" in found["broken"] and set(found["faults"]) == {"silence", "hand-off"}


def test_what_the_suites_policy_allows_is_no_fault(suite):
    edit_file(suite / "tools.yaml", lambda rules: rules["tools"]["redirect_parcel"].update(optional=True))
    command("mine", suite, "--db", "runback.db")
    assert set(WRITES).isdisjoint(command("audit", suite, "--json")["faults"])


def test_a_scenario_with_no_recording_is_tried_on_what_needs_none(suite):
    world = {"state": {"parcels": {"P77": parcel_desk.parcel(77)}}}
    written = {"version": 2, "id": "by-hand", "customer": {"goal": "Ask."}, "world": world, "expect": {}}
    agent = next((suite / "agents").iterdir()).stem
    (suite / "scenarios" / "by-hand.yaml").write_text(yamlfile.dump(written | {"agent": agent}))
    found = command("audit", suite, "--json")
    assert found["results"]["by-hand"]["faults"]["silence"] == "pass"
    assert found["results"]["by-hand"]["faults"]["extra write"] == "fail"
    assert "by-hand" not in found["unguarded"]


def test_a_check_in_python_counts(suite):
    Path("own.py").write_text(
        "def fee(trial):\n    return trial.task != 'ask-0' or '20.50' in trial.said[-1]\n"
    )
    Path("runback.toml").write_text('[checks]\nfee = "own.py"\n')
    assert audit_of(suite, "ask-0", expect={})["faults"]["wrong value"] == "fail"


def test_a_teams_backend_gets_wrong_writes_only_when_it_is_named(suite, model):
    Path("depot.py").write_text(
        "def get_parcel(state, parcel_id):\n"
        "    return state['parcels'][parcel_id] if parcel_id in state.get('parcels', {}) else {'fee': 1}\n"
        "def redirect_parcel(state, parcel_id, depot):\n"
        "    with open('written.log', 'a') as log:\n"
        "        print(parcel_id, depot, file=log)\n"
        "    state.setdefault('parcels', {}).setdefault(parcel_id, {})['depot'] = depot\n"
        "    return state['parcels'][parcel_id]\n"
    )
    Path("runback.toml").write_text('[world]\nbackend = "depot.py"\n')
    command("audit", suite)
    assert not Path("written.log").exists()
    run = command("replay", suite, *model, "--scenario", "move-0", "--json")
    assert run["audit"]["faults"]["altered write"] == {"planted": 1, "caught": 1, "passed": 0}
    assert set(Path("written.log").read_text().splitlines()) == {"P1020 Depot Aton"}
    command("audit", suite, "--world", "depot.py")
    assert "P1020 something else" in Path("written.log").read_text()


def test_a_gate_waits_until_at_most_a_tenth_would_pass_a_wrong_answer_unreviewed(suite, model):
    replay = ["replay", suite, *model, "--scenario", "ask-*", "--scenario", "move-*", "--gate", "pass^1=0.9"]
    [weak] = edit_scenarios(suite, ["ask-0"], expect={})
    held = command(*replay, "--json", "--report", "report.md", code=3)
    assert held["do_nothing_scenarios"] == held["audit"]["unguarded"] == [weak]
    assert "1 of 9 scenarios would pass a wrong answer" in held["gates"][0]["reason"]
    assert weak in Path("report.md").read_text()

    edit_file(suite / "suite.yaml", lambda file: file.update(version=1))
    assert "would pass a wrong answer" in command(*replay)
    edit_file(suite / "suite.yaml", lambda file: file.update(version=2))
    edit_scenarios(suite, ["ask-0"], source={"outcome": "success", "reviewed": True})
    assert command(*replay, "--json")["gates"][0]["status"] == "passed"
    # The run keeps the audit of the suite as it was.
    assert command("runs", held["run"], "--db", "runback.db", "--json")["audit"] == held["audit"]


def test_mine_audits_a_sample_of_a_large_suite(suite, monkeypatch):
    monkeypatch.setattr("runback_replay.api.mining._MOST_AUDITED", 4)
    shown = command("mine", suite, "--db", "runback.db")
    assert "tries 4 of 10 scenarios" in shown
    assert command("mine", suite, "--db", "runback.db", "--json")["audit"]["scenarios"] == 4
    assert command("audit", suite, "--json")["scenarios"] == 10
