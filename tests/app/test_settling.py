"""A person's verdicts, in the terminal and the web app, on pilots whose verdicts were chosen."""

import json
from itertools import pairwise

import pytest
from aiohttp import web
from msgspec.structs import replace

import runback
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.pilots.record import add_pilot
from runback_replay.pilots.results import load_pilot
from runback_replay.reports.blind import BlindTrials
from runback_replay.reports.model import Report
from runback_replay.reports.writing import render_report
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.run_settings import RebuiltAgentSettings
from tests.support.bike_hire import good_agent, model_server
from tests.support.in_process import run_command
from tests.support.made_pilots import HOSTILE, MODEL, Page, made_pilot
from tests.support.web import running_app

ARMS = {"incumbent": ["PP", "F?", "?E"], "challenger": ["P?", "??", "PF"]}


def stored(store, arms=ARMS, **fields):
    pilot = made_pilot(store, arms, **fields)
    add_pilot(store, pilot.pilot)
    for arm in pilot.arms:
        RunRepository(store).update(replace(arm.run, pilot=pilot.pilot.id))
    return pilot


def settle(store, *arguments):
    return run_command("settle", "pilot-1", *arguments, "--db", store.name).stdout


def handles(store, which="open"):
    return [trial["handle"] for trial in json.loads(settle(store, "--which", which, "--json"))]


def test_a_verdict_is_kept_beside_the_original_undone_exported_and_pruned(db, tmp_path):
    def command(*arguments):
        return run_command(*arguments, "--db", db)

    def passed():
        return sum(run["verdicts"].get("pass", 0) for run in json.loads(command("runs", "--json").stdout))

    with Store.open(db, create=True) as store:
        stored(store)
    [first, second] = [t["handle"] for t in json.loads(command("settle", "pilot-1", "--json").stdout)][:2]
    command("settle", "pilot-1", first[:6].upper(), "fail")
    command("settle", "pilot-1", first, "PASS", "--note", HOSTILE)
    command("settle", "pilot-1", second, "pass")
    assert passed() == 6
    command("settle", "pilot-1", second, "--undo")
    assert passed() == 5

    command("export", "--run", "pilot-1", "--out", tmp_path / "trials.jsonl")
    lines = map(json.loads, (tmp_path / "trials.jsonl").read_text().splitlines())
    [line] = [line for line in lines if line["settled"]]
    assert (line["verdict"], line["settled"]["note"]) == ("pass", HOSTILE)
    assert line["settled"]["original"]["verdict"] in ("inconclusive", "error")
    scored = command("score", tmp_path / "trials.jsonl", "--json")
    assert json.loads(scored.stdout)["people"] == {"settled": 1, "overruled": 0, "confirmed": 0}
    assert "people settled 1 open trial" in scored.stderr

    command("prune", "--run", "pilot-1")
    assert passed() == 0


def test_the_decision_counts_people_and_every_format_says_what_it_was_without_them(run_store):
    pilot = stored(run_store, {"today": ["PP"] * 40, "new": ["??"] * 39 + ["PF"]}, gates=["regression"])
    assert pilot.exit_code == 3
    trials = BlindTrials(run_store, "pilot-1")
    for trial in trials.chosen("open"):
        trials.decide(trial, "fail")
    trials.decide(trials.chosen("failed")[0], "pass")

    results = load_pilot(run_store, "pilot-1")
    assert (results.comparisons[1].decision, results.exit_code) == ("worse", 1)
    for suffix in (".md", ".html", ".json", ".xml"):
        text = render_report(run_store, results, suffix).replace("\\", "")
        assert "settled 78 open trials and overruled 1 verdict in new" in text
        assert "changed the result of regression (which was undecided)" in text
        assert "pass^1 is 1.000 in today, 0.013 in new, and new is undecided" in text
    assert [notice.title for notice in Report(results).banners] == ["People decided some trials"]
    runs = [arm.run.id for arm in pilot.arms]
    for command in (["compare", *runs], ["score", runs[1]], ["runs", runs[1]], ["leaderboard"]):
        assert "settled 78 open trials" in " ".join(
            run_command(*command, "--db", run_store.name).output.split()
        )


