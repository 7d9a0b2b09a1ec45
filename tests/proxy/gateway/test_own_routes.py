import json

import pytest

from runback_proxy.gateway.access import Access
from runback_proxy.gateway.routing import RejectedRequest
from tests.support.playback import echo, question
from tests.support.proxy import wait_for
from tests.support.raw_http import send


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/runback/status"])
def test_own_routes_are_not_forwarded(proxy, seen, path):
    assert (send(proxy.port, path, method="GET").status, seen) == (200, [])


def test_labels_come_from_headers_or_the_base_url_and_an_outcome_follows_its_call(proxy, upstream):
    upstream.handler = echo
    base = "/conversation/ticket%2F7/agent/from-url/tags/eu,%20vip/v1"
    headers = {"x-runback-agent": "support", "x-runback-task": "refund"}
    send(proxy.port, f"{base}/chat/completions", question("label me"), headers).read()
    assert send(proxy.port, "/runback/conversations/ticket%2F7/outcome", {"outcome": "Success"}).status == 202
    proxy.wait_until_drained()
    (found,) = wait_for(lambda: [c for c in proxy.conversations() if c.task == "refund"])
    assert (found.outcome, found.agent, set(found.tags)) == ("success", "support", {"eu", "vip"})


@pytest.mark.parametrize("body", [b"", b"[", b"\xff", b'{"outcome": "great"}', b'{"outcome": 1}'])
def test_a_bad_outcome_is_told_the_right_form(proxy, body):
    response = send(proxy.port, "/runback/conversations/c/outcome", body)
    assert response.status == 400
    assert '{"outcome": "success"}' in json.load(response)["error"]["message"]


def test_a_web_page_cannot_post_an_outcome(proxy):
    page = {"origin": "https://shop.example"}
    assert send(proxy.port, "/runback/conversations/c/outcome", {"outcome": "success"}, page).status == 403


@pytest.mark.parametrize(
    ("token", "given"), [(None, b""), (None, b"Bearer None"), ("secret", b""), ("secret", b"Bearer secre")]
)
def test_beyond_loopback_own_routes_need_the_token(token, given):
    with pytest.raises(RejectedRequest) as refused:
        Access(token, loopback=False).check_own_route([(b"authorization", given)])
    assert refused.value.status == 401
