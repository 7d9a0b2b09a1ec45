"""A stand-in for a model in three APIs: it asks for the weather tool, then repeats the tool's result."""

import itertools
import json

from tests.support.playback import reply_with
from tests.support.strict_provider import Checks

_ids = itertools.count()
ARGUMENTS = {"city": "Oslo"}


def weather_model(request):
    Checks().before_raw(_weather)(request)


def _weather(request):
    asked = json.loads(request.body)
    result = "sunny" if b"sunny" in request.body else None
    endpoint = request.target.partition("?")[0].rpartition("/")[2]
    {"completions": _chat, "responses": _responses, "messages": _anthropic}[endpoint](request, asked, result)


def _chat(request, asked, result):
    function = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
    call = {"id": f"call_{next(_ids)}", "type": "function", "function": function}
    reply_with(
        request, {"content": f"It is {result}."} if result else {"content": None, "tool_calls": [call]}
    )


def _responses(request, asked, result):
    number = next(_ids)
    if result:
        text = {"type": "output_text", "text": f"It is {result}.", "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        item = {"type": "function_call", "call_id": f"call_{number}", "name": "weather"}
        item["arguments"] = json.dumps(ARGUMENTS)
    item |= {"id": f"{'msg' if result else 'fc'}_{number}", "status": "completed"}
    usage = {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": asked["model"]}
    response |= {"status": "completed", "output": [item], "usage": usage, "tools": [], "tool_choice": "auto"}
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    _answer(request, asked, response, [event | {"sequence_number": n} for n, event in enumerate(events)])


def _anthropic(request, asked, result):
    number = next(_ids)
    if result:
        block = {"type": "text", "text": f"It is {result}."}
        opening, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": "weather", "input": ARGUMENTS}
        opening = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}
    stop, usage = "end_turn" if result else "tool_use", {"input_tokens": 9, "output_tokens": 4}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": asked["model"]}
    message |= {"content": [block], "stop_reason": stop, "usage": usage}
    events = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 4}},
        {"type": "message_stop"},
    ]
    _answer(request, asked, message, events)


def _answer(request, asked, whole, events):
    if asked.get("stream"):
        request.stream(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)
    else:
        request.answer(whole)
