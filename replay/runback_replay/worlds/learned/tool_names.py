"""What a tool's name suggests. It is the last resort, after the evidence of the traffic."""

import re
from collections.abc import Mapping, Sequence

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.values import same, words
from runback_replay.basics.verdict import Kind

_VERBS: dict[Kind, str] = {
    "read": "get list find search fetch read check lookup look query show view describe retrieve track "
    "verify validate count browse inspect quote estimate can is has",
    "write": "create add update set modify change edit cancel delete remove book reserve send issue refund "
    "return exchange apply submit place pay charge transfer move close open reopen toggle enable "
    "disable reset suspend resume renew upgrade downgrade schedule reschedule assign approve "
    "reject confirm mark save post put make register activate deactivate block unblock freeze "
    "unfreeze lock unlock redeem grant revoke write log record file extend waive process replace",
    "compute": "calculate calc calculator compute evaluate convert",
    "echo": "think reflect echo noop scratchpad",
}
_KIND_OF_VERB = {verb: kind for kind, verbs in _VERBS.items() for verb in verbs.split()}
_PEOPLE = frozenset(
    ["human", "agent", "agents", "operator", "supervisor", "representative", "staff", "person"]
)
_ROUTE = re.compile(
    r"(transfer back to|(transfer|hand ?off|route|delegate) to (?=.+ (agent|assistant|bot)$)).+"
)
_HUMAN = frozenset("human humans live person operator representative staff real".split())
_PASSING = frozenset(["transfer", "connect", "route", "forward", "request", "call", "talk", "speak", "hand"])


def is_answer_tool(name: str) -> bool:
    """Whether frameworks give this name to the tool through which a model gives structured output."""
    return (
        re.match(r"final (result|answer|output|response)|structured output", " ".join(words(name)))
        is not None
    )


def is_preview(marks: Mapping[str, Sequence[Json]], arguments: JsonObject) -> bool:
    """Whether an argument has one of the values that `marks` lists for it."""
    return any(same(arguments.get(name), value) for name, values in marks.items() for value in values)


def kind_from_name(name: str) -> Kind | None:
    parts = words(name)
    kind = next((_KIND_OF_VERB[part] for part in parts if part in _KIND_OF_VERB), None)
    if _ROUTE.fullmatch(" ".join(parts)) and _HUMAN.isdisjoint(parts):
        return "routing"
    joined = "".join(parts)
    passes_on = not _PEOPLE.isdisjoint(parts) and not _PASSING.isdisjoint(parts)
    if kind != "read" and (passes_on or any(word in joined for word in ("handoff", "handover", "escalate"))):
        return "handoff"
    return kind