def test_a_resume_runs_an_errored_trial_again_unless_a_person_decided_it(cancel_suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = []
    with model_server(lambda body: answers[0](body)) as server:
        answers.append(lambda body: web.Response(status=500))
        run = runback.replay(cancel_suite, base_url=server.url, customer="script", trials=2, retries=0)
        first, second = json.loads(run_command("settle", "--json").stdout)
        run_command("settle", "last", first["handle"], "fail")
        answers[0] = good_agent
        resumed = runback.replay(resume=run.id, gates="pass^1=0.9")
    assert sorted(trial.verdict for trial in resumed.trials) == ["fail", "pass"]
    with pytest.raises(RunbackError, match="has no trial"):
        run_command("settle", "last", second["handle"], "fail")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["zz", "pass"], "has no trial 'zz'"),
        (["", "pass"], "has no trial ''"),
        (["--undo"], "takes a trial and no verdict"),
        (["--note", "x"], "goes with a verdict"),
        (["--scenario", "s9"], "has no scenario 's9'"),
    ],
)
def test_a_slip_changes_nothing(run_store, arguments, message):
    stored(run_store)
    with pytest.raises(RunbackError, match=message):
        settle(run_store, *arguments)


def test_nothing_that_is_shown_tells_the_arm(run_store, tmp_path):
    agent = RebuiltAgentSettings(MODEL, rename={"store": "write"})
    pilot = stored(
        run_store, {"incumbent": ["?"] * 12, "challenger": ["?"] * 12}, agents={"challenger": agent}
    )
    order = [trial._run.settings.name for trial in BlindTrials(run_store, "pilot-1").chosen("open")]
    assert sum(one != other for one, other in pairwise(order)) > 2

    shown = [settle(run_store)]
    with running_app(run_store.name, tmp_path) as app:
        listing = app.get(f"/settle/{pilot.arms[1].run.id}")
        shown += [str(listing.url), listing.text]
        for handle in handles(run_store)[:6]:
            shown += [app.get(f"/settle/pilot-1/{handle}").text, settle(run_store, handle, "--full")]
            shown.append(settle(run_store, handle, "--json"))
    for telltale in ("incumbent", "challenger", "run-0", "Be kind", "big"):
        assert telltale not in "".join(shown)
    trials = BlindTrials(run_store, "pilot-1")
    renamed = next(trial for trial in trials.chosen("all") if trial._run.settings.name == "challenger")
    assert [call.name for m in trials.view(renamed).messages for call in m.tool_calls] == [
        "a reason",
        "store",
    ]


def test_an_errors_words_are_left_out_as_they_may_name_a_model(run_store):
    stored(run_store, {"today": ["E"], "new": ["E"]}, text="small-model is down")
    assert "small-model" not in settle(run_store) + settle(run_store, "--json")


def test_in_the_web_app_a_verdict_leads_on_and_can_be_undone(run_store, tmp_path):
    pilot = stored(run_store, text=HOSTILE)
    first, second, *_ = handles(run_store)

    def decided():
        trials = (t for arm in pilot.arms for t in RunRepository(run_store).summaries(arm.run))
        return [(trial.grade.verdict, trial.settled.note) for trial in trials if trial.settled]

    with running_app(run_store.name, tmp_path) as app:
        assert "/settle/pilot-1" in app.get("/runs/pilot-1").text
        page = app.post(f"/settle/pilot-1/{first}", data={"verdict": "fail", "note": "<img src=x>"})
        assert (page.url.path, decided()) == (f"/settle/pilot-1/{second}", [("fail", "<img src=x>")])
        for path in ("/settle/pilot-1", f"/settle/pilot-1/{first}"):
            assert ("src", "x") not in Page(app.get(path).text).attributes
        assert "settled 1 open trial" in app.get("/runs/pilot-1").text
        assert app.post(f"/settle/pilot-1/{first}", data={"verdict": "error"}).status_code == 400
        assert app.get("/settle/pilot-1?which=some").status_code == 400
        assert app.get("/settle/pilot-1/zz").status_code == 404
        app.post(f"/settle/pilot-1/{first}", data={"verdict": "undo"})
    assert decided() == []
