"""What the content blocks of all three APIs share: `data:` URLs, and results that come as a list."""

from collections.abc import Callable, Sequence

from runback_proxy.messages import Part, Text, Verbatim
from runback_proxy.wire.fields import without

Layout = list[Verbatim | None]


def data_url(media_type: str, data: str) -> str:
    return f"data:{media_type};base64,{data}"


def split_data_url(source: str) -> tuple[str, str] | None:
    """The media type and the base64 data, or None for any other source."""
    if not source.startswith("data:"):
        return None
    media_type, found, data = source[5:].partition(";base64,")
    return (media_type, data) if found else None


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://", "data:"))


def split_blocks(
    blocks: list[Verbatim], decode: Callable[[Verbatim], Part]
) -> tuple[str, list[Part], Layout]:
    """The text, the other parts, and a layout from which `join_blocks` makes the same list again."""
    parts = [decode(block) for block in blocks]
    texts = [part.text for part in parts if isinstance(part, Text)]
    # Nearly always there is one text, and then it is not kept twice.
    dropped = {"text"} if len(texts) == 1 else set()
    layout: Layout = [
        without(block, dropped) if isinstance(part, Text) else None
        for block, part in zip(blocks, parts, strict=True)
    ]
    return "\n".join(texts), [part for part in parts if not isinstance(part, Text)], layout


def join_blocks(
    text: str, others: Sequence[Verbatim], layout: Layout | None, text_type: str
) -> str | list[Verbatim]:
    if layout is not None:
        texts = [{"text": text} | block for block in layout if block is not None]
        # The result may have been edited since it was split.
        if "\n".join(block["text"] or "" for block in texts) == text and len(texts) + len(others) == len(
            layout
        ):
            next_text, next_other = iter(texts), iter(others)
            return [next(next_other if block is None else next_text) for block in layout]
    if not others:
        return text
    return [*([{"type": text_type, "text": text}] if text else []), *others]
