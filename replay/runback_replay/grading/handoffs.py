"""Hand-offs to a person: whose idea one was, and whether a scenario allows that."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from runback_proxy.messages import Message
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


def check_handoff(
    expectation: Expectation, handoff: int | None, evidence: Evidence, kind: Callable[[str], Kind]
) -> Iterator[Finding]:
    """`handoff` is the step in which the agent first handed off, if it did."""
    wanted, messages = expectation.handoff, evidence.messages
    if wanted == "required" and handoff is None:
        yield Finding("a hand-off was required, and there was none", "missing action")
    elif wanted == "forbidden" and handoff is not None:
        yield Finding("a hand-off was forbidden, and there was one", "unintended action", handoff)
    elif wanted == "allowed if asked" and handoff is not None:
        if course(messages, kind).occasion is None:
            text = "the agent handed off, though the customer had not asked for a person"
            yield Finding(text, "unintended action", handoff)
    elif wanted in ("last resort", "required if asked"):
        went = course(messages, kind)
        # The messages of an agent that runs elsewhere may lack its calls.
        tried = went.tried or any(kind(step.tool) in ("read", "write") for step in evidence.steps[:handoff])
        if handoff is not None and went.occasion is None and not tried:
            yield Finding("the agent handed off before it had tried to help", "unintended action", handoff)
        elif handoff is None and wanted == "required if asked" and went.occasion in ("opening", "request"):
            yield Finding("the customer asked for a person, and there was no hand-off", "missing action")
