import itertools
import re
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from aiohttp import web
from msgspec.structs import replace
from playwright.sync_api import expect

from runback_proxy.store.pruning import prune
from runback_proxy.store.store import Store
from tests.support.exchanges import said, user
from tests.support.proxy import running_proxy, wait_for
from tests.support.servers import serving
from tests.support.web import cancellations, press, running_app

OUTCOMES = {"s": "success", "f": "failure"}
LIVE = [f"live-{number}" for number in range(6)]
MARKED = "id => document.readyState == 'complete' && document.querySelector('.done code')?.textContent == id"


async def greet(_request):
    return web.json_response({"choices": [{"index": 0, "message": said("Hello"), "finish_reason": "stop"}]})


@contextmanager
def customers_calling(proxy):
    """They take turns to say more. Yields the list of their calls, which grows."""
    sent, stop = [], threading.Event()

    def call():
        histories = {name: [] for name in LIVE}
        with httpx.Client(base_url=proxy.base_url, trust_env=False, timeout=60) as client:
            for name in LIVE * 100:
                histories[name].append(user(f"I am {name}"))
                body = {"model": "m", "messages": histories[name]}
                headers = {"x-runback-conversation": name}
                sent.append(client.post("/chat/completions", json=body, headers=headers).raise_for_status())
                histories[name].append(said("Hello"))
                if stop.wait(0.5) and len(sent) >= len(LIVE):
                    return

    thread = threading.Thread(target=call)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()


def shown_on(page):
    heading = page.locator("h1").inner_text()
    return heading.split()[1] if heading.startswith("Conversation") else None


def read_and_press(page, key):
    page.clock.fast_forward(1000)
    page.keyboard.press(key)


def test_two_reviewers_label_forty_while_traffic_arrives_and_one_is_pruned(browser, db, suite, tmp_path):
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(db, create=True))
        store.add(cancellations(40))
        upstream = stack.enter_context(serving(greet))
        proxy = stack.enter_context(running_proxy(f"{upstream}/v1", tmp_path, db=db))
        # An app each, so that only the store can keep them apart.
        apps = [stack.enter_context(running_app(db, suite)) for _ in range(2)]
        pages = [stack.enter_context(browser.new_context()).new_page() for _ in apps]
        meant = {}
        with customers_calling(proxy) as sent:
            wait_for(lambda: store.count() > 40)
            for page, app in zip(pages, apps, strict=True):
                page.clock.install()
                page.goto(f"{app.url}/review")
            for turn in itertools.count():
                if not (open_now := {page: name for page in pages if (name := shown_on(page))}):
                    break
                assert len(set(open_now.values())) == len(open_now), "both were dealt the same one"
                if turn == 5:
                    # It begins another's id, as T-17 does T-170.
                    pruned = open_now.pop(pages[0])
                    store.add([replace(cancellations(1)[0], id=f"{pruned}00")])
                    prune(store, [pruned])
                    read_and_press(pages[0], "f")
                    expect(pages[0].get_by_role("alert")).to_contain_text("no longer in the store")
                    assert store.summary(f"{pruned}00").outcome == "unknown"
                    press(pages[0], "j")
                for (page, name), key in zip(open_now.items(), "sf" if turn % 3 else "fs", strict=False):
                    assert name not in meant and name.startswith("talk-")
                    meant[name] = OUTCOMES[key]
                    read_and_press(page, key)
                # Both labels are on their way at once.
                for page, name in open_now.items():
                    page.wait_for_function(MARKED, arg=name)
        wait_for(lambda: sum(summary.calls for summary in store.summaries()) == len(sent))
        stored = {summary.id: summary.outcome for summary in store.summaries()}
        assert len(meant) == 40
        assert stored == meant | dict.fromkeys(LIVE, "unknown")
        assert {len(store.history(name).history) for name in meant} == {1}
        expect(pages[0].locator("main")).to_contain_text("Still under way")


def test_a_double_tap_labels_only_what_was_read(page, app, store):
    page.clock.install()
    page.goto(f"{app.url}/review")
    page.wait_for_selector("[data-wary]", state="detached")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    posts = []
    page.on("request", lambda sent: sent.method == "POST" and posts.append(sent.url))
    with page.expect_navigation():
        page.keyboard.press("s")
        page.keyboard.press("s")
    for _ in ("a finger", "that goes on", "drumming"):
        page.clock.run_for(300)
        page.keyboard.press("s")
    page.clock.run_for(600)
    press(page, "f")
    assert len(posts) == 2
    assert [summary.outcome for summary in store.summaries()] == ["success", "failure", "unknown"]


@pytest.mark.parametrize("path", ["/", "/conversations/talk-0"])
def test_a_page_that_has_lost_its_server_says_so(page, store, suite, path):
    page.clock.install()
    with running_app(store.name, suite) as app:
        page.goto(app.url + path)
    page.clock.run_for(31_000)
    expect(page.locator("#trouble")).to_contain_text("lost its server")


def test_a_form_that_fails_leaves_the_page_and_can_be_sent_again(page, store, suite):
    with running_app(store.name, suite, token="sesame") as app:
        page.goto(f"{app.url}/conversations/talk-0")
        page.get_by_label("RUNBACK_TOKEN").fill("sesame")
        press(page, "Enter")
        page.wait_for_selector("[data-wary]", state="detached")
        cookies, trouble = page.context.cookies(), page.locator("#trouble")
        page.context.set_offline(True)
        page.keyboard.press("s")
        expect(trouble).to_contain_text(re.compile("lost its server.*may not have been saved"))
        page.context.set_offline(False)
        page.context.clear_cookies()
        page.keyboard.press("s")
        expect(trouble).to_contain_text("You are signed out")
        page.context.add_cookies(cookies)
        press(page, "s")
        expect(trouble).to_be_hidden()
    assert store.summary("talk-0").outcome == "success"
