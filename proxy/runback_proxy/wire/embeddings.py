"""OpenAI's embeddings. The inputs are one user message, and the reply has no message."""

from runback_proxy.messages import Message, Opaque, Part, Reply, Request, Text, Usage, Verbatim
from runback_proxy.wire import openai
from runback_proxy.wire.description import ModelApi
from runback_proxy.wire.envelope import decoded_reply, decoded_request, encoded_request
from runback_proxy.wire.fields import count, error_text, native, present, wrong
from runback_proxy.wire.usage import reported_cost


def decode_request(body: Verbatim) -> Request:
    given = body.get("input")
    if not isinstance(given, (str, list)):
        raise wrong(given, "`input`", "text or a list")
    texts = [given] if isinstance(given, str) else given
    parts: tuple[Part, ...] = (Opaque("embeddings", {"input": given}),)
    if all(isinstance(text, str) for text in texts):
        parts = tuple(map(Text, texts))
    return decoded_request("embeddings", body, [Message("user", parts)], (), {"input"})


def encode_request(request: Request) -> Verbatim:
    parts = [part for message in request.messages for part in message.parts]
    tokens = next((part.raw for part in parts if isinstance(part, Opaque)), None)
    return encoded_request(request) | (tokens or {"input": [p.text for p in parts if isinstance(p, Text)]})


def decode_reply(body: Verbatim) -> Reply:
    usage, error = body.get("usage"), body.get("error")
    if body.get("data") is None and not error:
        raise ValueError("the reply has no `data`")
    tokens = count(usage, "prompt_tokens")
    used = Usage(
        count(usage, "total_tokens") if tokens is None else tokens, reported_cost=reported_cost(usage)
    )
    return decoded_reply("embeddings", body, (), (), used, error_text(error) if error else None)


def encode_reply(reply: Reply) -> Verbatim:
    usage = present(prompt_tokens=reply.usage.input_tokens, total_tokens=reply.usage.input_tokens)
    body = {"object": "list", "data": [], **native(reply, "embeddings"), "model": reply.model or ""}
    return body | present(usage=usage or None)


API = ModelApi(
    title="the Embeddings API",
    provider=openai.PROVIDER,
    path="embeddings",
    azure_deployment="path",
    decode_request=decode_request,
    encode_request=encode_request,
    decode_reply=decode_reply,
    encode_reply=encode_reply,
    encode_error=openai.encode_error,
    converses=False,
)
