"""Which tools read, write, hand off, compute or echo: from evidence first, and from names last."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import TIMESTAMP, field_name, is_number, leaves
from runback_replay.basics.verdict import Kind
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.examples import wording
from runback_replay.worlds.learned.expressions import Unknown, arithmetic
from runback_replay.worlds.learned.history import Address, Record, records_in
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tool_names import is_answer_tool, kind_from_name

Finding = tuple[Kind, str]

_TO_A_PERSON = re.compile(r"human|live agent|escalat|hand(ed|s)? ?(off|over)|representative|colleague", re.I)
_VOLATILE = re.compile(r"request|trace|latency|elapsed|took", re.I)


def first_finding(spec: ToolSpec, calls: Sequence[Recorded], last: float, ends_turns: bool) -> Finding:
    """From one tool's own calls. `last` is the share of them that were a conversation's last action."""
    named = kind_from_name(spec.name)
    is_bare = len({wording(call) for call in calls}) <= 1 and _tells_nothing(calls)
    if is_bare and (is_answer_tool(spec.name) or (ends_turns and named is None)):
        return "echo", "its arguments are the agent's reply"
    if not calls:
        return named or "read", "never answered in the traffic; from its name"
    if named == "routing":
        return named, "from its name"
    if all(map(_computes, calls)) and any(map(_is_sum, calls)):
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
    try:
        (given,) = call.arguments.values()
        result = arithmetic(given)
    except (Unknown, ValueError):
        return False
    numbers = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", call.content)]
    return len(numbers) <= 8 and any(abs(result - number) < 0.51 for number in numbers)


def _is_sum(call: Recorded) -> bool:
    """A plain number may be an id that comes back."""
    return re.search(r"\d[\s)]*[-+*/]", str(list(call.arguments.values()))) is not None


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
    informs = len(calls) == 1 and any(is_number(leaf) for _, leaf in leaves(calls[0].value))
    bare = fixed and not informs and (len(blank) == 1 or isinstance(calls[0].value, str))
    if bare and any(call.arguments for call in calls):
        return "write", "answers with a bare acknowledgement"
    return "read", "nothing was seen to change, and its name says nothing"


def last_shares(conversations: Sequence[Sequence[Recorded]]) -> dict[str, float]:
    calls = Counter(action.tool for actions in conversations for action in actions)
    last = Counter(actions[-1].tool for actions in conversations if actions)
    return {tool: last[tool] / count for tool, count in calls.items()}


def _steady(value: Json) -> object:
    """A value without what differs on every call."""
    found = leaves(value)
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
        for actions in conversations:
            accepted = [a for a in actions if not a.refused and rules.kind(a.tool) in ("read", "write")]
            self._compare_records(accepted)
            blames += self._compare_reads(accepted)
        for reader, tool, changed in blames:
            if reader not in self._restless:
                self._between[tool][changed] += 1

    def _may_write(self, tool: str) -> bool:
        return self._rules.kind(tool) == "write" or kind_from_name(tool) != "read"

    def _compare_records(self, actions: Sequence[Recorded]) -> None:
        seen: dict[Address, tuple[int, Record]] = {}
        mentioned: set[str] = set()
        for index, action in enumerate(actions):
            mentioned |= ids_in(action.arguments)
            for address, record, whole in records_in(self._rules, action):
                if address in seen:
                    since, old = seen[address]
                    ids = ids_in(old)
                    suspects = (a for a in actions[since + 1 : index] if self._may_write(a.tool))
                    if actions[since].tool != action.tool and not any(_concerns(a, ids) for a in suspects):
                        now = {name: record[name] for name in record if whole or name in old}
                        before = {name: old[name] for name in old if name in now}
                        self._returned[action.tool][_steady(now) != _steady(before)] += 1
                elif whole and not self._rules.tool(action.tool).lists:
                    self._note_first_sight(action, address[1], mentioned)
                if whole or address in seen:
                    seen[address] = index, record if whole else seen[address][1] | record
            mentioned |= ids_in(action.value)

    def _note_first_sight(self, action: Recorded, key: str, mentioned: set[str]) -> None:
        """A record is new when it was not among the customer's records that had been heard of."""
        if key in mentioned:
            self._fresh[action.tool][False] += 1
        elif len(action.arguments) > 1 and any(len(other) == len(key) for other in mentioned):
            self._fresh[action.tool][True] += 1

    def _compare_reads(self, actions: Sequence[Recorded]) -> list[tuple[str, str, bool]]:
        """Where a call was made twice, a change in its answer is laid to the one tool that may be why."""
        blames = []
        latest: dict[str, int] = {}
        for index, action in enumerate(actions):
            since = latest.get(action.call)
            latest[action.call] = index
            if since is None or self._rules.kind(action.tool) != "read":
                continue
            changed = _steady(action.value) != _steady(actions[since].value)
            between = [other for other in actions[since + 1 : index] if other.tool != action.tool]
            if changed and not between:
                self._restless.add(action.tool)
            suspects = [other for other in between if self._may_write(other.tool)] or between
            ids = ids_in(action.arguments) | ids_in(action.value)
            if len({other.tool for other in suspects}) == 1 and _concerns(suspects[0], ids):
                blames.append((action.tool, suspects[0].tool, changed))
        return blames

    def finding(self, tool: str, first: Finding, calls: Sequence[Recorded]) -> Finding:
        returned, between, fresh = self._returned[tool], self._between[tool], self._fresh[tool]
        # A name that says otherwise is not overruled by a coincidence.
        doubt = 1 if self._may_write(tool) else 3
        if returned[True] >= min(doubt, 2) and returned[True] > doubt * returned[False]:
            return "write", f"changed the record that it returned, {_share(returned, True)}"
        if first[0] not in ("read", "write"):
            return first
        only_keys = all(len(ids_in(call.arguments)) == len(call.arguments) for call in calls)
        unblamed = not returned[True] and between[True] <= between[False] // 2
        if returned[False] >= (1 if first[0] == "read" else 3) and unblamed and only_keys:
            return "read", f"returned its record unchanged, {_share(returned, False)}"
        if between[True] >= min(doubt, 2) and between[True] >= doubt * between[False]:
            return "write", f"a read gave a new answer after it, {_share(between, True)}"
        if fresh[True] >= 2 and not fresh[False] and self._may_write(tool):
            return "write", f"returned a record that was not there before, {_share(fresh, True)}"
        return first


def _share(counts: Counter[bool], which: bool) -> str:
    return f"in {counts[which]} of {counts.total()} cases"


def _concerns(action: Recorded, ids: frozenset[str]) -> bool:
    asked = ids_in(action.arguments)
    return not asked or not ids or not asked.isdisjoint(ids)
