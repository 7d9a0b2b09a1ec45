"""A made-up model API, which shares no path, header or field with a real one. A test installs it."""

import re

import msgspec

from runback_proxy.messages import Message, Reply, ToolSpec, Usage
from runback_proxy.wire import sse
from runback_proxy.wire.description import ModelApi, Provider, Setting, Streaming
from runback_proxy.wire.envelope import decoded_reply, decoded_request, encoded_request


def decode_request(body):
    turns = msgspec.convert(body["turns"], list[Message])
    kit = msgspec.convert(body.get("kit", []), list[ToolSpec])
    return decoded_request("toy", body, turns, kit, {"turns", "kit"})


def encode_request(request):
    return encoded_request(request) | msgspec.to_builtins({"turns": request.messages, "kit": request.tools})


def decode_reply(body):
    return decoded_reply("toy", {}, [msgspec.convert(body["said"], Message)], ["stop"], Usage(*body["spent"]))


def encode_reply(reply: Reply):
    spent = [reply.usage.input_tokens, reply.usage.output_tokens]
    return {"said": msgspec.to_builtins(reply.message), "spent": spent}


API = ModelApi(
    title="the Toy API",
    provider=Provider(
        name="toy",
        domain="toy.example",
        key_variable="TOY_KEY",
        url_variable="TOY_URL",
        key_header="toy-pass",
        fixed_headers={"toy-edition": "3"},
    ),
    path="play/turn",
    decode_request=decode_request,
    encode_request=encode_request,
    decode_reply=decode_reply,
    encode_reply=encode_reply,
    encode_error=lambda message: {"oops": message},
    streaming=Streaming(
        decode=lambda body: decode_reply(next(sse.payloads(body))[1]),
        encode=lambda reply: [sse.event(encode_reply(reply))],
        encode_error=lambda message: sse.event({"oops": message}),
        final_event=re.compile(rb'"spent"'),
    ),
    recorded_headers={"toy-extras": "extras"},
    message_list="turns",
    settings={"temperature": Setting("dials.heat"), "limit": Setting("dials.length")},
    required={"colour": "red"},
)
