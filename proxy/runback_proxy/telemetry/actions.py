"""When an agent ran its tools, as far as its calls show."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct

from runback_proxy.messages import Request, ToolCall, ToolResult
from runback_proxy.telemetry.turns import end_of, start_of
from runback_proxy.traffic import Action, Call, Conversation, has_failed, pair_actions


class ToolRun(Struct, frozen=True, kw_only=True):
    """One run of a tool, with its start and end.

    `source` is where a trial's world had the answer from. Only such a run was timed, and not inferred.
    """

    call: ToolCall
    result: ToolResult | None
    started: datetime
    ended: datetime
    failed: bool
    source: str | None = None


def infer_runs(conversation: Conversation, requests: Mapping[str, Request]) -> dict[str, list[ToolRun]]:
    """By the id of the call that asked for them. Each lasts until the first request that held its result.

    `requests` is needed for the calls outside the dialogue, whose messages the conversation does not hold.
    """
    asked: dict[int | None, list[Action]] = defaultdict(list)
    for action in conversation.actions:
        asked[action.asked_at].append(action)
    runs = {}
    for index, call in enumerate(conversation.calls):
        if call.position is not None:
            actions = asked[call.position]
        else:
            wanted = call.message.tool_calls if call.message and not call.error else []
            actions = [Action(tool, None, 0, None) for tool in wanted]
        if actions:
            later = conversation.calls[index + 1 :]
            runs[call.id] = [_run(action, call, later, requests) for action in actions]
    return runs


def _run(action: Action, asker: Call, later: Sequence[Call], requests: Mapping[str, Request]) -> ToolRun:
    started = ended = end_of(asker)
    result = action.result
    for call in later:
        if call.position is None:
            held = _result_in(requests[call.id], action.call) if call.id in requests else None
        else:
            held = result if action.answered_at is not None and call.position > action.answered_at else None
        if held is not None:
            result, ended = result or held, max(started, start_of(call))
            break
    failed = result is not None and has_failed(result)
    return ToolRun(call=action.call, result=result, started=started, ended=ended, failed=failed)


def _result_in(request: Request, tool: ToolCall) -> ToolResult | None:
    """Ids repeat, so only the request's last reply counts."""
    messages = request.messages
    last = max((place for place, message in enumerate(messages) if message.role == "assistant"), default=0)
    actions = pair_actions(messages[last:])
    return next((a.result for a in actions if (a.call.id, a.call.name) == (tool.id, tool.name)), None)
