"""Streamed Chat Completions: the chunks are gathered into the reply that they stand for."""

from itertools import pairwise

from msgspec.structs import replace

from runback_proxy.messages import Reply, Verbatim
from runback_proxy.wire import sse
from runback_proxy.wire.chat import bodies
from runback_proxy.wire.chat.content import as_blocks
from runback_proxy.wire.fields import (
    count,
    identifier,
    json_text,
    mapping,
    mappings,
    optional_mapping,
    parse_object,
    string,
    updated,
    without,
)

# Some servers change these from one chunk to the next, and the first is the one that an SDK keeps.
_FIRST_WINS = ("id", "model", "created")
_CHUNK_KEYS = frozenset({"choices", "object", "obfuscation", "error", *_FIRST_WINS})
_GROWING_TEXTS = frozenset({"refusal", "reasoning", "reasoning_content", "reasoning_text"})
_CALL_KEYS = frozenset({"index", "id", "type", "function", "custom"})


class _Call:
    """One tool call, as its deltas arrive."""

    def __init__(self) -> None:
        self.id = ""
        self.names: list[str] = []
        self.kind = "function"
        self.arguments: list[str] = []
        self.rest: Verbatim = {}

    @property
    def name(self) -> str:
        """Servers send a name once, in pieces, again with every delta, or as much as there is so far.

        Pieces that each begin with the one before cannot be told from the last two, and are read as those.
        """
        last = self.names[-1] if self.names else ""
        growing = all(later.startswith(earlier) for earlier, later in pairwise(self.names))
        restated = "".join(piece for piece in self.names if piece != last) == last
        return last if growing or restated else "".join(self.names)

    def finished(self) -> bool:
        last = next((piece.rstrip() for piece in reversed(self.arguments) if piece.strip()), "")
        return not last or (last.endswith("}") and parse_object("".join(self.arguments)) is not None)

    def whole(self) -> Verbatim:
        payload = "input" if self.kind == "custom" else "arguments"
        inner = {"name": self.name, payload: "".join(self.arguments)}
        return {"id": self.id, "type": self.kind, self.kind: inner, **self.rest}


