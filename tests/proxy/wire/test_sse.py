import pytest

from runback_proxy.wire import sse


@pytest.mark.parametrize(
    "body",
    [
        'data: {"a": "é\u2028"}\n\n',
        'data:{"a": "é\u2028"}\r\n\r\n',
        'data: {"a": "é\u2028"}\r\r',
        '\ufeff: hello\n\n\nid: 1\nretry: 5\ndata: {"a":\n: between\ndata: "é\u2028"}\n\n',
        'event: ping\ndata: ping\n\ndata\n\ndata: {"a": "é\u2028"}\n\n',
        'data: {"a": "é\u2028"}',
        'data: {"a": "é\u2028"}\n\ndata: {"a": "cu',
    ],
)
def test_every_spelling_gives_the_same_event(body):
    assert list(sse.payloads(body.encode())) == [("", {"a": "é\u2028"})]


def test_a_cut_inside_a_character_loses_only_that_event():
    body = 'data: {"n": 1}\n\ndata: {"a": "é'.encode()[:-1]
    assert list(sse.payloads(body)) == [("", {"n": 1})]


def test_a_damaged_event_in_the_middle_is_not_passed_over():
    with pytest.raises(ValueError, match="not valid JSON"):
        list(sse.payloads(b'data: {"a\n\ndata: {}\n\n'))


def test_what_is_written_reads_back():
    assert list(sse.payloads(sse.typed_event("x", a="1\n\n2\ud800"))) == [
        ("x", {"type": "x", "a": "1\n\n2\ud800"})
    ]
