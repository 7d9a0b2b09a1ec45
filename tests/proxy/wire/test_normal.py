import pytest

from runback_proxy.messages import Message, Reasoning, Text, ToolCall, ToolResult
from runback_proxy.wire.normal import normal_form


def form(*parts, role="assistant"):
    return normal_form(Message(role, tuple(Text(p) if isinstance(p, str) else p for p in parts)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["a b"], [" a b\n"]),
        (["a", "b"], ["a\n\nb"]),
        (["a"], [Reasoning("hm", "chat"), "a"]),
        (["a b"], ["<think>1</think>a <think>2</think>b"]),
        (["a"], ["hm</think>a"]),
        (["a"], [ToolCall("s", "search", "{}", True), ToolResult("s", "x", provider_run=True), "a"]),
        ([ToolCall("1", "f", '{"a": 1.0, "b": "é"}')], ["", ToolCall("2", "f", '{"b":"\\u00e9","a":1}')]),
        ([ToolCall("1", "f", "")], [ToolCall("1", "f", "{}")]),
    ],
)
def test_echoes_are_the_same(one, other):
    assert form(*one) == form(*other)


def test_what_differs_stays_different():
    forms = [
        form("a"),
        form("b"),
        form("a", role="user"),
        form("a\ud800", role="user"),
        form(ToolResult("1", "a"), role="tool"),
        form(ToolResult("1", "b"), role="tool"),
        form(ToolCall("1", "f", "{}")),
        form(ToolCall("1", "g", "{}")),
        form(ToolCall("1", "f", '{"a": 1}')),
        form(ToolCall("1", "f", '{"a":')),
        form(ToolCall("1", "f", "[" * 900 + "]" * 900)),
        form(ToolCall("1", "f", "{}"), ToolCall("2", "f", "{}")),
    ]
    assert len(set(forms)) == len(forms)
