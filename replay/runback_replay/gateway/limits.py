"""What a run of a real agent cannot show. Every report takes its wording from here."""

from runback_replay.agents.settings import RealAgentSettings
from runback_replay.runs.settings import AgentSettings

SANDBOX_LIMITS = (
    "The agent's own code did not see the tool calls, so its tool guardrails, approvals and wrappers went "
    "untested.",
    "Side effects made without a tool call were not caught.",
)
SERVED_LIMITS = ("Only the backend was swapped: side effects made in any other way were not caught.",)


def limits_of(agent: AgentSettings) -> tuple[str, ...]:
    if not isinstance(agent, RealAgentSettings):
        return (f"Tools named as live were left to the provider: {', '.join(agent.live)}.",) * bool(
            agent.live
        )
    limits: tuple[str, ...] = SERVED_LIMITS if agent.served else SANDBOX_LIMITS
    if agent.live:
        limits += (f"Tools named as live were left to the agent or the provider: {', '.join(agent.live)}.",)
    if not agent.check:
        limits += ("Nothing checked that the agent's model calls went through the gateway.",)
    return limits
