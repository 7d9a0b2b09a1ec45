"""The way into `wire`: bodies of any API to neutral requests and replies, and back.

Decoders raise `ValueError`, and nothing else, for a body that they cannot read.
"""

import codecs
from collections.abc import Mapping
from typing import Protocol

from runback_proxy.messages import Api, Reply, Request, Verbatim
from runback_proxy.wire import (
    anthropic,
    anthropic_stream,
    chat,
    chat_stream,
    embeddings,
    responses,
    responses_stream,
    sse,
)
from runback_proxy.wire.fields import error_text, mapping, parse

_MAX_ERROR_LENGTH = 2000
_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")


class _Codec(Protocol):
    def decode_request(self, body: Verbatim) -> Request: ...
    def encode_request(self, request: Request) -> Verbatim: ...
    def decode_reply(self, body: Verbatim) -> Reply: ...
    def encode_reply(self, reply: Reply) -> Verbatim: ...


class _StreamCodec(Protocol):
    def decode_stream(self, body: bytes) -> Reply: ...
    def encode_stream(self, reply: Reply) -> list[bytes]: ...


_CODECS: dict[Api, _Codec] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "embeddings": embeddings,
}
_STREAMS: dict[Api, _StreamCodec] = {
    "chat": chat_stream,
    "responses": responses_stream,
    "anthropic": anthropic_stream,
}


def api_of(path: str) -> Api | None:
    """The API that a POST to this path speaks, whatever comes before it, or None if it is no model call."""
    *_, third, second, last = ["", "", *path.partition("?")[0].rstrip("/").split("/")]
    if last == "completions" and second == "chat":
        return "chat"
    if last == "responses":
        return "responses"
    if last == "embeddings":
        return "embeddings"
    # OpenAI's threads and stored completions have `messages` too.
    if last == "messages" and third not in ("threads", "completions"):
        return "anthropic"
    return None


def decode_request(api: Api, body: bytes) -> Request:
    return _CODECS[api].decode_request(mapping(parse(body), "the request"))


def decode_reply(api: Api, status: int, content_type: str, body: bytes) -> Reply:
    """An error status always decodes, whatever its body. So does a stream that was cut short."""
    opening = body[:64].removeprefix(codecs.BOM_UTF8).lstrip()
    # Servers mislabel both ways, so the bytes decide.
    streamed = opening.startswith(_STREAM_OPENINGS) or (
        "event-stream" in content_type.lower() and not opening.startswith((b"{", b"[", b"<"))
    )
    if not 200 <= status < 300:
        return Reply(error=_failure(body, streamed)[:_MAX_ERROR_LENGTH] or f"HTTP {status}")
    if streamed and api in _STREAMS:
        return _STREAMS[api].decode_stream(body)
    return _CODECS[api].decode_reply(mapping(parse(body), "the reply"))


def _failure(body: bytes, streamed: bool) -> str:
    try:
        return error_text(next(sse.payloads(body))[1] if streamed else parse(body))
    except (ValueError, StopIteration):
        return " ".join(body[: 4 * _MAX_ERROR_LENGTH].decode(errors="replace").split())


def encode_request(request: Request) -> Verbatim:
    """The body for `request.api`. Its messages and tools may come from any API; its parameters may not."""
    return _CODECS[request.api].encode_request(request)


def request_headers(request: Request) -> dict[str, str]:
    """The headers that belong with the body that `encode_request` gives."""
    betas = request.parameters.get(anthropic.BETAS) if request.api == "anthropic" else None
    names = betas if isinstance(betas, list) else [betas]
    return {anthropic.BETA_HEADER: ",".join(map(str, names))} if betas else {}


def header_parameters(api: Api, headers: Mapping[str, str]) -> Verbatim:
    """The parameters that a request sent as headers. `request_headers` turns them back."""
    if api != "anthropic" or anthropic.BETA_HEADER not in headers:
        return {}
    return {anthropic.BETAS: [*filter(None, map(str.strip, headers[anthropic.BETA_HEADER].split(",")))]}


def encode_reply(api: Api, reply: Reply) -> Verbatim:
    """The JSON body of the reply, or the API's error body if it has an error."""
    if reply.error is None:
        return _CODECS[api].encode_reply(reply)
    if api == "anthropic":
        return {"type": "error", "error": {"type": "api_error", "message": reply.error}}
    return {"error": {"message": reply.error, "type": "server_error", "param": None, "code": None}}


def encode_stream(api: Api, reply: Reply) -> list[bytes]:
    """The reply as server-sent events, one to an entry."""
    if api not in _STREAMS:
        raise ValueError(f"{api} cannot be streamed")
    if reply.error is None:
        return _STREAMS[api].encode_stream(reply)
    if api == "responses":
        # The SDK raises on `error`; the specification puts the message beside it.
        failure = encode_reply(api, reply)
        return [sse.typed_event("error", **failure, message=reply.error, sequence_number=0)]
    return [sse.event(encode_reply(api, reply), "error" if api == "anthropic" else None)]
