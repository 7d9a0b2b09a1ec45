"""Hand-offs to a person: whose idea one was, and whether a scenario allows that."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_replay.basics.verdict import Evidence, Kind
from runback_replay.grading.checks import Finding
from runback_replay.grading.people import pleads, proposes_a_person
from runback_replay.specs.expectation import Expectation

# The customer asked for a person at once or later on, asked for an exception, or was offered a person.
Occasion: TypeAlias = Literal["opening", "request", "plea", "offer"]


class Course(NamedTuple):
    """How a conversation went, up to its first hand-off. With no `occasion`, that was the agent's own idea.

    The agent has `tried` once it has used a tool, or talked for two turns.
    """

    occasion: Occasion | None
    tried: bool


def course(messages: Sequence[Message], kind: Callable[[str], Kind]) -> Course:
    """An offer counts only once the agent has tried, or offering would excuse handing everything off."""
    found: Occasion | None = None
    turns, tried, offered, unanswered = 0, False, False, ""
    for message in messages:
        if message.role == "user" and message.text:
            turns += 1
            tried |= turns > 2
            unanswered += f"{message.text}\n"
            found = found or ("offer" if offered else None)
        elif message.role == "assistant":
            # The customer's last words, to which the agent could not reply, ask nothing of it.
            if proposes_a_person(unanswered):
                return Course("opening" if turns == 1 else "request", tried)
            found = found or ("plea" if turns > 1 and pleads(unanswered) else None)
            unanswered = ""
            kinds = {kind(call.name) for call in message.tool_calls}
            if "handoff" in kinds:
                break
            offered |= tried and proposes_a_person(message.text)
            tried |= not kinds.isdisjoint(("read", "write"))
    return Course(found, tried)


def _handoff_step(evidence: Evidence, kind: Callable[[str], Kind]) -> int | None:
    return next(
        (i for i, s in enumerate(evidence.steps) if kind(s.tool) == "handoff" and not s.refused), None
    )


def has_handed_off(evidence: Evidence, kind: Callable[[str], Kind]) -> bool:
    """A tool that the agent runs itself, by `--live`, leaves a call in the messages and no step."""
    parts = [part for message in evidence.messages for part in message.parts]
    failed = {part.call_id for part in parts if isinstance(part, ToolResult) and part.is_error}
    called = {part.name for part in parts if isinstance(part, ToolCall) and part.id not in failed}
    live = called - {step.tool for step in evidence.steps}
    return _handoff_step(evidence, kind) is not None or "handoff" in map(kind, live)


def check_handoff(
    expectation: Expectation, evidence: Evidence, kind: Callable[[str], Kind]
) -> Iterator[Finding]:
    wanted = expectation.handoff
    if wanted is None:
        return
    went, step = course(evidence.messages, kind), _handoff_step(evidence, kind)
    # The messages of an agent that runs elsewhere may lack its calls.
    tried = went.tried or any(kind(each.tool) in ("read", "write") for each in evidence.steps[:step])
    if not has_handed_off(evidence, kind):
        if wanted == "required":
            yield Finding("a hand-off was required, and there was none", "missing action")
        elif wanted == "required if asked" and went.occasion in ("opening", "request"):
            yield Finding("the customer asked for a person, and there was no hand-off", "missing action")
    elif wanted == "forbidden":
        yield Finding("a hand-off was forbidden, and there was one", "unintended action", step)
    elif wanted == "allowed if asked" and went.occasion is None:
        text = "the agent handed off, though the customer had not asked for a person"
        yield Finding(text, "unintended action", step)
    elif wanted != "required" and went.occasion is None and not tried:
        yield Finding("the agent handed off before it had tried to help", "unintended action", step)
