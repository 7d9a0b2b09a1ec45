import json
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.pruning import prune
from runback_proxy.store.store import Store
from tests.support import bike_hire
from tests.support.exchanges import chat, said, user
from tests.support.proxy import wait_for
from tests.support.web import NOON, action, cancellations, links, running_app, text_of


def mark(app, page, outcome):
    return app.post(action(page, "/review/label"), data={"outcome": outcome})


def test_a_refusal_says_what_happened_and_shows_the_conversation_as_it_is(app, store):
    page = app.get("/conversations/talk-1")
    store.label({"talk-1": "success"})
    refused = mark(app, page, "failure")
    assert (refused.status_code, store.summary("talk-1").outcome) == (409, "success")
    assert "Not marked as a failure. It was marked as a success (with runback label" in text_of(refused)
    marked = mark(app, refused, "failure")
    assert "Marked talk-1" in text_of(marked)
    undone = text_of(app.post(action(marked, "/review/undo")))
    assert "Undone: marking this conversation as a failure. That left it a success" in undone
    assert "you · undone" in undone


def test_no_write_takes_the_start_of_an_id(app, store, suite):
    store.add([replace(cancellations(1)[0], id="talk-10")])
    page = app.get("/conversations/talk-1")
    prune(store, ["talk-1"])
    assert "talk-1 is no longer in the store" in text_of(mark(app, page, "failure"))
    prune(store, ["talk-0", "talk-2"])
    assert "only one whose id starts with it" in app.get("/conversations/talk").text
    assert app.post("/review/label?id=talk", data={"outcome": "success"}).status_code == 409
    assert app.post("/scenarios?id=talk").status_code == 400
    assert (store.summary("talk-10").outcome, suite.exists()) == ("unknown", False)


def test_review_these_keeps_the_outcome(app, store):
    store.label({"talk-0": "failure", "talk-1": "failure"})
    page = app.get(links(app.get("/conversations?outcome=failure"), 'data-key="r"')[0])
    for _ in range(2):
        page = mark(app, page, "failure")
    assert "Nothing left to review here" in page.text
    assert [len(store.history(f"talk-{n}").history) for n in range(3)] == [2, 2, 0]


def test_a_refused_action_is_marked_makes_its_job_and_is_dealt_early(app, store):
    dialogue = bike_hire.cancellation("R7")
    last = max(place for place, message in enumerate(dialogue) if message["role"] == "tool")
    dialogue[last] = dialogue[last] | {"content": "Error: the rental has begun"}
    store.add([bike_hire.recording(dialogue, "refused", outcome="unknown", started=NOON)])
    store.label({"talk-0": "success"})
    (job,) = wait_for(lambda: links(app.get("/"), "job=refused"))
    (listed,) = links(app.get(job), '"row"')
    page = app.get("/review")
    assert listed.startswith(page.url.path)
    assert "“refused change” has the fewest labels: 0 of 1" in text_of(page)
    summaries = re.findall(r"<summary><code><b>(\w+)(.*?)</summary>", page.text, re.DOTALL)
    assert [tool for tool, rest in summaries if "refused" in rest] == ["cancel_rental"]


def test_the_errors_chart_leads_to_the_conversations_of_each_bar(app, store):
    for name, at in (("early", 0), ("late", 40 * 86400)):
        calls = [chat([user(name)], reply, at, conversation=name) for reply in (None, said("Hi"))]
        Recorder(store).record(calls)
    found = wait_for(lambda: links(app.get("/?span=all"), "errors="))
    listed = [[row.partition("?")[0] for row in links(app.get(link), '"row"')] for link in found]
    early, late = "/conversations/early", "/conversations/late"
    assert listed == [[late, early], [early], [late]]
    assert len(links(app.get("/conversations?errors=any"), '"row"')) == 2


def test_a_search_shows_its_match(app, store):
    dialogue = bike_hire.cancellation("R7")
    next(m for m in dialogue if m["role"] == "tool")["content"] = json.dumps({"name": "<Müller>"})
    store.add([bike_hire.recording(dialogue, "m")])
    listed = app.get("/conversations?search=müller")
    for page in (listed, app.get(links(listed, '"row"')[0])):
        assert "&lt;<mark>Müller</mark>&gt;" in page.text


@pytest.mark.parametrize("how", ["deleted", "made anew", "restored", "copied over"])
def test_a_replaced_store_is_noticed_and_no_lost_label_is_reported(tmp_path, suite, how):
    db, other = tmp_path / "runback.db", tmp_path / "other.db"
    with Store.open(db, create=True) as store:
        store.add(cancellations(2))
    shutil.copy(db, other)
    with running_app(db, suite) as app:
        marked = mark(app, app.get("/review"), "success")
        assert "Marked talk-1" in text_of(marked)
        if how == "restored":
            other.replace(db)
        elif how == "copied over":
            shutil.copy(other, db)
        else:
            db.unlink()
        if how == "made anew":
            with Store.open(db, create=True) as store:
                store.add([replace(cancellations(1)[0], id="other")])
        again = text_of(app.get(marked.url))
        assert "The store was deleted or replaced" in again and "Marked" not in again
        answer = mark(app, marked, "failure")
    if how in ("deleted", "made anew"):
        assert (answer.status_code, "Marked" in answer.text) == (409, False)
        assert db.exists() == (how == "made anew")
    else:
        with Store.open(db) as store:
            assert [summary.outcome for summary in store.summaries()] == ["unknown", "failure"]


def test_a_deleted_store_that_something_holds_open_is_no_obstacle_to_the_next(store):
    Path(store.name).unlink()
    with Store.open(store.name, create=True) as new:
        new.add(cancellations(1))
        store.close()
        with Store.open(store.name) as reader:
            assert reader.count() == 1


def test_show_prints_the_history(cli, store):
    store.label({"talk-0": "failure"})
    store.label({"talk-0": "success"})
    printed = cli("show", "talk-0", "--db", store.name).stdout
    assert re.findall(r"UTC  (\w+), with runback label", printed) == ["failure", "success"]
