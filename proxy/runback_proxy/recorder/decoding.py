"""An exchange, as a call that is ready to store. Whatever its bytes, it gives a call."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256

from msgspec import Struct

from runback_proxy.exchange import Exchange
from runback_proxy.messages import Api, Reply, Request
from runback_proxy.pricing import Prices, call_cost, own_price
from runback_proxy.recorder.requests import Digested, RequestReader
from runback_proxy.store.rows import StoredCall, pack_billing, pack_texts
from runback_proxy.wire import codec
from runback_proxy.wire.compression import decompress

_log = logging.getLogger(__name__)
# PostgreSQL indexes at most 2,700 bytes, and a character may take seven.
_MAX_NAME = 256
_NO_REPLY = Reply()


class Decoded(Struct):
    """`asked` is None, or `reply` empty, where `bodies` holds the bytes that could not be decoded."""

    call: StoredCall
    asked: Digested | None
    reply: Reply
    bodies: tuple[bytes, bytes] | None
    retried: bool


def decode(exchange: Exchange, requests: RequestReader, prices: Prices | None = None) -> Decoded:
    api = codec.api_of(exchange.path)
    asked, reply, fault = None, _NO_REPLY, None
    request_body = response_body = b""
    try:
        request_body = exchange.request_body
        request_body = _plain(request_body, exchange.request_headers)
        asked = requests.read(_known(api), request_body, exchange.request_headers)
        request_body = b""
    except Exception as error:
        fault = _fault("request", error)
    cut_off = exchange.ending != "complete"
    if exchange.status is not None:
        try:
            response_body = exchange.response_body
            response_body = _plain(response_body, exchange.response_headers)
            content_type = exchange.response_headers.get("content-type", "")
            reply = codec.decode_reply(_known(api), exchange.status, content_type, response_body)
            response_body = b""
            cut_off = not reply.complete
        except Exception as error:
            fault = fault or (None if cut_off else _fault("reply", error))
    problem = reply.error or (_why_cut_off(exchange) if cut_off or exchange.status is None else fault)
    return Decoded(
        _call(exchange, api, asked.request if asked else None, reply, problem, prices),
        asked,
        reply,
        (request_body, response_body) if request_body or response_body else None,
        exchange.request_headers.get("x-stainless-retry-count", "0").strip() not in ("", "0"),
    )


def _plain(body: bytes, headers: Mapping[str, str]) -> bytes:
    encoding = headers.get("content-encoding")
    return decompress(body, encoding) if encoding else body


def _known(api: Api | None) -> Api:
    if api is None:
        raise ValueError("its path is that of no known API")
    return api


def _fault(part: str, error: Exception) -> str:
    if isinstance(error, ValueError):
        return f"undecoded {part}: {str(error)[:300]}"
    # Only the type, as the message may quote recorded text.
    _log.error("A decoder raised %s. The call is kept as undecoded.", type(error).__name__)
    return f"undecoded {part}: {type(error).__name__}"


def _why_cut_off(exchange: Exchange) -> str:
    if exchange.ending == "client_left":
        return "cancelled: the client left before the reply was complete"
    return "incomplete: the upstream stopped before the reply was complete"


def _call(
    exchange: Exchange,
    api: Api | None,
    request: Request | None,
    reply: Reply,
    error: str | None,
    prices: Prices | None,
) -> StoredCall:
    started = datetime.fromtimestamp(exchange.started, UTC)
    model, answered_by = clip(request.model if request else None), clip(reply.model)
    usage, models = reply.usage, (answered_by, model)
    own = own_price(prices, models, usage.tier) if prices else None
    return StoredCall(
        id=exchange.id,
        at=started,
        started=started,
        duration=exchange.duration,
        first_chunk=exchange.first_chunk,
        status=exchange.status,
        streamed=bool(request and request.stream),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        billing=pack_billing(usage),
        cost=call_cost(models, usage, own, upstream=exchange.upstream, when=started),
        api=api,
        # Azure names the model in the path alone.
        model=model or answered_by,
        response_model=answered_by,
        response_id=clip(reply.id),
        previous_response_id=clip(request.previous_response_id if request else None),
        finish_reasons=pack_texts(reply.finish_reasons),
        error=error,
        upstream=exchange.upstream,
        traceparent=clip(exchange.request_headers.get("traceparent")),
        named=exchange.conversation or None,
        agent=exchange.agent or None,
        task=exchange.task or None,
        tags=pack_texts(exchange.tags),
    )


def clip(name: str | None) -> str | None:
    """A name that is short enough to index. Different names stay different."""
    if not name or len(name) <= _MAX_NAME:
        return name or None
    return f"{name[: _MAX_NAME - 17]}~{sha256(name.encode(errors='surrogatepass')).hexdigest()[:16]}"
