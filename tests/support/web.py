"""The web app on loopback, over a small store of bike-hire conversations."""

import html
import re
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import uvicorn

from runback.web.server import create_app
from runback.web.site import Settings
from runback_proxy.gateway.access import Access
from tests.support.bike_hire import cancellation, recording

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def cancellations(number):
    """`talk-0` is the oldest, and cancels rental R1000. None has a label."""
    return [
        recording(
            cancellation(f"R{1000 + n}"), str(n), outcome="unknown", started=NOON + timedelta(minutes=n)
        )
        for n in range(number)
    ]


@contextmanager
def running_app(db, suite, *, token=None, **settings):
    """Yields a client that posts as the app's own pages do. Its `url` is the app's root."""
    app = create_app(Settings(str(db), suite, Access(token, loopback=True), **settings))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        options = {"follow_redirects": True, "timeout": 60, "trust_env": False, "verify": False}
        try:
            with httpx.Client(base_url=url, headers={"origin": url}, **options) as client:
                client.url = url
                yield client
        finally:
            server.should_exit = True
            thread.join()


def press(page, key):
    """For a key that leads to another page. As a reader would, it waits until the page takes keys."""
    page.wait_for_selector("[data-wary]", state="detached")
    with page.expect_navigation():
        page.keyboard.press(key)


def action(response, path):
    """Where the page's first form that posts to `path` posts."""
    return html.unescape(re.search(rf'action="({path}(\?[^"]*)?)"', response.text)[1])


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def links(response, marked):
    tags = re.findall(r"<a [^>]*>", response.text)
    return [html.unescape(re.search(r'href="([^"]*)', tag)[1]) for tag in tags if marked in tag]
