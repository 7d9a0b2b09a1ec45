"""The `content` of a chat message, and reasoning in each of the spellings that chat servers use."""

from collections.abc import Sequence

from runback_proxy.messages import Media, Opaque, Part, Reasoning, Refusal, Text, Verbatim
from runback_proxy.wire.envelope import data_url, is_url, split_data_url
from runback_proxy.wire.fields import json_text, mappings, native, present, string, without, wrong

_THINK, _END_THINK = "<think>", "</think>"
_REASONING_TEXTS = ("reasoning", "reasoning_content")


def decode_content(content: object, *, assistant: bool) -> list[Part]:
    if isinstance(content, str):
        return _split_thinking(content) if assistant and _THINK in content[:40] else [Text(content)]
    if isinstance(content, list):
        return [decode_block(block) for block in as_blocks(content)]
    if content is None:
        return []
    raise wrong(content, "`content`", "text, a list of parts or null")


def as_blocks(content: list[object]) -> list[Verbatim]:
    return mappings([{"type": "text", "text": b} if isinstance(b, str) else b for b in content], "`content`")


def _split_thinking(content: str) -> list[Part]:
    before, _, rest = content.partition(_THINK)
    if before.strip():
        return [Text(content)]
    thought, end, rest = rest.partition(_END_THINK)
    said = rest.lstrip()
    tags = {"field": "think", "before": before + _THINK, "after": end + rest[: len(rest) - len(said)]}
    return [Reasoning(thought, "chat", tags), Text(said)]


def decode_block(block: Verbatim) -> Part:
    kind = string(block.get("type"), "the `type` of a content part")
    if kind == "text":
        return Text(string(block.get("text"), "`text`"), "chat", without(block, {"text"}))
    if kind == "refusal":
        return Refusal(string(block.get("refusal"), "`refusal`"), "chat", without(block, {"refusal"}))
    if kind == "thinking":
        thought = block.get("thinking")
        if isinstance(thought, list):
            thought = "".join(json_text(piece.get("text")) for piece in mappings(thought, "`thinking`"))
        return Reasoning(json_text(thought), "chat", {"field": "content", "block": block})
    return _decode_media(kind, block) or Opaque("chat", block)


def _decode_media(kind: str, block: Verbatim) -> Media | None:
    inner = block.get(kind)
    if kind in ("image_url", "document_url") and isinstance(inner, str):
        return Media("image" if kind == "image_url" else "file", inner, None, "chat", without(block, {kind}))
    if not isinstance(inner, dict):
        return None
    key = next((key for key in ("url", "data", "file_data", "file_id") if inner.get(key)), None)
    if key is None or not isinstance(source := inner[key], str):
        return None
    # The source is taken out and leaves an empty place, so that large media is kept once.
    raw = block | {kind: inner | {key: ""}, "source_key": key}
    if kind == "image_url":
        return Media("image", source, None, "chat", raw)
    if kind == "input_audio":
        return Media("audio", data_url(f"audio/{inner.get('format')}", source), None, "chat", raw)
    if kind in ("file", "video_url"):
        return Media("file", source, string(inner.get("filename"), "`filename`") or None, "chat", raw)
    return None


def encode_content(parts: Sequence[Part]) -> str | list[Verbatim] | None:
    """Text where that says it all and the source had no list; None where there is nothing to say."""
    texts: list[str] = []
    for part in parts:
        if isinstance(part, Text) and not native(part, "chat"):
            texts.append(part.text)
        elif isinstance(part, Reasoning) and (raw := native(part, "chat")).get("field") == "think":
            texts.append(raw["before"] + part.text + raw["after"])
        elif encode_block(part):
            return [block for each in parts if (block := encode_block(each))]
    return "".join(texts) if texts else None


def encode_block(part: Part) -> Verbatim | None:
    """None for a part that has no place in `content`."""
    if isinstance(part, Text):
        return {"type": "text", **native(part, "chat"), "text": part.text}
    if isinstance(part, Media):
        return _encode_media(part)
    raw = native(part, "chat")
    if isinstance(part, Refusal) and raw:
        return raw | {"refusal": part.text}
    if isinstance(part, Reasoning) and raw.get("field") == "content":
        return dict(raw["block"])
    return raw if isinstance(part, Opaque) and raw else None


def _encode_media(media: Media) -> Verbatim | None:
    inline = split_data_url(media.source)
    if raw := native(media, "chat"):
        if "field" in raw and "type" not in raw:
            return None
        kind = raw["type"]
        if kind not in raw:
            return raw | {kind: media.source}
        source = inline[1] if inline and kind == "input_audio" else media.source
        return without(raw, {"source_key"}) | {kind: raw[kind] | {raw["source_key"]: source}}
    if media.kind == "image" and is_url(media.source):
        return {"type": "image_url", "image_url": {"url": media.source}}
    if inline and media.kind == "audio":
        return {"type": "input_audio", "input_audio": {"data": inline[1], "format": inline[0].split("/")[-1]}}
    if inline:
        return {"type": "file", "file": {"filename": media.name or "file", "file_data": media.source}}
    if media.kind == "file" and media.api != "anthropic" and not is_url(media.source):
        return {"type": "file", "file": present(file_id=media.source, filename=media.name)}
    # Chat has no form for a linked document, and another provider's file id means nothing here.
    return {"type": "text", "text": f"[{media.kind}: {media.name or media.source}]"}


def take_reasoning(rest: Verbatim) -> list[Part]:
    """Moves a message's reasoning fields out of `rest`, into parts."""
    parts: list[Part] = [
        Reasoning(rest.pop(field), "chat", {"field": field})
        for field in _REASONING_TEXTS
        if rest.get(field) and isinstance(rest[field], str)
    ]
    if rest.get("reasoning_details"):
        # OpenRouter gives the same thought both as text and in its details.
        told = bool(parts)
        for block in mappings(rest.pop("reasoning_details"), "`reasoning_details`"):
            text = "" if told else json_text(block.get("text") or block.get("summary"))
            parts.append(Reasoning(text, "chat", {"field": "reasoning_details", "block": block}))
    return parts


def take_audio(rest: Verbatim) -> list[Part]:
    """Moves the sound that a model made out of `rest`, into a part."""
    audio = rest.get("audio")
    if not isinstance(audio, dict) or not isinstance(audio.get("data"), str):
        return []
    raw = {"field": "audio", "block": without(rest.pop("audio"), {"data"})}
    # The reply does not name its format; only the request did.
    return [Media("audio", data_url("application/octet-stream", audio["data"]), None, "chat", raw)]


def encode_fields(parts: Sequence[Part]) -> Verbatim:
    """The fields beside `content` that these parts came from."""
    fields: Verbatim = {}
    for part in parts:
        raw = native(part, "chat")
        if isinstance(part, Refusal) and not raw:
            fields["refusal"] = fields.get("refusal", "") + part.text
        elif isinstance(part, Reasoning) and raw.get("field") in _REASONING_TEXTS:
            fields[raw["field"]] = part.text
        elif isinstance(part, Reasoning) and raw.get("field") == "reasoning_details":
            fields.setdefault("reasoning_details", []).append(raw["block"])
        elif isinstance(part, Media) and raw.get("field") == "audio" and "type" not in raw:
            fields["audio"] = raw["block"] | {"data": part.source.partition(",")[2]}
    return fields
