import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace
from playwright.sync_api import expect

from runback_proxy.store.selection import Selection
from runback_replay.mining.miner import mine
from runback_replay.runs.repository import RunRepository
from runback_replay.suites.suite import load_suite
from tests.support import bike_hire
from tests.support.replaying import replay
from tests.support.web import press, running_app

MARKUP = '"></textarea><img src=x onerror="document.title=1"><script>document.title=1</script><b id=planted>'


def outcomes(store):
    return [summary.outcome for summary in store.summaries()]


def run_with(store, suite, agent, trials=1):
    with bike_hire.model_server(agent) as server, ThreadPoolExecutor(1) as pool:
        settings = bike_hire.settings_for(suite, server.url, trials=trials)
        return pool.submit(asyncio.run, replay(store, settings)).result()


def cancels_another(body):
    reply = bike_hire.good_agent(body)
    return bike_hire.calls("cancel_rental", {"rental_id": "R7"}) if "cancel_rental" in str(reply) else reply


def test_reviewing_by_keyboard_with_undo(page, app, store):
    page.goto(f"{app.url}/conversations")
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.locator("h1")).to_contain_text("talk-2")
    expect(page.get_by_text('"status": "cancelled"')).to_be_hidden()
    page.keyboard.press("a")
    expect(page.get_by_text('"status": "cancelled"')).to_be_visible()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Mark as a failure")
    page.keyboard.press("f")
    page.keyboard.press("Escape")
    press(page, "s")
    press(page, "f")
    assert outcomes(store) == ["success", "failure", "unknown"]
    press(page, "u")
    press(page, "u")
    expect(page.locator("h1")).to_contain_text("talk-2")
    assert outcomes(store) == ["unknown"] * 3
    expect(page.get_by_role("status")).to_contain_text("Undone: marking this conversation as a success")
    for key in "jsfrs":
        press(page, key)
    expect(page.locator("h1")).to_have_text("Nothing left to review")
    assert outcomes(store) == ["success", "success", "failure"]


def test_making_a_scenario_and_correcting_it(page, app, suite):
    page.goto(f"{app.url}/conversations/talk-1")
    press(page, "m")
    brief, expected = page.locator("#customer"), page.locator("#expect")
    expect(expected).to_have_value(re.compile("R1001"))
    (file,) = (suite / "scenarios").iterdir()
    mined = file.read_text()

    brief.fill("customer:\n  # As she put it.\n  goal: Cancel my tandem.\n")
    expected.fill("expect:\n  state: {}\n  forbidd: [cancel_rental]\n")
    page.keyboard.press("Control+s")
    expect(page.get_by_role("alert")).to_have_text("Line 3. expect.forbidd: unknown key")
    expect(expected).to_be_focused()
    expect(brief).to_have_value(re.compile("As she put it"))
    assert file.read_text() == mined

    # The line with the mistake is selected.
    page.keyboard.insert_text("forbid: [cancel_rental]  # Too late to cancel.")
    press(page, "Control+Enter")
    expect(page.locator("h1 .badge")).to_have_text("✓ reviewed")
    (scenario,) = load_suite(suite).scenarios
    assert (scenario.customer.goal, scenario.source.reviewed) == ("Cancel my tandem.", True)
    assert [pattern.tool for pattern in scenario.expect.forbid] == ["cancel_rental"]
    for comment in (mined.splitlines()[0], "# As she put it.", "# Too late to cancel."):
        assert comment in file.read_text()


def test_a_run_is_live_and_its_failed_trial_stands_beside_the_recording(page, app, store, suite):
    mine(store, suite, Selection(task="1"))
    finished = run_with(store, suite, cancels_another, trials=2).run
    repository = RunRepository(store)
    trials = [repository.trial(finished, finished.scenarios[0].id, number) for number in (1, 2)]
    run = replace(finished, id="run-live", status="running")
    repository.add(run)
    page.goto(f"{app.url}/runs/run-live")
    expect(page.get_by_role("status")).to_contain_text("0 of 2 trials")
    repository.add_trials(run, trials)
    repository.update(replace(run, status="finished"))
    expect(page.locator("a.cell")).to_have_count(2)
    expect(page.locator(".chart svg[role=img]")).to_be_visible()
    with page.expect_download() as download:
        page.keyboard.press("d")
    assert "What this can" in download.value.path().read_text()

    page.locator("a.cell").first.click()
    recording, trial = page.locator(".side").nth(0), page.locator(".side").nth(1)
    expect(recording.locator(".marked summary").first).to_contain_text("cancel_rental(R1001)")
    expect(trial.locator(".marked summary").first).to_contain_text("cancel_rental(R7)")
    expect(trial.locator(".action", has_text="get_rental").locator(".tag")).to_have_text("recorded")
    expect(page.locator(".states .differs", has_text="R1001")).to_contain_text("unchanged")


def test_markup_is_shown_as_text(page, app, store, suite):
    dialogue = json.dumps(bike_hire.cancellation("R1009", MARKUP))
    for word in ("get_rental", "tandem", "Hello"):
        dialogue = dialogue.replace(word, json.dumps(MARKUP)[1:-1] if word != "tandem" else "<b id=planted>")
    odd = bike_hire.recording(json.loads(dialogue), MARKUP, tags=(MARKUP,), agent=MARKUP, model=MARKUP)
    store.add([odd])

    def check(*places):
        for place in places:
            expect(page.locator(place).first).to_contain_text(MARKUP[:30])
        assert page.locator("#planted, main img, main script").count() == 0
        assert page.title().endswith("Runback")

    page.goto(f"{app.url}/conversations")
    page.get_by_role("searchbox").fill(MARKUP)
    press(page, "Enter")
    check(".row", ".tag")
    page.locator(".row").click()
    check("h1", ".said.customer", ".action summary", ".facts")
    press(page, "m")
    check(".said.customer", ".action summary", "#customer")
    run = run_with(store, suite, lambda _: bike_hire.says(MARKUP)).run
    page.goto(f"{app.url}/runs")
    check(".passes")
    page.goto(f"{app.url}/runs/{run.id}/{run.scenarios[0].id}/1")
    check(".side:last-child .said.agent", ".action summary")


def test_signing_in_and_reviewing_need_no_script_and_fit_a_phone(browser, store, suite):
    phone = {"java_script_enabled": False, "viewport": {"width": 400, "height": 800}, "color_scheme": "dark"}
    with running_app(store.name, suite, token="open sesame") as app, browser.new_context(**phone) as context:
        page = context.new_page()
        page.goto(f"{app.url}/conversations/talk-0")
        page.get_by_label("RUNBACK_TOKEN").fill("open sesame")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("button", name="Failure")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
        page.get_by_role("button", name="Failure").click()
        expect(page.locator("h1")).to_contain_text("talk-2")
    assert outcomes(store) == ["unknown", "unknown", "failure"]
