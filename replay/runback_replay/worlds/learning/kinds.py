"""Which tools read, write, hand off, compute or echo: from evidence first, and from names last."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from runback_proxy.messages import ToolSpec
from runback_replay.grading.values import TIMESTAMP, field_name, is_number, leaves
from runback_replay.grading.verdict import Kind
from runback_replay.worlds.learned.expressions import Unknown, arithmetic
from runback_replay.worlds.learned.names import kind_from_name
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tape import Address, Record, records_in
from runback_replay.worlds.learning import arguments
from runback_replay.worlds.learning.traffic import wording

Finding = tuple[Kind, str]

_TO_A_PERSON = re.compile(r"human|live agent|escalat|hand(ed|s)? ?(off|over)|representative|colleague", re.I)
_VOLATILE = re.compile(r"request|trace|latency|elapsed|took", re.I)


def first_finding(spec: ToolSpec, calls: Sequence[Recorded], last: float) -> Finding:
    """From one tool's own calls. `last` is the share of them that were a conversation's last action."""
    named = kind_from_name(spec.name)
    if not calls:
        return named or "read", "never answered in the traffic; from its name"
    if all(map(_computes, calls)):
        return "compute", f"its result was the value of its argument in {_all(calls)}"
    prose = arguments.free_text(spec, calls)
    only_prose = all(set(call.arguments) <= set(prose) for call in calls)
    fixed = len({wording(call) for call in calls}) == 1 and len(calls[0].content) < 300
    if fixed and last >= 0.75 and named != "read":
        worded = _TO_A_PERSON.search(f"{spec.description} {calls[0].content}") and named != "write"
        if worded or named == "handoff" or (only_prose and prose and named is None):
            return "handoff", f"nothing came after it in {last:.0%} of its calls"
    if fixed and only_prose and prose and named not in ("write", "handoff") and _tells_nothing(calls):
        return "echo", "takes free text and tells nothing new"
    if all(isinstance(call.value, list) for call in calls) and named != "write":
        return "read", "returns a list"
    if named:
        return named, "from its name"
    return _from_shape(calls, fixed)


def _all(calls: Sequence[object]) -> str:
    return "its one call" if len(calls) == 1 else f"all {len(calls)} calls"


def _computes(call: Recorded) -> bool:
    numbers = [leaf for _, leaf in leaves(call.value) if is_number(leaf)]
    for value in call.arguments.values():
        try:
            result = arithmetic(value)
        except Unknown:
            continue
        if len(call.arguments) == 1 and re.search(r"\d[\s)]*[-+*/]", str(value)):
            return any(abs(result - number) < 0.51 for number in numbers)
        return len(call.arguments) == 1 and numbers == [result]
    return False


def _tells_nothing(calls: Sequence[Recorded]) -> bool:
    return all(len(wording(call).split()) <= 12 for call in calls)


def _from_shape(calls: Sequence[Recorded], fixed: bool) -> Finding:
    given = told = 0
    for call in calls:
        own = {str(leaf) for _, leaf in leaves(call.arguments)}
        found = [str(leaf) in own for _, leaf in leaves(call.value)]
        given, told = given + sum(found), told + len(found)
    if given >= 2 * len(calls) and 2 * given >= told:
        return "write", "returns mostly what it was given"
    blank = {re.sub("|".join(map(re.escape, ids_in(c.arguments))) or "$^", "", c.content) for c in calls}
    if (
        fixed
        and any(call.arguments for call in calls)
        and (len(blank) == 1 or isinstance(calls[0].value, str))
    ):
        return "write", "answers with a bare acknowledgement"
    return "read", "nothing was seen to change, and its name says nothing"


def last_shares(conversations: Sequence[Sequence[Recorded]]) -> dict[str, float]:
    calls = Counter(action.tool for actions in conversations for action in actions)
    last = Counter(actions[-1].tool for actions in conversations if actions)
    return {tool: last[tool] / count for tool, count in calls.items()}


def _steady(action: Recorded, value: object = None) -> object:
    """A result without what differs on every call."""
    found = leaves(action.value if value is None else value)  # type: ignore[arg-type]
    return {p: TIMESTAMP.sub("", str(leaf)) for p, leaf in found if not _VOLATILE.search(field_name(p))}


class Changes:
    """For each tool, how often a call of it was seen to change something, and how often not."""

    def __init__(self, rules: Rules, conversations: Sequence[Sequence[Recorded]]) -> None:
        self._rules = rules
        self._returned: dict[str, Counter[bool]] = defaultdict(Counter)
        self._between: dict[str, Counter[bool]] = defaultdict(Counter)
        self._fresh: dict[str, Counter[bool]] = defaultdict(Counter)
        self._restless: set[str] = set()
        blames: list[tuple[str, str, bool]] = []
        known: set[Address] = set()
        for actions in conversations:
            accepted = [action for action in actions if not action.refused]
            self._compare_records(accepted, known)
            blames += self._compare_reads(accepted)
        for reader, tool, changed in blames:
            if reader not in self._restless:
                self._between[tool][changed] += 1

    def _compare_records(self, actions: Sequence[Recorded], known: set[Address]) -> None:
        seen: dict[Address, tuple[int, Record]] = {}
        for index, action in enumerate(actions):
            for address, record, whole in records_in(self._rules, action):
                if address in seen:
                    since, old = seen[address]
                    quiet = all(
                        self._rules.kind(other.tool) != "write" or not self._concerns(other, old)
                        for other in actions[since + 1 : index]
                    )
                    if quiet and actions[since].tool != action.tool:
                        shared = {name: record[name] for name in record if whole or name in old}
                        before = {name: old[name] for name in old if name in shared}
                        self._returned[action.tool][_steady(action, shared) != _steady(action, before)] += 1
                elif (
                    whole
                    and not self._rules.tool(action.tool).lists
                    and address[1] not in ids_in(action.arguments)
                ):
                    self._fresh[action.tool][address not in known] += 1
                known.add(address)
                if whole or address in seen:
                    seen[address] = index, record if whole else seen[address][1] | record

    @staticmethod
    def _concerns(action: Recorded, record: Record) -> bool:
        asked = ids_in(action.arguments)
        return not asked or not asked.isdisjoint(ids_in(record))

    def _compare_reads(self, actions: Sequence[Recorded]) -> list[tuple[str, str, bool]]:
        """Where a call was made twice, any change in its answer is laid to the one other tool between them."""
        blames = []
        latest: dict[str, int] = {}
        for index, action in enumerate(actions):
            since = latest.get(action.call)
            latest[action.call] = index
            if since is None or self._rules.kind(action.tool) != "read":
                continue
            asked = ids_in(action.arguments)
            between = {
                other.tool
                for other in actions[since + 1 : index]
                if other.tool != action.tool and self._rules.kind(other.tool) in ("read", "write")
                if not asked or not asked.isdisjoint(ids_in(other.arguments))
            }
            changed = _steady(action) != _steady(actions[since])
            if changed and since + 1 == index:
                self._restless.add(action.tool)
            # A write that is not known to touch this record may still be the cause.
            elsewhere = {o.tool for o in actions[since + 1 : index] if self._rules.kind(o.tool) == "write"}
            if len(between | elsewhere) == 1 and between:
                blames.append((action.tool, between.pop(), changed))
        return blames

    def finding(self, tool: str, first: Finding, calls: Mapping[str, Sequence[Recorded]]) -> Finding:
        returned, between = self._returned[tool], self._between[tool]
        # A name that says otherwise is not overruled by one coincidence.
        enough = 2 if first[0] == "read" and kind_from_name(tool) == "read" else 1
        if returned[True] >= enough and returned[True] > returned[False]:
            return (
                "write",
                f"changed the record that it returned, {returned[True]} times in {returned.total()}",
            )
        if first[0] not in ("read", "write"):
            return first
        if between[True] >= enough and between[True] >= between[False]:
            return "write", f"a read gave a new answer after it, {between[True]} times in {between.total()}"
        only_keys = all(len(ids_in(call.arguments)) == len(call.arguments) for call in calls.get(tool, ()))
        if returned[False] >= (1 if first[0] == "read" else 3) and not returned[True] and only_keys:
            return "read", f"returned its record unchanged, {returned[False]} times"
        if self._fresh[tool][False] >= 2 and first[0] == "read":
            return "read", "returns records that were there before"
        return first
