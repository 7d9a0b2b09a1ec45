"""Which tools read, write, hand off, compute or echo: from evidence first, and from names last."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from runback_proxy.jsontext import Json
from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import TIMESTAMP, field_name, is_id, is_number, leaves, names_an_id, words
from runback_replay.basics.verdict import PREVIEW
from runback_replay.grading.people import names_a_person
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.examples import Traffic, wording
from runback_replay.mining.tools.finding import Finding
from runback_replay.mining.tools.routes import find_routes
from runback_replay.worlds.learned.expressions import Unknown, arithmetic
from runback_replay.worlds.learned.history import Address, Record, records_in
from runback_replay.worlds.learned.recorded import Recorded, ids_in
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tool_names import (
    is_also_a_noun,
    is_answer_tool,
    kind_from_description,
    kind_from_name,
)

_TO_A_PERSON = re.compile(r"escalat|hand(ed|s)? ?(off|over)", re.I)
_PASSES = re.compile(
    r"\W*(transf|trasf|hand|pass|pasa|connect|escal|deriv|encaminh|.*(weiter|bergib|bergeb|verbind))", re.I
)
_THINKS = re.compile(r"\b(think|thought|reasoning)", re.I)
_VOLATILE = re.compile(r"request|trace|latency|elapsed|took", re.I)
_MADE = frozenset("created booked confirmed reserved submitted scheduled queued sent issued opened".split())
_BY_SHAPE = "neither its name, its description nor a later read says whether it changes anything"


def first_findings(
    traffic: Traffic, sample: Sequence[Sequence[Recorded]], calls: Mapping[str, Sequence[Recorded]]
) -> dict[str, Finding]:
    """Each tool's kind, before any record is followed from one call to the next."""
    last = _last_shares(sample)
    found = {
        name: _first_finding(spec, calls.get(name, []), last.get(name, 0), traffic.ends_turns(name))
        for name, spec in traffic.specs.items()
    }
    for name, preview in traffic.previews.items():
        found[name + PREVIEW] = preview.finding
        if found[name].kind != "write" or found[name].doubt:
            found[name] = Finding("write", "it has a preview", preview.finding.doubt)
    return found | find_routes(traffic.specs, calls, last)


def _first_finding(spec: ToolSpec, calls: Sequence[Recorded], last: float, ends_turns: bool) -> Finding:
    """From one tool's own calls. `last` is the share of them that were a conversation's last action."""
    worded = _from_wording(spec)
    named = worded.kind if worded else None
    is_bare = len({wording(call) for call in calls}) <= 1 and _tells_nothing(calls)
    if is_bare and (is_answer_tool(spec.name) or (ends_turns and named is None)):
        return Finding("echo", "its arguments are the agent's reply")
    if not calls:
        if worded is None:
            return Finding("read", "never answered in the traffic", _BY_SHAPE)
        return worded._replace(evidence=f"never answered in the traffic; {worded.evidence}")
    if all(map(_computes, calls)) and any(map(_is_sum, calls)):
        return Finding("compute", f"its result was the value of its argument in {_all(calls)}")
    prose = arguments.free_text(spec, calls)
    only_prose = all(set(call.arguments) <= set(prose) for call in calls)
    fixed = len({wording(call) for call in calls}) == 1 and len(calls[0].content) < 300
    by_name = kind_from_name(spec.name)
    if fixed and last >= 0.75 and by_name != "read":
        said = f"{spec.description} {calls[0].content}"
        evidence = f"nothing came after it in {last:.0%} of its calls"
        if named == "handoff" or ((names_a_person(said) or _TO_A_PERSON.search(said)) and by_name != "write"):
            return Finding("handoff", evidence)
        if only_prose and prose and by_name is None and named != "write":
            return Finding("handoff", evidence, "nothing says that it reaches a person")
    thinks = named != "write" or (by_name is None and _THINKS.search(spec.description or ""))
    if fixed and only_prose and prose and thinks and by_name != "handoff" and _tells_nothing(calls):
        doubt = "" if by_name else "if it keeps the text, its kind is write"
        return Finding("echo", "takes free text and tells nothing new", doubt)
    if all(isinstance(call.value, list) for call in calls) and named != "write":
        return Finding("read", "returns a list")
    if worded and named == "compute" and not any(map(_computes, calls)):
        # A shipping cost or an exchange rate rests on the backend's records.
        described = kind_from_description(spec.description or "")
        return Finding(
            described or "read", "its result is no sum of its arguments", "" if described else _BY_SHAPE
        )
    if worded and named == "handoff" and last < 0.5:
        return worded._replace(
            doubt="the agent mostly went on after it; if it only changes a record, its kind is write"
        )
    return worded or _from_shape(calls, fixed)


def _from_wording(spec: ToolSpec) -> Finding | None:
    named, described = kind_from_name(spec.name), kind_from_description(spec.description or "")
    opening = (spec.description or "").partition(".")[0]
    passes_on = named == "routing" or (named != "read" and _names_no_amount(spec) and _PASSES.match(opening))
    if passes_on and (named == "routing" or names_a_person(opening)):
        # Routes between agents have been found by now, so this one leads elsewhere.
        sure = names_a_person(spec.description or "")
        return Finding("handoff", "from its description", "" if sure else "it may lead to another agent")
    if named is None:
        return Finding(described, "from its description") if described else None
    if described is None or named not in ("read", "write") or named == described:
        return Finding(named, "from its name and description" if named == described else "from its name")
    # A write that is taken for a read is never graded, and that is the worse mistake.
    doubt = f"its name suggests a {named}, and its description a {described}"
    first = words(spec.name)[0]
    if named == "write" and kind_from_name(first) and not is_also_a_noun(first):
        return Finding(named, "from its name", doubt)
    return Finding(described, "from its description", doubt)


