import pytest

from tests.support.proxy import running_proxy, wait_for
from tests.support.raw_http import Upstream


@pytest.fixture(scope="session")
def upstream():
    """Each test sets its `handler`."""
    with Upstream() as server:
        yield server


@pytest.fixture(scope="session")
def proxy(upstream, tmp_path_factory):
    with running_proxy(f"{upstream.origin}/api/v1", tmp_path_factory.mktemp("proxy")) as running:
        wait_for(lambda: running.status()["recording"])
        yield running


@pytest.fixture
def seen(upstream):
    """The requests that reach the upstream, which answers each with an empty object."""
    requests = []

    def handle(request):
        requests.append(request)
        request.answer({})

    upstream.handler = handle
    return requests
