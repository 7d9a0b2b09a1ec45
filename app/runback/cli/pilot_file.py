"""What a pilot file, or the same keys given as flags, asks for."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from runback.cli import run_options
from runback.cli.agent_options import agent_settings
from runback.cli.world_options import world_settings
from runback_proxy import jsontext
from runback_proxy.config import read_toml
from runback_proxy.errors import RunbackError
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.pilots.gates import parse_gates
from runback_replay.pilots.running import Plan, plan_pilot
from runback_replay.scoring.comparison import DEFAULT_MARGIN
from runback_replay.specs.bench_settings import bench_source
from runback_replay.specs.run_settings import (
    AgentSettings,
    CustomerSettings,
    RunSettings,
    SourceSettings,
    SuiteSource,
)

_DEFAULT_FILE = Path("pilot.toml")
T = TypeVar("T")


class _ModelKeys(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str | None = None
    base_url: str | None = None
    key_env: str | None = None
    api: run_options.ApiName | None = None
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    price: tuple[float, float] | None = None

    def settings(self, beside: ModelSettings | None = None, config: Path | None = None) -> ModelSettings:
        params = [f"{name}={jsontext.dumps(value)}" for name, value in self.params.items()]
        price = self.price and f"{self.price[0]},{self.price[1]}"
        return run_options.model_settings(
            self.model,
            self.base_url,
            self.key_env,
            params,
            price,
            api=self.api,
            headers=[f"{name}: {value}" for name, value in self.headers.items()],
            beside=beside,
            config=config,
        )


class Arm(_ModelKeys, frozen=True, kw_only=True):
    """The keys are `replay`'s flags. An arm with none is the agent as it was recorded."""

    prompt: str | None = None
    agent: str | None = None
    agent_command: str | None = None
    agent_url: str | None = None
    served: bool = False
    live: tuple[str, ...] = ()
    gateway_check: bool = True


class Customer(_ModelKeys, frozen=True, kw_only=True):
    strategy: Literal["llm", "react", "verify", "reflection", "script"] = "llm"
    personas: tuple[str, ...] = ()


