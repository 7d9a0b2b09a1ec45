"""Where the calls of a run will go, and with whose key, said before the first of them is made."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runback_proxy.errors import RunbackError
from runback_replay.basics.variables import own_variable
from runback_replay.basics.wording import listed
from runback_replay.models import providers
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.trials.record import RunRecord


def describe_endpoints(runs: Sequence[RunRecord]) -> list[str]:
    """One line for each API, endpoint and key variable, with all who use it."""
    users: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for who, model, is_chosen in _uses(runs):
        variable = model.key_variable
        key = f"the key in {variable}" if own_variable(variable) else f"no key, as {variable} is not set"
        api = providers.TITLES[model.api] if is_chosen else "the API of its own code"
        users[f"{api} at {model.base_url}, with {key}"][who] = None
    return [f"For {listed(list(who))}: {place}." for place, who in users.items()]


def key_warnings(runs: Sequence[RunRecord]) -> list[str]:
    """A warning for each host that gets another endpoint's key only because no variable was named for it."""
    homes: dict[str, str] = {}
    warnings: dict[tuple[str, str], str] = {}
    for who, model, _ in _uses(runs):
        variable, url = model.key_variable, model.base_url
        host = providers.host_of(url)
        if model.key_env or providers.is_home(variable, url):
            homes.setdefault(variable, host)
            continue
        home = providers.named_home(variable) or homes.get(variable)
        if home is None and providers.is_local(url):
            home = homes[variable] = host
        if home != host and own_variable(variable):
            owner = f"is for {home}" if home else "is usually for another provider"
            warnings.setdefault(
                (variable, host),
                f"{variable} {owner}, and is about to be sent to {host} for {who}. If it has a key "
                f"of its own, name its variable with {_FLAGS.get(who, 'key_env')}.",
            )
    return list(warnings.values())


_FLAGS = {"the agent": "--key-env", "the customer": "--customer-key-env", "the judge": "--judge-key-env"}


def refuse_shared_deployments(runs: Sequence[RunRecord]) -> None:
    """An Azure deployment is one model, whichever is named, so such arms would compare it with itself."""
    models: dict[str, set[str | None]] = {}
    for run in runs:
        url, named = run.settings.agent.model.base_url, {scenario.model for scenario in run.scenarios}
        if (deployment := providers.deployment_in(url)) and models.setdefault(url, named) != named:
            raise RunbackError(
                f"The arms name different models, but all calls would go to the deployment {deployment}. "
                "Give each arm its own base_url, or end the URL in /openai and name deployments as models."
            )


def _uses(runs: Sequence[RunRecord]) -> Iterator[tuple[str, ModelSettings, bool]]:
    """Who calls, with what settings, and whether the API is ours to choose."""
    for run in runs:
        agent = run.settings.agent
        for caller, model in run.settings.models.items():
            who = f"arm {run.settings.name}" if caller == "agent" and run.settings.name else f"the {caller}"
            for api in dict.fromkeys(scenario.api for scenario in run.scenarios):
                if caller == "agent" and isinstance(agent, RealAgentSettings):
                    yield who, agent.upstream(api), False
                else:
                    yield who, model.for_recording(api), True
