import html
import re
import shutil

import pytest
from msgspec.structs import replace

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.search import is_due
from runback_proxy.store.selection import Selection
from runback_proxy.store.splits import places
from runback_proxy.store.store import Store
from runback_proxy.telemetry.turns import turns_of
from runback_proxy.traffic import Call, Conversation
from runback_replay.mining.miner import mine
from runback_replay.pilots.record import PilotRecord, add_pilot
from runback_replay.runs.repository import RunRepository
from tests.support import bike_hire
from tests.support.exchanges import calls_of
from tests.support.proxy import wait_for
from tests.support.replaying import replay
from tests.support.web import NOON, cancellations, links, running_app


def test_empty_pages_say_what_to_do_and_a_store_may_come_later(db, suite):
    hints = {"/": "runback serve", "/conversations": "runback import", "/review": "runback serve"}
    with running_app(db, suite) as app:
        for _ in ("no store", "an empty one"):
            for path, hint in (hints | {"/scenarios": "runback mine"}).items():
                assert hint in app.get(path).text
            assert app.get("/runs").status_code == 200
            Store.open(db, create=True).close()
        assert "runback replay" in app.get("/runs").text
        with Store.open(db) as store:
            store.add(cancellations(1))
        assert app.get("/review").url.path == "/conversations/talk-0"


def test_traffic_shows_unknown_as_unknown_and_counts_jobs_in_the_background(app, store):
    wait_for(lambda: "cancel rental" in app.get("/").text, 120)
    store.add([Conversation(id="bare", messages=(), started=NOON, calls=(Call(id="imported"),))])
    unknown = re.compile(r"<h3>(\w+)</h3><strong>unknown<")
    wait_for(lambda: unknown.findall(app.get("/").text) == ["Cost", "Latency", "Errors"])
    assert not places(store)


def test_the_app_indexes_by_itself(store, suite):
    store.add(cancellations(140))
    with running_app(store.name, suite) as app:
        assert len(links(app.get("/conversations?search=r1139"), '"row"')) == 1
        wait_for(lambda: not is_due(store.database), 120)
        assert len(links(app.get("/conversations?search=r1139"), '"row"')) == 1


def test_paging_and_review_keep_the_filters(app, store):
    store.add(cancellations(70))
    first = app.get("/conversations?search=TANDEM&since=2025-03-01T12:10")
    second = app.get(links(first, 'data-key="n"')[0])
    assert [len(links(page, '"row"')) for page in (first, second)] == [50, 10]
    assert not links(second, 'data-key="n"') and not links(first, 'data-key="p"')
    assert links(app.get(links(second, 'data-key="p"')[0]), '"row"') == links(first, '"row"')
    labelled = app.post("/review/label?id=talk-19&search=R101", data={"outcome": "success"})
    assert (labelled.url.path, labelled.url.params["search"]) == ("/conversations/talk-18", "R101")


def test_bad_requests_are_explained(app):
    for path, status, message in [
        ("/conversations?since=soon", 400, "cannot read &#39;soon&#39; as a time"),
        ("/conversations?search=%ff%00", 200, "No conversation matches"),
        ("/conversations/talk", 404, "fits several conversations"),
        ("/conversations?older=gone", 404, "There is no conversation"),
        ("/runs/pilot-0", 404, "no pilot"),
        ("/runs?limit=many", 404, "no such page"),
    ]:
        response = app.get(path)
        assert (response.status_code, message in response.text) == (status, True), path
    assert app.post("/review/label?id=talk-0", data={"outcome": "maybe"}).status_code == 400


def test_any_id_can_be_opened_labelled_and_undone(app, store):
    for name in ("..", "a/b c?d#e%2f", "é\x00\ud83d"):
        store.add([replace(cancellations(1)[0], id=name, started=None)])
        opened = app.get(links(app.get("/conversations"), '"row"')[0])
        action = html.unescape(re.search(r'action="(/review/label[^"]*)', opened.text)[1])
        labelled = app.post(action, data={"outcome": "failure"})
        assert store.summary(name).outcome == "failure"
        app.post(html.unescape(re.search(r'action="(/review/undo[^"]*)', labelled.text)[1]))
        assert store.summary(name).outcome == "unknown"


def test_a_conversation_in_which_nothing_was_said_has_every_page(app, store):
    store.add([Conversation(id="silent", messages=())])
    assert "no message from a customer" in app.get("/conversations").text
    assert app.get("/conversations/silent").status_code == 200
    assert app.post("/scenarios?id=silent").url.path.startswith("/scenarios/talk-only")


def test_a_conversation_links_each_turn_to_its_trace(store, suite):
    Recorder(store).record(calls_of(bike_hire.cancellation("R3000")))
    conversation = next(store.conversations(Selection(search="R3000")))
    with running_app(store.name, suite, trace_url="http://localhost/t/{trace}") as app:
        shown = links(app.get(f"/conversations/{conversation.id[:8]}"), "trace")
    assert shown == [f"http://localhost/t/{turn.trace_id}" for turn in turns_of(conversation)]
    assert len(shown) == 3


@pytest.mark.anyio
async def test_a_pilots_failed_trial_can_stand_beside_the_baselines_pass(app, store, suite):
    mine(store, suite, Selection(task="1"))
    runs = []
    for name, agent in (("today", bike_hire.good_agent), ("idle", lambda _: bike_hire.says("No."))):
        with bike_hire.model_server(agent) as server:
            results = await replay(store, bike_hire.settings_for(suite, server.url, name=name))
        runs.append(replace(results.run, pilot="pilot-1"))
        RunRepository(store).update(runs[-1])
    add_pilot(store, PilotRecord(id="pilot-1", created=runs[0].created, runs=tuple(run.id for run in runs)))
    assert links(app.get("/runs"), '"row"') == ["/runs/pilot-1"]
    (failed,) = links(app.get("/runs/pilot-1"), "cell fail")
    assert "<h4>The recording" in app.get(failed).text
    assert "<h4>Trial 1 of today" in app.get(f"{failed}?beside=pass").text
    shutil.rmtree(suite)
    assert "<h4>Trial 1 of today" in app.get(failed).text