class Bench(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    domains: tuple[str, ...] = ()
    task_ids: tuple[str | int, ...] = ()
    limit: int | None = None


class PilotFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`base_url` and `key_env` serve every arm that has no `base_url` of its own. `seed` false sends none."""

    version: Literal[1] = 1
    suite: str | None = None
    bench: Bench | None = None
    scenarios: tuple[str, ...] = ()
    trials: int = 4
    seed: int | bool = 1
    base_url: str | None = None
    key_env: str | None = None
    headers: dict[str, str] = {}
    margin: float = DEFAULT_MARGIN
    gates: tuple[str, ...] = ()
    customer: Customer = Customer()
    judge: _ModelKeys | None = None
    arms: dict[str, Arm] = {}


class Asked(NamedTuple):
    """The paths in the arms start from `folder`."""

    pilot: PilotFile
    folder: Path


def gather(
    target: Path | None, arms: Sequence[str], flags: Mapping[str, object], customer: Mapping[str, object]
) -> Asked:
    """The pilot file, or a suite's folder, with the flags that were given laid over it."""
    if target is None and not _DEFAULT_FILE.exists():
        raise RunbackError(f"Name a suite or a pilot file: there is no {_DEFAULT_FILE} here.")
    target = target or _DEFAULT_FILE
    is_file = target.is_file() or target.suffix.lower() == ".toml"
    pilot = _read_file(target) if is_file else PilotFile(suite=str(target))
    named = dict(_parse_arm(text) for text in arms)
    if len(named) < len(arms):
        raise RunbackError("Two arms have the same name.")
    if named and pilot.arms:
        raise RunbackError(f"{target} names its own arms, so drop --arm.")
    if customer["strategy"] == "human":
        raise RunbackError("A person cannot be the same customer for every arm. Choose another --customer.")
    pilot = replace(pilot, **_given(flags), customer=replace(pilot.customer, **_given(customer)))
    folder = target.parent if is_file else Path()
    suite = pilot.suite and str((folder / pilot.suite).resolve())
    return Asked(replace(pilot, suite=suite, arms=pilot.arms or named), Path() if named else folder)


def _given(flags: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in flags.items() if value not in (None, [], ())}


def _read_file(path: Path) -> PilotFile:
    document = read_toml(path)
    arms = document.pop("arms", {})
    if not isinstance(arms, dict):
        raise RunbackError(f"{path}: each arm is a table with a name, as in [arms.today].")
    named = {name: _convert(keys, Arm, f"{path}, table [arms.{name}]") for name, keys in arms.items()}
    return replace(_convert(document, PilotFile, str(path)), arms=named)


def _parse_arm(text: str) -> tuple[str, Arm]:
    """`NAME` or `NAME:KEY=VALUE,…`. A key such as `params.temperature` sets one generation parameter."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    if not name or "=" in name:
        raise RunbackError(
            f"An arm is written NAME or NAME:KEY=VALUE,…, as in cheap:model=small, not {text!r}."
        )
    keys: dict[str, Any] = {}
    for pair in filter(None, re.split(r",\s*(?=[A-Za-z_][\w.-]*=)", rest)):
        key, _, value = (part.strip() for part in pair.partition("="))
        if key.startswith("params."):
            keys.setdefault("params", {})[key.removeprefix("params.")] = jsontext.parse_or_text(value)
        elif key.startswith("headers."):
            keys.setdefault("headers", {})[key.removeprefix("headers.")] = value
        else:
            keys[key.lower().replace("-", "_")] = value.split(",") if key in ("price", "live") else value
    return name, _convert(keys, Arm, f"--arm {name}")


async def plan(asked: Asked, limits: Limits, config: Path | None = None) -> Plan:
    """What the customer and judge are not given, they take from the baseline."""
    pilot, folder = asked
    if pilot.trials < 1:
        raise RunbackError(f"A pilot needs at least 1 trial of each scenario, not {pilot.trials}.")
    arms = {name: _agent(arm, pilot, folder, config) for name, arm in pilot.arms.items()}
    if len(arms) < 2:
        raise RunbackError("A pilot needs two arms or more, as in --arm today --arm cheap:model=NAME.")
    baseline, customer = next(iter(arms.values())), pilot.customer
    shared = RunSettings(
        source=_source(pilot, config, baseline.model),
        agent=baseline,
        customer=CustomerSettings(
            strategy=customer.strategy,
            model=None if customer.strategy == "script" else customer.settings(baseline.model),
            personas=tuple(persona.lower() for persona in customer.personas),
        ),
        judge=pilot.judge.settings(baseline.model) if pilot.judge else None,
        scenarios=pilot.scenarios,
        trials=pilot.trials,
        seed=None if pilot.seed is False else int(pilot.seed),
        limits=limits,
    )
    gates = parse_gates(pilot.gates, trials=pilot.trials, arms=len(arms))
    return await plan_pilot(shared, arms, gates, pilot.margin)


def _source(pilot: PilotFile, config: Path | None, model: ModelSettings) -> SourceSettings:
    if bench := pilot.bench:
        if pilot.suite:
            raise RunbackError("A pilot runs on a suite or on [bench], not on both.")
        return bench_source(
            bench.domains,
            "test",
            bench.task_ids,
            None,
            limit=bench.limit,
            solo=False,
            max_steps=None,
            package=None,
        )
    if not pilot.suite:
        raise RunbackError('Name the suite, as in `runback pilot suite` or with suite = "suite" in the file.')
    world = world_settings(None, None, None, config, beside=model)
    return SuiteSource(pilot.suite, world)


def _agent(arm: Arm, pilot: PilotFile, folder: Path, config: Path | None) -> AgentSettings:
    if arm.base_url is None:
        arm = replace(
            arm,
            base_url=pilot.base_url,
            key_env=arm.key_env or pilot.key_env,
            headers=pilot.headers | arm.headers,
        )
    return agent_settings(
        arm.settings(config=config),
        run_options.read_prompt(folder / arm.prompt) if arm.prompt else None,
        python=arm.agent,
        command=arm.agent_command,
        url=arm.agent_url,
        served=arm.served,
        live=arm.live,
        check=arm.gateway_check,
        folder=folder,
    )


def _convert(keys: object, shape: type[T], place: str) -> T:
    try:
        return msgspec.convert(keys, shape, strict=False)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Object contains unknown field", "unknown key").replace("`$.", "`")
        raise RunbackError(f"{place}: {cause}") from None
