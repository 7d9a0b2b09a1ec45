"""Anthropic's Messages API."""

import operator
import re

from runback_proxy.messages import Verbatim
from runback_proxy.wire import sse
from runback_proxy.wire.anthropic import bodies, stream
from runback_proxy.wire.description import (
    CacheMarkers,
    ModelApi,
    Provider,
    Setting,
    Streaming,
    ToolChoice,
    read_choice,
    read_format,
    read_stop,
)
from runback_proxy.wire.fields import present, without


def _encode_error(message: str) -> Verbatim:
    return {"type": "error", "error": {"type": "api_error", "message": message}}


def _write_choice(choice: ToolChoice) -> object:
    kind = "tool" if choice.forced else "any" if choice.mode == "required" else choice.mode
    return kind and present(type=kind, name=choice.forced)


def _free_choice(choice: object) -> object:
    return without(choice, {"name"}) | {"type": "auto"} if isinstance(choice, dict) else "auto"


def _with_whole_choice(parameters: Verbatim) -> Verbatim:
    """The switch for parallel calls sits inside `tool_choice`, which needs a type. `none` takes no switch."""
    choice = parameters.get("tool_choice")
    if not choice or not isinstance(choice, dict):
        return parameters
    whole = {"type": "none"} if choice.get("type") == "none" else {"type": "auto"} | choice
    return parameters | {"tool_choice": whole}


def _write_format(given: Verbatim) -> Verbatim | None:
    return {"type": "json_schema", "schema": given.get("schema")} if given["type"] == "json_schema" else None


API = ModelApi(
    title="Anthropic's Messages API",
    provider=Provider(
        name="anthropic",
        domain="anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        key_header="x-api-key",
        fixed_headers={"anthropic-version": "2023-06-01"},
        feature_headers=("anthropic-beta",),
        unversioned_host="api.anthropic.com",
    ),
    path="messages",
    # OpenAI's threads and stored completions have `messages` too.
    not_under=("threads", "completions"),
    decode_request=bodies.decode_request,
    encode_request=bodies.encode_request,
    decode_reply=bodies.decode_reply,
    encode_reply=bodies.encode_reply,
    encode_error=_encode_error,
    streaming=Streaming(
        decode=stream.decode_stream,
        encode=stream.encode_stream,
        encode_error=lambda message: sse.event(_encode_error(message), "error"),
        final_event=re.compile(rb'"type" ?: ?"message_stop"'),
    ),
    # Under the name that the SDKs use.
    recorded_headers={"anthropic-beta": "betas", "anthropic-version": "api_version"},
    message_list="messages",
    settings={
        "temperature": Setting("temperature"),
        "top_p": Setting("top_p"),
        "limit": Setting("max_tokens"),
        "stop": Setting("stop_sequences", read_stop),
        "format": Setting("output_config.format", read_format, _write_format),
        "tool_choice": Setting("tool_choice", read_choice, _write_choice),
        "parallel": Setting("tool_choice.disable_parallel_tool_use", operator.not_, operator.not_),
    },
    required={"max_tokens": 4096},
    after_translation=_with_whole_choice,
    free_choice=_free_choice,
    cache_markers=CacheMarkers(keys=("cache_control",)),
)
