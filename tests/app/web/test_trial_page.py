import asyncio
import re

import pytest
from msgspec.structs import replace

from runback_proxy.store.selection import Selection
from runback_replay.basics import yamlfile
from runback_replay.mining.miner import mine
from runback_replay.pilots.gates import parse_gates
from runback_replay.pilots.record import add_pilot
from runback_replay.pilots.results import load_pilot_or_run
from runback_replay.pilots.running import plan_resume, plan_single, run_pilot
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.scheduler import execute
from runback_replay.suites.suite import load_suite
from tests.app.web.test_checked_saving import text_of
from tests.support import bike_hire
from tests.support.made_pilots import made_pilot


@pytest.fixture
def file(store, suite):
    mine(store, suite, Selection(task="1"))
    return next((suite / "scenarios").iterdir())


def edit(file, **keys):
    file.write_text(yamlfile.edit(file, {(key,): value for key, value in keys.items()}))


def replayed(store, suite, gates=()):
    async def replay(url):
        gated = parse_gates(gates, trials=1, arms=1)
        plan = await plan_single(bike_hire.settings_for(suite, url), load_suite(suite), gated)
        return (await run_pilot(store, plan, execute)).arms[0].run

    with bike_hire.model_server() as server:
        return asyncio.run(replay(server.url))


def test_the_comparison_is_the_graders_and_outlasts_an_edit(app, store, suite, file):
    edit(
        file,
        expect={"ignore": ["rentals.*.status"], "assert": [{"path": "rentals.*.bike", "equals": "racer"}]},
    )
    address = f"/runs/{replayed(store, suite).id}/{file.stem}/1"
    rows = '≠rentals.R1001.bike "racer""tandem" (unchanged) ·rentals.R1001.status ignored'
    file.write_text(f"# A comment changes nothing.\n{file.read_text()}")
    edit(file, source={"reviewed": True})
    assert rows in text_of(app.get(address)) and 'id="changed"' not in app.get(address).text
    (suite / "expect.yaml").write_text("version: 2\nall: {skip: [assert]}")
    page = text_of(app.get(address))
    assert rows in page and "has changed since this run: what is expected." in page
    file.rename(file.with_name("other.yaml"))
    edit(file.with_name("other.yaml"), id="other")
    assert "no longer in the suite" in text_of(app.get(address))


def test_an_earlier_run_says_only_what_is_known(app, store, suite, file):
    edit(file, source={"outcome": "failure"})
    run, repository = replayed(store, suite), RunRepository(store)
    trial = repository.trial(run, file.stem, 1)
    old = replace(run, id="run-old", scenarios=(replace(run.scenarios[0], digests={}),))
    repository.add(old)
    repository.add_trials(old, [replace(trial, transcript=replace(trial.transcript, compared=None))])
    page = text_of(app.get(f"/runs/run-old/{file.stem}/1"))
    assert "has changed since this run is not known" in page and "The grader expected" not in page
    assert 'rentals.R1001.status"cancelled"' in page and "came from a failure" in page
    assert "Correct it" in page
    edit(file, source={"outcome": "failure", "reviewed": True})
    page = text_of(app.get(f"/runs/run-old/{file.stem}/1"))
    assert "It has been reviewed since" in page and "Correct it" not in page


def test_a_replay_keeps_its_gates(app, store, suite, file):
    run = replayed(store, suite, ["pass^1=0.99"])
    assert re.search(r'<ul class="gates">.*pass\^1=0.99', app.get(f"/runs/{run.id}").text, re.DOTALL)
    resumed = plan_resume(load_pilot_or_run(store, run.id), run.settings.limits, load_suite(suite))
    assert list(map(str, resumed.pilot.gates)) == ["pass^1=0.99"]


def test_next_walks_every_arms_failures_in_the_grids_order(app, store):
    results = made_pilot(store, {"a": ["PF", "PP", "FF"], "b": ["PE", "FF", "PF"]})
    pilot = results.pilot
    add_pilot(store, pilot)
    for arm in results.arms:
        RunRepository(store).update(replace(arm.run, pilot=pilot.id))
    page = app.get(f"/runs/{pilot.id}")
    assert "1 trial ended in an error" in text_of(page) and f"runback pilot --resume {pilot.id}" in page.text
    cells = re.findall(r'<a class="cell (?:fail|error)" href="([^"]+)"', page.text)
    walked = cells[:1]
    for place in range(1, 8):
        page = app.get(walked[-1]).text
        assert f"{place} of 7 that did not pass" in page
        walked += re.findall(r'href="([^"]+)" data-key="j"', page)
    assert walked == cells


def test_a_shortcuts_name_does_not_tell_the_arm_to_one_who_decides(app, store, suite, file):
    run, repository = replayed(store, suite), RunRepository(store)
    trial = repository.trial(run, file.stem, 1)
    steps = tuple(replace(step, shortcut="quick-look") for step in trial.transcript.steps)
    repository.add(fast := replace(run, id="run-fast"))
    repository.add_trials(fast, [replace(trial, transcript=replace(trial.transcript, steps=steps))])
    assert "quick-look" in app.get(f"/runs/run-fast/{file.stem}/1").text
    blind = app.get(re.search(r"/settle/run-fast/\w+", app.get("/settle/run-fast?which=all").text)[0])
    assert "cancel_rental" in blind.text and "quick-look" not in blind.text
