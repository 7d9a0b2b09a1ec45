"""What the adapter needs of an installed benchmark."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from runback_proxy.messages import ToolSpec
from runback_replay.tau.database import State
from runback_replay.tau.settings import Domain
from runback_replay.tau.tasks import Action, EnvAssertion, Task
from runback_replay.worlds.protocol import Answer

DONE = "done"


class Environment(Protocol):
    """The benchmark's own tools, on one trial's copy of its database."""

    def act(self, action: Action, /, *, settle: bool = True) -> Answer:
        """Without `settle`, the agent's and the customer's sides are not brought in line afterwards."""
        ...

    def holds(self, assertion: EnvAssertion, /) -> bool: ...

    def state(self) -> State: ...


class InstalledDomain(Protocol):
    """`standard` names the split that scores are published for."""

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
    """`title` has the distribution's name and version. `original` is true of the first τ-bench."""

    title: str
    original: bool
    domains: tuple[Domain, ...]

    def domain(self, name: Domain, /, *, solo: bool) -> InstalledDomain: ...
