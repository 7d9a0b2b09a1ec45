import os
import shutil

import pytest

from runback_proxy.store.store import Store
from tests.support.web import cancellations, running_app


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        store.add(cancellations(3))
        yield store


@pytest.fixture
def suite(tmp_path):
    return tmp_path / "suite"


@pytest.fixture
def app(store, suite):
    with running_app(store.name, suite) as client:
        yield client


# Playwright holds an event loop in this thread, which must be gone before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    # `make check-lowest` runs other tests of this folder, without Playwright.
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test if a page breaks its own policy, throws, or asks for anything from elsewhere."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
    assert not faults
