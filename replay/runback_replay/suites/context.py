"""Values for the `{{placeholders}}` that a scenario leaves unfilled, as one written by hand may."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError, warn_of_input
from runback_proxy.traffic import Conversation
from runback_proxy.yamltext import placed
from runback_replay.specs.scenario import Brief, Scenario
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.template import fill, placeholders

_UNKNOWN = "unknown"


def borrowed(names: Iterable[str], scenario: Scenario) -> dict[str, str]:
    """What this scenario knows for each name. Another customer's details would mislead the agent."""
    known = _known(scenario)
    return {name: known.get(name, _UNKNOWN) for name in names}


def _known(scenario: Scenario) -> dict[str, str]:
    time = scenario.time
    known = {"date": f"{time:%Y-%m-%d}", "time": f"{time:%Y-%m-%d %H:%M}"} if time else {}
    for context in (*(handoff.context for handoff in scenario.handoffs), scenario.context):
        known |= context
    return known


class Contexts:
    """Completes a suite's scenarios. `agents` has each agent's file and the text of its prompt, by name."""

    def __init__(
        self, folder: Path, agents: Mapping[str, tuple[layout.AgentFile, str]], scenarios: Sequence[Scenario]
    ) -> None:
        self._folder, self._agents, self._scenarios = folder, agents, scenarios

    def completed(
        self, scenario: Scenario, path: Path, text: str, recording: Callable[[], Conversation | None]
    ) -> Scenario:
        """The scenario, with a value for each placeholder of its prompts, and its customer's filled in."""
        known = self._latest_time | _known(scenario)

        def context(agent: str, given: dict[str, str]) -> dict[str, str]:
            missing = [name for name in self._placeholders(agent, given) if name not in given]
            for name in missing:
                if name not in known:
                    warn_of_input(
                        f"{path}: its prompt has {{{{{name}}}}}, so the agent will read “{_UNKNOWN}” there. "
                        f"Give `{name}` a value under `context`."
                    )
            return given | {name: known.get(name, _UNKNOWN) for name in missing}

        def said(value: Any, keys: tuple[str | int, ...]) -> Any:
            if isinstance(value, dict):
                return {key: said(each, (*keys, key)) for key, each in value.items()}
            if isinstance(value, list):
                return [said(each, (*keys, index)) for index, each in enumerate(value)]
            if not (names := value and placeholders(value)):
                return value
            # A real customer may have pasted such braces, and then they are that customer's words.
            pasted = placeholders(jsontext.dumps(source.messages)) if (source := recording()) else []
            if unknown := [name for name in names if name not in known and name not in pasted]:
                cause = f"nothing fills {{{{{unknown[0]}}}}}. Give `{unknown[0]}` a value under `context`"
                raise RunbackError(placed(path, text, keys, cause, whole=True))
            return fill(value, {name: each for name, each in known.items() if name not in pasted})

        whole: dict[str, object] = {
            "context": context(scenario.agent, scenario.context),
            "handoffs": [
                h.model_copy(update={"context": context(h.to, h.context)}) for h in scenario.handoffs
            ],
            "customer": Brief.model_validate(said(scenario.customer.model_dump(), ("customer",))),
        }
        return scenario.model_copy(update={k: v for k, v in whole.items() if v != getattr(scenario, k)})

    def _placeholders(self, name: str, given: Mapping[str, str]) -> list[str]:
        """Those of an agent's prompt, without the braces that were the recorded prompt's own text."""
        agent, prompt = self._agents[name]
        found = placeholders(prompt)
        if all(each in given for each in found):
            return found
        if mined := self._ledger.templates.get(agent.prompt or ""):
            return [each for each in found if each not in placeholders("".join(mined.fixed))]
        # With no record of how the prompt was made, only its use tells a placeholder from other braces.
        for each in found:
            if each not in self._in_use:
                warn_of_input(
                    f"{self._folder / layout.prompt_file(agent.prompt or name)}: no scenario has `{each}` "
                    f"under `context`, so {{{{{each}}}}} is sent as it stands."
                )
        return [each for each in found if each in self._in_use]

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._folder)

    @cached_property
    def _in_use(self) -> set[str]:
        return {name for scenario in self._scenarios for name in _known(scenario)}

    @cached_property
    def _latest_time(self) -> dict[str, str]:
        """A scenario with no time of its own takes place when the suite's last recording did."""
        timed = [(scenario.time, index) for index, scenario in enumerate(self._scenarios) if scenario.time]
        latest = reversed(self._scenarios) if not timed else [self._scenarios[max(timed)[1]]]
        return {k: v for scenario in latest for k, v in _known(scenario).items() if k in ("date", "time")}