def _names_no_amount(spec: ToolSpec) -> bool:
    return all(schema.get("type") != "number" for schema in arguments.properties(spec).values())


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
        return Finding("write", "returns mostly what it was given", _BY_SHAPE)
    blank = {re.sub("|".join(map(re.escape, ids_in(c.arguments))) or "$^", "", c.content) for c in calls}
    informs = len(calls) == 1 and any(is_number(leaf) for _, leaf in leaves(calls[0].value))
    bare = fixed and not informs and (len(blank) == 1 or isinstance(calls[0].value, str))
    if bare and any(call.arguments for call in calls):
        return Finding("write", "answers with a bare acknowledgement", _BY_SHAPE)
    return Finding("read", "nothing was seen to change", _BY_SHAPE)


def _last_shares(conversations: Sequence[Sequence[Recorded]]) -> dict[str, float]:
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
        self._announced: dict[str, Counter[bool]] = defaultdict(Counter)
        self._restless: set[str] = set()
        blames: list[tuple[str, str, bool]] = []
        for actions in conversations:
            accepted = [a for a in actions if not a.refused and rules.kind(a.tool) in ("read", "write")]
            self._compare_records(accepted)
            self._note_new_ids(accepted)
            blames += self._compare_reads(accepted)
        for reader, tool, changed in blames:
            if reader not in self._restless:
                self._between[tool][changed] += 1

    def _may_write(self, tool: str) -> bool:
        return self._rules.kind(tool) == "write" or not (
            tool.endswith(PREVIEW) or kind_from_name(tool) == "read"
        )

    def _note_new_ids(self, actions: Sequence[Recorded]) -> None:
        """A booking answers with an id that nothing had given before, and says that it was made."""
        heard: set[str] = set()
        for action in actions:
            heard |= ids_in(action.arguments)
            top = [
                (field_name(at), leaf)
                for at, leaf in leaves(action.value)
                if len(at) <= 2 and at == tuple(filter(_is_text, at))
            ]
            new = any(
                names_an_id(name)
                and is_id(leaf, name)
                and str(leaf) not in heard
                and not _VOLATILE.search(name)
                for name, leaf in top
            )
            made = any(str(name if leaf is True else leaf).lower() in _MADE for name, leaf in top)
            self._announced[action.tool][new and made and len(action.arguments) > 1] += 1
            heard |= ids_in(action.value)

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
                is_summary = not whole or (address in seen and len(record) < len(seen[address][1]))
                if is_summary and self._may_write(action.tool):
                    # A write's summary leaves out what else changed, and the next read is not to blame.
                    seen.pop(address, None)
                elif whole or address in seen:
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
        found = self._shown(tool, first, calls)
        if found is None:
            return first
        if (
            found.kind == first.kind
            or first.doubt
            or not first.evidence.startswith(("from", "with", "its schema"))
        ):
            return found
        return found._replace(doubt=f"its name or schema suggests a {first.kind}")

    def _shown(self, tool: str, first: Finding, calls: Sequence[Recorded]) -> Finding | None:
        returned, between, fresh = self._returned[tool], self._between[tool], self._fresh[tool]
        # A name that says otherwise is not overruled by a coincidence.
        doubt = 1 if self._may_write(tool) else 3
        if returned[True] >= min(doubt, 2) and returned[True] > doubt * returned[False]:
            return Finding("write", f"changed the record that it returned, {_share(returned, True)}")
        if first.kind not in ("read", "write"):
            return None
        announced = self._announced[tool]
        books = announced[True] > announced[False] and (first.kind == "write" or bool(first.doubt))
        only_keys = all(len(ids_in(call.arguments)) == len(call.arguments) for call in calls)
        unblamed = not returned[True] and between[True] <= between[False] // 2
        if returned[False] >= (1 if first.kind == "read" else 3) and unblamed and only_keys and not books:
            return Finding("read", f"returned its record unchanged, {_share(returned, False)}")
        if between[True] >= min(doubt, 2) and between[True] >= doubt * between[False]:
            return Finding("write", f"a read gave a new answer after it, {_share(between, True)}")
        if fresh[True] >= 2 and not fresh[False] and self._may_write(tool):
            return Finding("write", f"returned a record that was not there before, {_share(fresh, True)}")
        if books:
            return Finding(
                "write", f"answered with the id of something new, {_share(announced, True)}", first.doubt
            )
        return None


def _is_text(part: object) -> bool:
    return isinstance(part, str)


def _share(counts: Counter[bool], which: bool) -> str:
    return f"in {counts[which]} of {counts.total()} cases"


def _concerns(action: Recorded, ids: frozenset[str]) -> bool:
    asked = ids_in(action.arguments)
    return not asked or not ids or not asked.isdisjoint(ids)
