"""A benchmark's environment as a trial's world, which also keeps the benchmark's limits."""

import re

from runback_proxy.jsontext import JsonObject
from runback_replay.basics.world import Answer
from runback_replay.tau.protocol import DONE, STOP, Ending, Environment, Rules, describe
from runback_replay.tau.tasks import Action
from runback_replay.trials.trial import StepLimit, current_trial

# The benchmark's calculator is Python's `eval`, and one tower of powers would hold up every trial for good.
_HUGE_POWER = re.compile(r"\*\*.*\*\*|\*\*(?!\s*[\d.]{1,4}(?![\d.]))", re.DOTALL)


class BenchWorld:
    """A benchmark's environment, as a trial's world.

    `actions` are the agent's and the customer's, in order. `ending` is None while the trial goes on.
    """

    def __init__(self, environment: Environment, rules: Rules) -> None:
        self.environment = environment
        self.rules = rules
        self.actions: list[Action] = []
        self.ending: Ending | None = None
        self.customer_rounds = 0
        self._errors = 0

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        # An agent of the team's own may not know that the benchmark has stopped.
        if self.ending is not None:
            return Answer("Error: the conversation has ended", "live", refused=True)
        if self.rules.solo and tool == DONE:
            answer = Answer(STOP, "live")
        else:
            answer = self.act(Action(tool, dict(arguments)))
        self.keep_limits("agent_stop" if tool in self.rules.closing else None)
        return answer

    async def snapshot(self) -> JsonObject:
        return self.environment.state().document

    def act(self, action: Action) -> Answer:
        self.actions.append(action)
        if action.name == "calculate" and _HUGE_POWER.search(str(action.arguments.get("expression"))):
            answer = Answer("Error: the power is too large", "live", refused=True)
        else:
            answer = self.environment.act(action)
        self._errors += answer.refused
        return answer

    def keep_limits(self, ending: Ending | None = None) -> None:
        """Call after each step, with the ending that the step brings. Raises `StepLimit`."""
        self.ending = ending
        if (trial := current_trial()) is None:
            return
        errors = self._errors + len(trial.malformed)
        if limit := self.rules.overrun(trial.messages, self.customer_rounds, errors, ended=bool(ending)):
            self.ending = limit
            raise StepLimit(describe(limit))
