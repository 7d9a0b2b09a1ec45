import re
import time

from playwright.sync_api import expect

from runback.web.pages import trends
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from tests.support.made_history import made_run, scenarios, visits
from tests.support.made_pilots import HOSTILE, Page
from tests.support.web import running_app


def settled(app, path="/trends"):
    deadline = time.monotonic() + 60
    while 'data-refresh="1"' in (response := app.get(path)).text and time.monotonic() < deadline:
        time.sleep(0.1)
    return response


def test_the_page_fits_a_phone_and_leads_to_a_job_and_its_conversations(db, suite, page):
    with Store.open(db, create=True) as store:
        store.add(visits((3, "cancel", "success", 1), (1, "hand off", "unknown", 15)))
        mine(store, suite, Selection(outcome="success"))
        made_run(store, scenarios("PP", job="cancel rental"), folder=suite)
        made_run(store, scenarios("PF", job="cancel rental"), folder=suite, model="small")
    with running_app(db, suite) as app:
        page.set_viewport_size({"width": 400, "height": 800})
        page.goto(f"{app.url}/trends")
        expect(page.get_by_text("No scenario covers 1 job: 25% of the traffic.")).to_be_visible()
        expect(page.locator(".change title")).to_have_text("model: big → small")
        expect(page.get_by_role("row", name="2025-W02")).to_contain_text("no traffic")
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        uncovered = page.get_by_role("link", name="hand off").last.get_attribute("href")
        page.get_by_role("link", name="pass^1").click()
        page.get_by_role("link", name="cancel rental").first.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("cancel rental")
        expect(page.locator(".timeline > svg").first).to_contain_text("pass^1 is 0.500")
        page.goto(app.url + uncovered)
        expect(page.locator("a.row")).to_have_count(1)
        expect(page.locator("a.row")).to_have_attribute("href", re.compile("talk-3"))


def test_a_large_store_is_read_only_when_asked(app, monkeypatch):
    monkeypatch.setattr(trends, "_READ_UNASKED", 2)
    monkeypatch.setattr(trends, "_READ_HERE", 2)
    assert "This takes a pass over all 3 conversations" in settled(app).text
    app.post("/trends")
    assert "0 of 3" in settled(app).text


def test_a_suite_that_does_not_load_keeps_its_runs_and_names_stay_text(app, store, suite, monkeypatch):
    monkeypatch.setattr(trends, "_READ_UNASKED", 0)
    suite.mkdir()
    (suite / "suite.yaml").write_text("version: [")
    made_run(store, scenarios("P", job=HOSTILE), folder=suite)
    run = made_run(store, scenarios("P", job=HOSTILE), folder=suite, model=HOSTILE)
    shown = Page(settled(app).text)
    assert run.id in shown.text
    assert "suite.yaml" in shown.text
    assert "<script>alert(1)" in shown.text
    assert "onerror" not in dict(shown.attributes)
    assert [app.get(f"/trends?k={k}").status_code for k in ("0", "9", "x")] == [404] * 3


def test_figures_that_a_label_has_outdated_say_so(app, store, monkeypatch):
    assert 'id="outdated"' not in settled(app).text
    monkeypatch.setattr(trends, "_READ_UNASKED", 0)
    store.label({next(iter(store.summaries())).id: "failure"})
    assert 'id="outdated"' in app.get("/trends").text
    app.post("/trends")
    page = settled(app).text
    assert 'id="outdated"' not in page and "1 of 3" in page
