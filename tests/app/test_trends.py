import json
import shutil

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from tests.support.bike_hire import DONE, good_agent, model_server, rental_in, says
from tests.support.in_process import run_command
from tests.support.made_history import made_run, scenarios, visits


def answer(*arguments):
    return json.loads(run_command(*arguments, "--json").stdout)


def lazy_agent(body):
    return says(DONE) if body["model"] == "small" and rental_in(body) == "R1001" else good_agent(body)


def test_trends_agree_with_score_compare_and_jobs_through_a_move_and_an_edit(db, tmp_path):
    first, moved = tmp_path / "suite", tmp_path / "checkout"
    with Store.open(db, create=True) as store:
        store.add(visits((3, "cancel", "success", 1), (1, "hand off", "unknown", 40)))
        mine(store, first, Selection(outcome="success"))
    with model_server(lazy_agent) as server:
        options = ("--base-url", server.url, "--customer", "script", "--trials", 2, "--db", db)
        run_command("replay", first, *options)
        shutil.move(first, moved)
        run_command("replay", moved, *options, "--model", "small")
        next((moved / "prompts").iterdir()).write_text("Cancel what they ask you to.")
        scenario = next((moved / "scenarios").iterdir())
        scenario.write_text(
            scenario.read_text().replace("\nexpect:\n", "\nexpect:\n  forbid: [transfer_to_human]\n")
        )
        run_command("replay", moved, *options, "--model", "small")
    found = answer("trends", moved, "--db", db)
    runs = found["runs"]
    assert found["version"] == 1
    assert [run["score"]["pass_hat_k"]["2"] for run in runs] == pytest.approx([1, 2 / 3, 2 / 3])
    assert [[change["kind"] for change in run["changes"]] for run in runs] == [
        [],
        ["model"],
        ["prompt", "suite"],
    ]
    assert runs[2]["changes"][1]["detail"] == "1 scenario edited"
    for run in runs:
        assert run["score"] | {"do_nothing": 0} == answer("score", run["run"], "--db", db)
    compared = answer("compare", runs[0]["run"], runs[1]["run"], "--db", db)
    assert runs[1]["comparison"] == {key: compared[key] for key in runs[1]["comparison"]}
    jobs = {job["name"]: job["conversations"] for job in answer("jobs", moved, "--db", db)}
    assert {name: job["conversations"] for name, job in found["traffic"]["jobs"].items()} == jobs
    assert found["uncovered"] == [{"job": "hand off", "conversations": 1, "share": 0.25, "recent_share": 1}]
    assert [week["total"] and week["total"]["success"] for week in found["weeks"]] == [1, *[None] * 5]
    printed = run_command("trends", moved, "--db", db).stdout
    assert "gpt-4o → small" in printed
    assert "No scenario covers 1 job: 25% of the traffic." in printed
    assert "hand off" not in run_command("trends", moved, "--db", db, "--job", "Cancel Rental").stdout


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Store.open("runback.db", create=True) as store:
        yield store


def test_an_empty_store_has_no_figure_and_no_claim_of_coverage(store):
    found = answer("trends", "--db", store.name)
    assert (found["runs"], found["weeks"], found["traffic"]["total"], found["uncovered"]) == (
        [],
        [],
        None,
        None,
    )
    assert "There are none yet" in run_command("trends", "--db", store.name).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is not a suite"),
        (["-k", "3"], r"no pass\^3: these runs go from pass\^1 to pass\^2"),
        (["--job", "refund"], "has the job 'refund'. There is cancel."),
        (["--job", "cancel", "--json"], "every job"),
    ],
)
def test_what_cannot_be_shown_is_refused(store, arguments, message):
    made_run(store, scenarios("PP"))
    with pytest.raises(RunbackError, match=message):
        run_command("trends", "--db", store.name, *arguments)
