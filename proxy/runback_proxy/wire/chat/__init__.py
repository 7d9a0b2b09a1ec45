"""OpenAI's Chat Completions, and the many servers that speak it."""

import re

from runback_proxy.messages import Verbatim
from runback_proxy.wire import openai, sse
from runback_proxy.wire.chat import bodies, stream
from runback_proxy.wire.description import (
    CacheMarkers,
    ModelApi,
    Setting,
    Streaming,
    read_choice,
    read_format,
    read_stop,
    value_at,
)
from runback_proxy.wire.fields import without

_PLAIN = (
    "temperature",
    "top_p",
    "verbosity",
    "store",
    "seed",
    "n",
    "logprobs",
    "logit_bias",
    "frequency_penalty",
    "presence_penalty",
)


def _typed(kind: str, fields: Verbatim) -> Verbatim:
    return {"type": kind, kind: fields}


def _write_format(given: Verbatim) -> Verbatim:
    return _typed("json_schema", without(given, {"type"})) if given["type"] == "json_schema" else given


API = ModelApi(
    title="Chat Completions",
    provider=openai.PROVIDER,
    path="chat/completions",
    azure_deployment="path",
    decode_request=bodies.decode_request,
    encode_request=bodies.encode_request,
    decode_reply=bodies.decode_reply,
    encode_reply=bodies.encode_reply,
    encode_error=openai.encode_error,
    streaming=Streaming(
        decode=stream.decode_stream,
        encode=stream.encode_stream,
        encode_error=lambda message: sse.event(openai.encode_error(message)),
        final_event=re.compile(rb"\[DONE\] ?(?=[\r\n])"),
        reports_usage=lambda parameters: bool(value_at(parameters, "stream_options.include_usage")),
    ),
    system_in_messages=True,
    message_list="messages",
    settings={
        **{name: Setting(name) for name in _PLAIN},
        "limit": Setting("max_completion_tokens"),
        "stop": Setting("stop", read_stop),
        "effort": Setting("reasoning_effort"),
        "format": Setting("response_format", read_format, _write_format),
        "tool_choice": Setting(
            "tool_choice", read_choice, lambda choice: openai.write_choice(choice, _typed)
        ),
        "parallel": Setting("parallel_tool_calls"),
    },
    older_names={"max_tokens": "max_completion_tokens"},
    free_choice=openai.free_choice,
    # Gateways take Anthropic's marker in this API too.
    cache_markers=CacheMarkers(keys=("prompt_cache_breakpoint", "cache_control"), result_field="content"),
)
