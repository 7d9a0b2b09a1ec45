"""What the adapter needs of an installed benchmark, and when each generation ends a conversation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from runback_proxy.messages import Message, ToolSpec, Verbatim
from runback_replay.basics.world import Answer
from runback_replay.formats.tau_original import HAND_OFF
from runback_replay.specs.bench_settings import Domain
from runback_replay.tau.database import State
from runback_replay.tau.tasks import Action, EnvAssertion, Task

DONE = "done"
# As τ² spells them. Only the first two earn a reward.
Ending: TypeAlias = Literal["user_stop", "agent_stop", "max_steps", "too_many_errors", "agent_error"]
STOP = "###STOP###"
STOP_TOKENS = (STOP, "###TRANSFER###", "###OUT-OF-SCOPE###")
MAX_ERRORS = 10


class Environment(Protocol):
    """The benchmark's own tools, on one trial's copy of its database."""

    def act(self, action: Action, /, *, settle: bool = True) -> Answer:
        """Without `settle`, the agent's and the customer's sides are not brought in line afterwards."""
        ...

    def holds(self, assertion: EnvAssertion, /) -> bool: ...

    def state(self) -> State: ...


class InstalledDomain(Protocol):
    """One domain of an installed benchmark: its policy, tools and tasks.

    `standard` names the split that scores are published for.
    """

    @property
    def standard(self) -> str: ...

    @property
    def policy(self) -> str: ...

    @property
    def greeting(self) -> str: ...

    @property
    def customer_tools(self) -> tuple[ToolSpec, ...]: ...

    def tasks(self) -> Sequence[Task]: ...

    def splits(self) -> Mapping[str, Sequence[str]]:
        """The ids of each split's tasks."""
        ...

    def agent(self, task: Task, /) -> tuple[str, tuple[ToolSpec, ...]]:
        """The benchmark's own prompt and tools."""
        ...

    def customer_prompt(self, task: Task, /) -> str: ...

    def reads(self, tool: str, /) -> bool: ...

    def open(self, task: Task, /) -> Environment:
        """In the task's starting state. Raises `ValueError` when that cannot be set up."""
        ...


class Package(Protocol):
    """An installed benchmark, of either generation.

    `title` has the distribution's name and version. `original` is true of the first τ-bench.
    """

    title: str
    original: bool
    domains: tuple[Domain, ...]

    def domain(self, name: Domain, /, *, solo: bool) -> InstalledDomain: ...


@dataclass(frozen=True, slots=True)
class Rules:
    """The original counts the agent's replies and ends at a hand-off.

    τ² counts every message and every round of tool calls, and also gives up after ten tool errors.
    """

    original: bool
    solo: bool = False
    custom_limit: int | None = None

    @property
    def max_steps(self) -> int:
        return self.custom_limit or (30 if self.original else 200)

    @property
    def closing(self) -> tuple[str, ...]:
        return (DONE,) if self.solo else (HAND_OFF,) if self.original else ()

    @property
    def customer_parameters(self) -> Verbatim:
        return {} if self.original else {"temperature": 0.0}

    def overrun(
        self, messages: Sequence[Message], customer_rounds: int, errors: int, *, ended: bool
    ) -> Ending | None:
        """The limit that the conversation has run into. `ended`: its last step closed it."""
        replies = [message for message in messages if message.role == "assistant"]
        if self.original:
            return "max_steps" if len(replies) >= self.max_steps + ended else None
        if errors >= MAX_ERRORS:
            return "too_many_errors"
        steps = len(replies) + sum(bool(reply.tool_calls) for reply in replies) + 2 * customer_rounds
        # τ² does not count the agent's first message, and never runs the call that ends solo work.
        steps -= 1 + (self.solo and ended)
        steps += 0 if self.solo else sum(message.role == "user" for message in messages)
        return "max_steps" if steps >= self.max_steps else None


def describe(ending: str) -> str:
    return {
        "max_steps": "the conversation reached the benchmark's step limit",
        "too_many_errors": "the conversation reached the benchmark's limit on tool errors",
        "agent_error": "the agent broke the benchmark's protocol",
    }.get(ending, f"the conversation ended in {ending}")
