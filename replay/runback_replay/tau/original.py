"""The original τ-bench: the `tau_bench` package."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import metadata
from typing import Any

from runback_proxy.errors import RunbackError
from runback_proxy.messages import ToolSpec
from runback_proxy.wire.chat.messages import decode_tool
from runback_replay.basics.world import Answer
from runback_replay.formats.tau_original import HAND_OFF
from runback_replay.specs.bench_settings import Domain
from runback_replay.tau.database import Pristine, State, only_reading
from runback_replay.tau.importing import load
from runback_replay.tau.tasks import Action, EnvAssertion, Task, decode_original_task

_SPLITS: dict[Domain, tuple[str, ...]] = {"retail": ("test", "train", "dev"), "airline": ("test",)}
# Its tools do not say whether they write.
_READS = ("get_", "find_", "search_", "list_", "calculate", "think", HAND_OFF)


class OriginalPackage:
    """The installed `tau_bench` package."""

    original = True
    domains = tuple(_SPLITS)

    def __init__(self) -> None:
        found = metadata.distributions(name="tau_bench")
        self.title = next((f"tau_bench {d.version}" for d in found), "tau_bench, version unknown")
        self._loaded: dict[Domain, _Domain] = {}

    def domain(self, name: Domain, /, *, solo: bool) -> "_Domain":
        if name not in self._loaded:
            self._loaded[name] = _Domain(name)
        return self._loaded[name]


class _Domain:
    """One domain of the original benchmark."""

    standard = "test"
    customer_tools: tuple[ToolSpec, ...] = ()

    def __init__(self, name: Domain) -> None:
        self._name = name
        try:
            self._model = self._environment(self.standard)
        except OSError as error:
            raise RunbackError(f"τ-bench's data cannot be read: {error.filename} is missing.") from None
        self.policy: str = self._model.wiki
        self._pristine = Pristine(self._model.data)
        self._tools = tuple(decode_tool(tool) for tool in self._model.tools_info)

    @cached_property
    def greeting(self) -> str:
        return str(self._opening("")[1]["content"])

    def tasks(self) -> Sequence[Task]:
        return [task for tasks in self._by_split.values() for task in tasks]

    def splits(self) -> Mapping[str, Sequence[str]]:
        return {split: [task.id for task in tasks] for split, tasks in self._by_split.items()}

    def agent(self, task: Task, /) -> tuple[str, tuple[ToolSpec, ...]]:
        return self.policy, self._tools

    def customer_prompt(self, task: Task, /) -> str:
        return str(self._opening(task.instruction)[0]["content"])

    def reads(self, tool: str, /) -> bool:
        return tool.startswith(_READS)

    def open(self, task: Task, /) -> "_Environment":
        if task.definition.get("initial_state") or task.criteria.env_assertions:
            raise ValueError("it has a starting state or assertions, which need the tau2 package")
        return _Environment(self._model.tools_map, self._pristine)

    @cached_property
    def _by_split(self) -> dict[str, list[Task]]:
        """Each split numbers its tasks from 0, so those outside the standard one carry their split's name."""
        return {
            split: [
                decode_original_task(index if split == self.standard else f"{split}-{index}", t.model_dump())
                for index, t in enumerate(self._environment(split).tasks)
            ]
            for split in _SPLITS[self._name]
        }

    def _environment(self, split: str) -> Any:
        """With a `human` customer, since building any other calls a model."""
        load(f"tau_bench.envs.{self._name}")
        return load("tau_bench.envs").get_env(self._name, "human", "", split, task_index=0)

    def _opening(self, instruction: str) -> Any:
        """The messages that the benchmark's customer starts from, taken in place of its first call."""
        simulator = object.__new__(load("tau_bench.envs.user").LLMUserSimulationEnv)
        simulator.generate_next_message = lambda messages: messages
        return simulator.reset(instruction)


class _Environment:
    """One trial's environment in the original benchmark."""

    def __init__(self, tools: Mapping[str, Any], pristine: Pristine) -> None:
        self._tools = tools
        self._pristine = pristine
        self._data = pristine.fork()

    def act(self, action: Action, /, *, settle: bool = True) -> Answer:
        if action.name not in self._tools:
            return Answer(f"Unknown action {action.name}", "live", refused=True)
        try:
            with only_reading(self._data, action.name.startswith(_READS)):
                # A tool may keep its arguments in the database.
                content = self._tools[action.name].invoke(data=self._data, **copy.deepcopy(action.arguments))
        except Exception as error:
            content = f"Error: {error}"
        return Answer(content, "live", refused=content.startswith("Error"))

    def holds(self, assertion: EnvAssertion, /) -> bool:
        raise ValueError("the original τ-bench has no assertions about its environment")

    def state(self) -> State:
        return self._pristine.state(self._data)
