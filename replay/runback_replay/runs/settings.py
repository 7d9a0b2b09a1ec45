"""All that it takes to repeat or resume a run, in another process if need be. It holds no key.

These Structs are stored as JSON. A field may be added if it has a default; none may be renamed.
"""

from typing import Literal, TypeAlias

from msgspec import Struct

from runback_replay.agents.settings import RealAgentSettings
from runback_replay.models.metering import CALLERS, Caller
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.tau.settings import BenchSource
from runback_replay.worlds.real.settings import WorldSettings

Strategy: TypeAlias = Literal["llm", "react", "verify", "reflection", "script", "human"]


class SuiteSource(Struct, frozen=True, tag="suite", tag_field="kind"):
    """`folder` is absolute."""

    folder: str
    world: WorldSettings = WorldSettings()


class RebuiltAgentSettings(Struct, frozen=True, omit_defaults=True, tag="rebuilt", tag_field="kind"):
    """The recorded prompt, tools and parameters in a plain tool loop. `prompt` is a replacement's text.

    `live` holds patterns for the provider's own tools that may run, though they can reach a team's systems.
    """

    model: ModelSettings
    prompt: str | None = None
    strategy: Literal["tool-calling", "react", "act"] = "tool-calling"
    live: tuple[str, ...] = ()


class CustomerSettings(Struct, frozen=True, kw_only=True, tag="brief", tag_field="kind"):
    """A customer who follows the scenario's brief. Trials take `personas` in turn.

    `reruns` is how often a trial is run again because its customer strayed.
    """

    strategy: Strategy
    model: ModelSettings | None = None
    personas: tuple[str, ...] = ()
    reruns: int = 2


# Each of these is a tagged union, and `runs/cast.py` opens each member.
SourceSettings: TypeAlias = SuiteSource | BenchSource
AgentSettings: TypeAlias = RebuiltAgentSettings | RealAgentSettings
AnyCustomerSettings: TypeAlias = CustomerSettings


class RunSettings(Struct, frozen=True, kw_only=True):
    """`scenarios` holds patterns for ids, jobs, tasks or tags; none means all.

    With a `seed`, each trial's own seed is also sent to the models. `max_steps` None is 100, or twice the
    recording's length if that is more. `trial_timeout` is in seconds. `name` is an arm's name.
    """

    source: SourceSettings
    agent: AgentSettings
    customer: AnyCustomerSettings
    judge: ModelSettings | None = None
    scenarios: tuple[str, ...] = ()
    split: Literal["train", "test"] | None = None
    trials: int = 4
    seed: int | None = None
    max_steps: int | None = None
    trial_timeout: float | None = None
    limits: Limits = Limits()
    name: str | None = None

    @property
    def models(self) -> dict[Caller, ModelSettings]:
        """The model of each party that has one."""
        world = self.source.world.model if isinstance(self.source, SuiteSource) else None
        models = (self.agent.model, self.customer.model, self.judge, world)
        return {caller: model for caller, model in zip(CALLERS, models, strict=True) if model}
