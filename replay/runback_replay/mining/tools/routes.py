"""Which tools pass a conversation between a team's own agents, and not to a person."""

import re
from collections.abc import Mapping, Sequence

from runback_proxy.messages import ToolSpec
from runback_replay.basics.values import is_number, leaves, names_an_id, words
from runback_replay.grading.people import names_a_person
from runback_replay.mining.tools import arguments
from runback_replay.mining.tools.examples import wording
from runback_replay.mining.tools.finding import Finding
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.routing import target_of
from runback_replay.worlds.learned.tool_names import kind_from_name

# The OpenAI Agents SDK's, LangGraph's and Google ADK's own words. A team may add its own after them.
_DESCRIBED = re.compile(
    r"handoff to the .+ agent to handle the request|ask .+ for help\W*$"
    r"|transfer the question to another agent",
    re.IGNORECASE,
)
_ANSWERED = re.compile(r"""\{["']assistant["']: ?["'][^"']*["']\}$""")
_PASSES = re.compile(
    r"\b(transfer|hand ?off|hand ?over|route|delegate|switch|forward|transferir|derivar|weiterleiten)"
    r"( back)? (to|a|al|an|zu|para)\b|^(hand ?off|route|delegate|(switch|change|select) agent)$"
    r"|^to .+ assistant$"
)
_PROGRAM = re.compile(
    r"\b(another|other|next|specialist|specialized|triage|ai|sub)[- ]?(agent|assistant)s?\b|\bbot\b", re.I
)
_AGENT_ARGUMENT = re.compile(r"(to |target |next )?agent( name| id)?")


def find_routes(
    specs: Mapping[str, ToolSpec], calls: Mapping[str, Sequence[Recorded]], last: Mapping[str, float]
) -> dict[str, Finding]:
    """`last` has the share of each tool's calls that were a conversation's last action."""
    possible = {name: spec for name, spec in specs.items() if _may_route(spec, calls.get(name, ()))}
    found = {
        name: finding
        for name, spec in possible.items()
        if (finding := _own_finding(spec, calls.get(name, ()), last.get(name)))
    }
    # A specialist that only talks, or that nobody needed, is reached in the same way as the others.
    models = {_form(specs[name]): name for name, finding in found.items() if not finding.doubt}
    for name, spec in possible.items():
        model = models.get(_form(spec)) if target_of(name) else None
        if (
            model
            and (name not in found or found[name].doubt)
            and not _reaches_a_person(spec, calls.get(name, ()))
        ):
            found[name] = Finding("routing", f"has the form of {model}")
    return found


def _may_route(spec: ToolSpec, calls: Sequence[Recorded]) -> bool:
    """A transfer of money or of a record has an amount or an id, and a delegate that answers is a read."""
    schemas = arguments.properties(spec)
    names = {*schemas, *(name for call in calls for name in call.arguments)}
    amounts = any(schema.get("type") in ("number", "integer") for schema in schemas.values()) or any(
        is_number(leaf) for call in calls for _, leaf in leaves(call.arguments)
    )
    ids = any(names_an_id(name) and not _AGENT_ARGUMENT.fullmatch(" ".join(words(name))) for name in names)
    acknowledges = len({wording(call) for call in calls}) <= max(len(calls) // 2, 6) and all(
        len(wording(call).split()) <= 60 for call in calls
    )
    return acknowledges and (_is_a_frameworks(spec, calls) or not (amounts or ids))


def _is_a_frameworks(spec: ToolSpec, calls: Sequence[Recorded]) -> bool:
    described = _DESCRIBED.match((spec.description or "").strip()) and "to" in words(spec.name)
    return bool(described or (calls and all(_ANSWERED.match(call.content) for call in calls)))


def _reaches_a_person(spec: ToolSpec, calls: Sequence[Recorded]) -> bool:
    # Later sentences may say what the other agent does, such as calling in a person.
    opening = re.split(r"[.。\n]", (spec.description or "").strip(), maxsplit=1)[0]
    return any(map(names_a_person, (" ".join(words(spec.name)), opening, *(c.content for c in calls[:1]))))


def _own_finding(spec: ToolSpec, calls: Sequence[Recorded], last: float | None) -> Finding | None:
    name = " ".join(words(spec.name))
    goes_on = last is not None and last <= 0.5
    # A supervisor may be a person, or the agent that directs the others.
    if _reaches_a_person(spec, calls) and not ("supervisor" in name and (goes_on or " back " in name)):
        return None
    if _is_a_frameworks(spec, calls):
        return Finding("routing", "is worded as an agent framework's hand-off")
    if not _PASSES.search(name):
        return None
    if goes_on:
        return Finding(
            "routing", f"the agent went on to other tools after {1 - (last or 0):.0%} of its calls"
        )
    takes_agent = any(_AGENT_ARGUMENT.fullmatch(" ".join(words(each))) for each in arguments.properties(spec))
    if takes_agent or _PROGRAM.search(spec.description or ""):
        return Finding("routing", "its schema speaks of another agent")
    if kind_from_name(spec.name) == "routing":
        return Finding("routing", "from its name", "if it reaches a person, its kind is handoff")
    return None


def _form(spec: ToolSpec) -> tuple[object, ...]:
    parts = words(spec.name)
    return (*parts[: len(parts) - len(target_of(spec.name))], frozenset(arguments.properties(spec)))
