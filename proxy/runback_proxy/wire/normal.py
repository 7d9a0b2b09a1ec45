"""The form in which messages are compared, since SDKs rarely send a reply back as they received it."""

from runback_proxy import jsontext
from runback_proxy.messages import Message, Refusal, Text, ToolCall, ToolResult
from runback_proxy.wire.fields import parse


def normal_form(message: Message) -> bytes:
    """The role, the text, and each tool's name and parsed arguments.

    Reasoning, `<think>` blocks, ids, media, tools that the provider ran, and whitespace at the ends do not
    count. In a reply no whitespace counts, as each SDK joins a reply's blocks in its own way.
    """
    text = ""
    calls: list[str] = []
    for part in message.parts:
        if isinstance(part, (Text, Refusal)):
            text += part.text
        elif isinstance(part, ToolResult):
            if not part.provider_run:
                text += part.content
        elif isinstance(part, ToolCall) and not part.provider_run:
            calls += (part.name, _arguments(part.arguments))
    if message.role != "assistant":
        return f"{message.role} {text.strip()}".encode(errors="surrogatepass")
    said = _without_thinking(text).encode(errors="surrogatepass").translate(None, b" \t\r\n")
    # The line break cannot be in `said`, so text cannot pass for a call.
    return b"assistant " + said + b"\n" + (jsontext.dumps(calls).encode() if calls else b"")


def _arguments(text: str) -> str:
    try:
        value = parse(text)
    except ValueError:
        return text.strip() or "{}"
    return "{}" if value is None else jsontext.canonical(value)


def _without_thinking(text: str) -> str:
    if "</think>" not in text:
        return text
    *thoughts, rest = text.split("</think>")
    # A template may supply the opening tag, so that the reply has only the closing one.
    return "".join(piece.partition("<think>")[0] for piece in thoughts if "<think>" in piece) + rest