class _Calls:
    """Servers disagree on what tells one call's deltas from the next's, so index, id and name all count."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self._at: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def add(self, delta: Verbatim) -> None:
        custom = "custom" in delta and delta["custom"] is not None
        inner = optional_mapping(delta.get("custom" if custom else "function"), "a tool call's `function`")
        call_id = identifier(delta.get("id"), "the `id` of a tool call")
        name = string(inner.get("name"), "the `name` of a tool call")
        arguments = json_text(inner.get("input" if custom else "arguments"))
        index = count(delta, "index")
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            call = _Call()
            self.calls.append(call)
        self._at[index] = self._at[None] = call
        if call_id:
            self._by_id[call_id] = call
        call.id = call.id or call_id
        # Once the arguments have begun, the same text again is a repeat and not a piece.
        if name and not (call.names[-1:] == [name] and any(call.arguments)):
            call.names.append(name)
        call.kind = "custom" if custom else call.kind
        call.arguments.append(arguments)
        if not delta.keys() <= _CALL_KEYS:
            call.rest = updated(call.rest, _filled(delta, _CALL_KEYS))

    def _continued(self, index: int | None, call_id: str, name: str, arguments: str) -> _Call | None:
        current = self._at.get(index)
        if current is None:
            # A new index with a name is a new call even under a known id, since ids may repeat.
            return None if name else self._by_id.get(call_id)
        if call_id in self._by_id and call_id != current.id:
            return self._by_id[call_id]
        if not name or not current.names:
            return current
        same_id = bool(call_id) and call_id == current.id
        opened = any(current.arguments)
        closed = opened and current.finished()
        starts_again = closed and arguments.lstrip().startswith("{")
        if name == current.name:
            # With a new id or none, this is a second call only if the first has all its arguments.
            if call_id and not same_id:
                whole = opened or not arguments or parse_object(arguments) is not None
                return None if current.finished() and whole else current
            return None if starts_again and not same_id else current
        # Other text is the next piece of the name, unless something shows that a new call has begun.
        if current.id:
            return None if starts_again or (call_id and not same_id) else current
        return None if closed or index is None else current


class _Choice:
    """One choice, as its deltas arrive."""

    def __init__(self) -> None:
        self.content: list[str | Verbatim] = []
        self.texts: dict[str, list[str]] = {}
        self.audio: list[Verbatim] = []
        self.calls = _Calls()
        self.legacy = _Calls()
        self.rest: Verbatim = {}
        self.finish_reason = ""

    def add(self, delta: Verbatim) -> None:
        for key, value in delta.items():
            if value is None or key == "role":
                continue
            if key == "content":
                self.content += as_blocks(value) if isinstance(value, list) else [string(value, "`content`")]
            elif key == "tool_calls":
                for call in mappings(value, "`tool_calls`"):
                    self.calls.add(call)
            elif key in _GROWING_TEXTS and isinstance(value, str):
                self.texts.setdefault(key, []).append(value)
            elif key == "function_call":
                self.legacy.add({"index": 0, "function": value})
            elif value:
                self._add_other(key, value)

    def _add_other(self, key: str, value: object) -> None:
        known = self.rest.get(key)
        if key == "audio":
            self.audio.append(mapping(value, "`audio`"))
        elif isinstance(known, list) and isinstance(value, list):
            known += value
        elif isinstance(known, dict) and isinstance(value, dict):
            self.rest[key] = updated(known, value)
        else:
            self.rest[key] = value

    def whole(self) -> Verbatim:
        message = self.rest | {key: "".join(pieces) for key, pieces in self.texts.items()}
        message["tool_calls"] = [
            call.whole() for call in self.calls.calls if call.names or any(call.arguments)
        ]
        if self.audio:
            message["audio"] = _joined(self.audio, ("data", "transcript"))
        if self.legacy.calls:
            message["function_call"] = self.legacy.calls[0].whole()["function"]
        for key in ("reasoning_details", "executed_tools"):
            if key in message:
                message[key] = _merged(mappings(message[key], f"`{key}`"))
        message["content"] = self._content()
        if message["content"] == "" and (message["tool_calls"] or message.get("refusal")):
            # The opening chunk's "" says nothing: unstreamed, this reply has null.
            message["content"] = None
        return {"message": message, "finish_reason": self.finish_reason}

    def _content(self) -> str | list[Verbatim] | None:
        texts = [piece for piece in self.content if isinstance(piece, str)]
        if len(texts) == len(self.content):
            return "".join(texts) if texts else None
        return _merged(as_blocks([piece for piece in self.content if piece]))


def _merged(blocks: list[Verbatim]) -> list[Verbatim]:
    """Joins each run of blocks that are pieces of one: text, thinking, or an entry sent again by index."""
    runs: list[list[Verbatim]] = []
    for block in blocks:
        last = runs[-1][-1] if runs else {}
        grows = block.get("type") in ("text", "thinking", "reasoning.text", "reasoning.summary")
        same = bool(runs) and all(last.get(key) == block.get(key) for key in ("type", "index"))
        if same and ((grows and not last.get("signature")) or ("arguments" in block and "index" in block)):
            runs[-1].append(block)
        else:
            runs.append([block])
    return [_joined(run, ("text", "summary", "thinking")) for run in runs]


def _joined(pieces: list[Verbatim], growing: tuple[str, ...]) -> Verbatim:
    whole: Verbatim = {}
    for piece in pieces:
        whole |= {key: value for key, value in piece.items() if value or key not in whole}
    for key in growing:
        values = [piece[key] for piece in pieces if piece.get(key)]
        if values and all(isinstance(value, str) for value in values):
            whole[key] = "".join(values)
        elif values and all(isinstance(value, list) for value in values):
            whole[key] = _merged(as_blocks([block for value in values for block in value]))
    return whole


def decode_stream(body: bytes) -> Reply:
    head: Verbatim = {}
    choices: dict[int, _Choice] = {}
    done = False
    for name, chunk in sse.payloads(body):
        done = done or name == sse.DONE
        for key in _FIRST_WINS:
            if key not in head and chunk.get(key):
                head[key] = chunk[key]
        said = _filled(chunk, _CHUNK_KEYS)
        if "x_groq" in said and "usage" not in said and (usage := _groq_usage(chunk)):
            said["usage"] = usage
        # Most chunks only repeat what the first one said.
        if not said.items() <= head.items():
            head = updated(head, said)
        if chunk.get("error") or name == "error" or chunk.get("object") == "error":
            head["error"] = chunk.get("error") or chunk or "unknown error"
        for entry in mappings(chunk.get("choices"), "`choices`"):
            index = count(entry, "index") or 0
            choice = choices.get(index) or choices.setdefault(index, _Choice())
            choice.add(optional_mapping(entry.get("delta"), "`delta`"))
            if entry.get("finish_reason"):
                choice.finish_reason = entry["finish_reason"]
            if entry.get("error"):
                head["error"] = entry["error"]
    reply = bodies.decode_reply(head | {"choices": [choices[index].whole() for index in sorted(choices)]})
    finished = bool(choices) and all(choice.finish_reason for choice in choices.values())
    return replace(reply, complete=done or finished or reply.error is not None)


def _filled(fields: Verbatim, but: frozenset[str]) -> Verbatim:
    return {key: value for key, value in fields.items() if value and key not in but}


def _groq_usage(chunk: Verbatim) -> object:
    return optional_mapping(chunk["x_groq"], "`x_groq`").get("usage")


def encode_stream(reply: Reply) -> list[bytes]:
    whole = bodies.encode_reply(reply)
    head = without(whole, {"choices", "usage"}) | {"object": "chat.completion.chunk"}
    chunks: list[Verbatim] = []
    for choice in whole["choices"]:
        message = choice["message"]
        deltas = [without(message, {"tool_calls"})]
        for index, call in enumerate(message.get("tool_calls") or ()):
            deltas.append({"tool_calls": [call | {"index": index}]})
        for delta in [*deltas, {}]:
            entry = {"index": choice["index"], "delta": delta}
            chunks.append(
                head | {"choices": [entry | {"finish_reason": None if delta else choice["finish_reason"]}]}
            )
    if "usage" in whole and chunks:
        # On the last choice rather than in a chunk without choices, which breaks clients that did not ask.
        chunks[-1]["usage"] = whole["usage"]
    return [*map(sse.event, chunks), f"data: {sse.DONE}\n\n".encode()]
