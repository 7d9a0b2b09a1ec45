import asyncio
import json
import shutil

import pytest
from msgspec.structs import replace

from runback_proxy.store.store import Store
from runback_replay.pilots.gates import Gate
from runback_replay.pilots.running import plan_pilot, run_pilot
from runback_replay.reports.writing import write_report
from runback_replay.runs.scheduler import execute
from tests.support.bike_hire import (
    ASK_CONSENT,
    PROMPT,
    cancellation,
    good_agent,
    mine_suite,
    model_server,
    says,
    settings_for,
)


def agent(body):
    """Under its new prompt, it only says that it has cancelled."""
    shirks = "Be quick." in body["messages"][0]["content"] and "Yes" in body["messages"][-1]["content"]
    return says("Done <b>already</b>.") if shirks else good_agent(body)


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pilot")
    suite = mine_suite(folder, [cancellation(f"R{1000 + n}") for n in range(8)])

    async def run():
        shared = settings_for(suite, server.url, trials=2)
        arms = {"today": shared.agent, "quick": replace(shared.agent, prompt=f"{PROMPT}\nBe quick.")}
        return await run_pilot(store, await plan_pilot(shared, arms, [Gate("regression")]), execute)

    with model_server(agent) as server, Store.open(str(folder / "runs.db"), create=True) as store:
        results = asyncio.run(run())
        write_report(store, results, folder / "report.html")
    return folder, results, len(server.agent)


def test_it_writes_each_file_and_prints_json_alone(cli, pilot, tmp_path):
    folder, results, calls = pilot
    done = cli("report", "--db", folder / "runs.db", "--out", "r.html", "--out", "r.json", "--json")
    report = json.loads(done.stdout)
    assert report == json.loads((tmp_path / "r.json").read_text())
    assert report["id"] == results.pilot.id and report["gates"][0]["status"] == "failed"
    assert sum(arm["spend"]["agent"]["calls"] for arm in report["arms"].values()) == calls
    assert (tmp_path / "r.html").read_text() == (folder / "report.html").read_text()


def test_one_arm_is_reported_as_a_run_in_markdown(cli, pilot):
    folder, results, _ = pilot
    text = cli("report", results.arms[1].run.id, "--db", folder / "runs.db").stdout
    assert text.startswith("## The agent passes 0% of trials") and 'expected "cancelled"' in text


def test_a_bad_name_is_refused_before_anything_is_written(cli, pilot, tmp_path):
    done = cli("report", "--db", pilot[0] / "runs.db", "--out", "r.md", "--out", "r.pdf", code=2)
    assert "r.pdf" in done.stderr and not (tmp_path / "r.md").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_it_reads_in_a_browser_with_no_network(pilot):
    from playwright.sync_api import sync_playwright

    address = (pilot[0] / "report.html").as_uri()
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        heard = []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.goto(address)
        assert heard == [address]
        assert page.inner_text("h1").startswith("quick is worse than today")
        assert page.locator("h2").all_inner_texts()[-2:] == ["Set-up", "What this can't tell you"]
        assert page.locator(".added").all_inner_texts() == ["+Be quick."]
        first = page.locator(".exhibit").first
        assert "cancel_rental" in first.locator(".marked").first.inner_text()
        assert first.inner_text().count(ASK_CONSENT) == 2 and "Done <b>already</b>." in first.inner_text()
        assert '"cancelled"\t"booked" (unchanged)' in first.locator(".states").inner_text()

        def paper(**media):
            page.emulate_media(**media)
            return page.evaluate("getComputedStyle(document.body).backgroundColor")

        assert paper(color_scheme="light") != paper(color_scheme="dark")
        assert paper(media="print") == "rgb(255, 255, 255)" and first.locator(".marked").first.is_visible()
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
