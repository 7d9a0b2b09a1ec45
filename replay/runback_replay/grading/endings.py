"""The grade of a conversation from a file that broke off, which is what a replay would give it."""

from msgspec.structs import replace

from runback_replay.basics.endings import Ending
from runback_replay.basics.verdict import Grade

# These say nothing about the agent, so its actions are not graded.
UNGRADED: dict[Ending | None, Grade] = {
    "outage": Grade("error", "its file says that an outage cut the conversation short"),
    "customer-error": Grade("inconclusive", "its file says that the simulated customer broke down"),
}


def as_ended(grade: Grade, ending: Ending | None) -> Grade:
    """A gap in the learned world excuses neither ending: this agent talked to another backend."""
    if ending == "step-limit":
        reason = "its file says that the conversation ran past its step limit"
        return replace(grade, verdict="fail", reason=reason, failure="step limit")
    if ending == "agent-error":
        return replace(grade, verdict="fail", reason="its file says that the agent broke off with an error")
    return grade
