"""Printing a dialogue: who said what, and each action with its result."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from runback.cli.terminal import console
from runback_replay.basics.wording import printable

if TYPE_CHECKING:
    from runback_proxy.messages import Message, Part, ToolCall

_SPEAKERS = {
    "system": ("prompt", "bold"),
    "user": ("customer", "bold cyan"),
    "assistant": ("agent", "bold green"),
    "tool": ("result", "yellow"),
}
_GUTTER = 10
_WIDEST = 110
_EXCERPT = 300


def print_messages(
    messages: "Sequence[Message]", *, notes: Mapping[int, str] | None = None, full: bool = False
) -> None:
    """`notes` adds a line under the message at a position. Long prompts and results need `full`."""
    from rich.text import Text

    out = console()
    width = max(min(out.width, _WIDEST) - _GUTTER, 20)
    for position, message in enumerate(messages):
        if position and message.role != "tool":
            out.print()
        speaker, colour = _SPEAKERS[message.role]
        blocks = [block for part in message.parts for block in _blocks(part, message.role, full)]
        blocks = blocks or [("(says nothing)", "dim")]
        if notes and position in notes:
            blocks.append((notes[position], "dim"))
        for text, style in blocks:
            for line in Text(printable(text), style).wrap(out, width, tab_size=4):
                shown = Text.assemble((speaker.ljust(_GUTTER), colour), line)
                shown.rstrip()
                out.print(shown, soft_wrap=True)
                speaker = ""


def _blocks(part: "Part", role: str, full: bool) -> Iterator[tuple[str, str]]:
    """A part's text and style, if it has anything to show."""
    from runback_proxy import messages

    def excerpt(text: str) -> str:
        if full or len(text) <= _EXCERPT + 40:
            return text
        return f"{' '.join(text[:_EXCERPT].split())}… ({len(text) - _EXCERPT:,} more characters)"

    match part:
        case messages.Text(text) if text.strip():
            yield (excerpt(text.strip()), "dim") if role == "system" else (text.strip(), "")
        case messages.Refusal(text):
            yield f"(refuses) {text}", "red"
        case messages.Reasoning(text) if text.strip():
            yield f"(thinks) {excerpt(text.strip())}", "dim italic"
        case messages.Media(kind, source, name):
            yield f"[{kind}: {name or ('attached' if source.startswith('data:') else source)}]", "dim"
        case messages.ToolCall():
            yield f"→ {_signature(part)}", "yellow"
        case messages.ToolResult(content=content, is_error=failed):
            yield f"← {'(error) ' * failed}{excerpt(content) or '(empty)'}", "red" if failed else "dim"
        case messages.Opaque(raw=raw):
            yield f"[{raw.get('type', 'other content')}]", "dim"


def _signature(call: "ToolCall") -> str:
    from runback_proxy import jsontext

    arguments = call.parsed()
    if arguments is None:
        return f"{call.name}({call.arguments})"
    return f"{call.name}({', '.join(f'{name}={jsontext.dumps(value)}' for name, value in arguments.items())})"
