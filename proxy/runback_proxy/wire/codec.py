"""The way into `wire`: bodies of any API to neutral requests and replies, and back.

Decoders raise `ValueError`, and nothing else, for a body that they cannot read.
"""

import codecs
from collections.abc import Mapping
from importlib import import_module
from typing import get_args

from msgspec.structs import replace

from runback_proxy.messages import Api, Reply, Request, Verbatim
from runback_proxy.wire import sse
from runback_proxy.wire.description import ModelApi
from runback_proxy.wire.fields import error_text, mapping, parse, without

APIS: dict[Api, ModelApi] = {name: import_module(f"runback_proxy.wire.{name}").API for name in get_args(Api)}
PROVIDERS = tuple({api.provider.name: api.provider for api in APIS.values()}.values())
# Nearly every server speaks it, so it is what a replay falls back to.
COMMON_API: Api = "chat"

_ENDINGS = [(name, f"/{api.path}", api.not_under) for name, api in APIS.items()]
_MAX_ERROR_LENGTH = 2000
_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")


def api_of(path: str) -> Api | None:
    """The API that a POST to this path speaks, whatever comes before it, or None if it is no model call."""
    path = "/" + path.partition("?")[0].rstrip("/")
    for name, ending, not_under in _ENDINGS:
        if path.endswith(ending) and not (not_under and path.rsplit("/", 3)[-3:][0] in not_under):
            return name
    return None


def decode_request(api: Api, body: bytes) -> Request:
    return APIS[api].decode_request(mapping(parse(body), "the request"))


def decode_reply(api: Api, status: int, content_type: str, body: bytes) -> Reply:
    """An error status always decodes, whatever its body. So does a stream that was cut short."""
    opening = body[:64].removeprefix(codecs.BOM_UTF8).lstrip()
    # Servers mislabel both ways, so the bytes decide.
    streamed = opening.startswith(_STREAM_OPENINGS) or (
        "event-stream" in content_type.lower() and not opening.startswith((b"{", b"[", b"<"))
    )
    if not 200 <= status < 300:
        return Reply(error=_failure(body, streamed)[:_MAX_ERROR_LENGTH] or f"HTTP {status}")
    if streamed and (streaming := APIS[api].streaming):
        return streaming.decode(body)
    return APIS[api].decode_reply(mapping(parse(body), "the reply"))


def _failure(body: bytes, streamed: bool) -> str:
    try:
        return error_text(next(sse.payloads(body))[1] if streamed else parse(body))
    except (ValueError, StopIteration):
        return " ".join(body[: 4 * _MAX_ERROR_LENGTH].decode(errors="replace").split())


def encode_request(request: Request) -> Verbatim:
    """The body for `request.api`. Its messages and tools may come from any API; its parameters may not."""
    api = APIS[request.api]
    if api.recorded_headers:
        request = replace(request, parameters=without(request.parameters, {*api.recorded_headers.values()}))
    return api.encode_request(request)


def request_headers(request: Request) -> dict[str, str]:
    """The headers that belong with the body that `encode_request` gives."""
    return {
        header: ",".join(map(str, value if isinstance(value, list) else [value]))
        for header, name in APIS[request.api].recorded_headers.items()
        if (value := request.parameters.get(name))
    }


def header_parameters(api: Api, headers: Mapping[str, str]) -> Verbatim:
    """The parameters that a request sent as headers. `request_headers` turns them back."""
    parameters: Verbatim = {}
    for header, name in APIS[api].recorded_headers.items():
        if header in headers and headers[header] != APIS[api].provider.fixed_headers.get(header):
            parameters[name] = [*filter(None, map(str.strip, headers[header].split(",")))]
    return parameters


def encode_reply(api: Api, reply: Reply) -> Verbatim:
    """The JSON body of the reply, or the API's error body if it has an error."""
    return APIS[api].encode_reply(reply) if reply.error is None else APIS[api].encode_error(reply.error)


def encode_stream(api: Api, reply: Reply) -> list[bytes]:
    """The reply as server-sent events, one to an entry."""
    if (streaming := APIS[api].streaming) is None:
        raise ValueError(f"{api} cannot be streamed")
    return streaming.encode(reply) if reply.error is None else [streaming.encode_error(reply.error)]
