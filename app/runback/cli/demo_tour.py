"""The demo's steps, told as they happen."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from runback.cli.run_progress import RunDisplay, watch
from runback.cli.run_report import print_pilot, print_score, print_trial
from runback.cli.terminal import say
from runback.demo import recording
from runback.demo.server import stand_in
from runback.demo.shop import CUSTOMERS
from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics.wording import count
from runback_replay.mining.miner import mine
from runback_replay.models.settings import ModelSettings
from runback_replay.pilots.gates import Gate
from runback_replay.pilots.results import PilotResults
from runback_replay.pilots.running import plan_pilot, run_pilot
from runback_replay.reports.writing import write_report
from runback_replay.runs.replay import replay
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.scheduler import execute
from runback_replay.scoring.scores import summarise
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource

_STAND_IN = (
    "The model is a rule-based stand-in that makes seeded mistakes, and its prices are made up. These "
    "figures show how Runback works, and say nothing about any real model."
)
_SHORT_PROMPT = "You are the support agent of a tea shop.\nDo what customers ask."
# A real model is paid for, so it serves each of the dozen jobs once.
_REAL_CUSTOMERS = 12


def tour(folder: Path, real: ModelSettings | None) -> None:
    key = real.key() if real else None
    recording.clear(folder)
    say("Runback demo: the support agent of a small tea shop", style="bold")
    say(f"The model is {real.model}. Expect about 1,000 calls." if real else _STAND_IN)
    with nullcontext(real.base_url) if real else stand_in() as url:
        model = real or ModelSettings(base_url=url, model="stand-in", prices=recording.write_prices(folder))
        _step("1. Record", "The agent runs on the openai SDK, with its base URL pointed at `runback serve`.")
        recording.record(folder, url, model.model or "", _REAL_CUSTOMERS if real else CUSTOMERS, key=key)
        settings = RunSettings(
            source=SuiteSource(str((folder / "suite").resolve())),
            agent=RebuiltAgentSettings(model),
            customer=CustomerSettings(strategy="llm" if real else "script", model=real),
            split=None if real else "train",
            seed=None if real else 1,
        )
        with Store.open(str(folder / recording.DB)) as store:
            _mine(store, folder / "suite")
            _replay(store, settings)
            if real:
                change, candidate = "a two-line prompt", RebuiltAgentSettings(real, _SHORT_PROMPT)
            else:
                change = "a cheaper model, which has a fault planted in one job"
                candidate = RebuiltAgentSettings(replace(model, model="stand-in-mini"))
            _step("5. Pilot", f"Can we ship {change}? Both arms take the held-out scenarios.\n")
            results = watch(lambda display: _pilot(store, settings, candidate, display))
            print_pilot(results)
            write_report(store, results, folder / "report.html")
    _step("Look around", "" if real else _STAND_IN)
    say(f"  The pilot's report: {(folder / 'report.html').resolve().as_uri()}")
    say(f"  The scenarios:      {folder / 'suite' / 'scenarios'}")
    say(f"  The web app:        runback ui --db {folder / recording.DB} --suite {folder / 'suite'}")


def _step(title: str, text: str) -> None:
    say(f"\n{title}", style="bold cyan")
    if text:
        say(text)


def _mine(store: Store, suite: Path) -> None:
    summaries, successes = store.summaries(), Selection(outcome="success")
    calls, actions = sum(s.calls for s in summaries), sum(s.actions for s in summaries)
    say(
        f"Recorded {count(len(summaries), 'conversation')}: {count(calls, 'call')} and "
        f"{count(actions, 'action')}. By the shop's own records, {store.count(successes)} ended right."
    )
    if not store.count(successes):
        raise RunbackError("The model got no conversation right, so there is nothing to mine.")
    _step(
        "2. Mine", "Each success becomes a scenario: a customer, a starting world and an expected end state."
    )
    mined = mine(store, suite, successes)
    writes = ", ".join(tool for tool, kind in mined.tools.items() if kind == "write") or "none"
    say(f"Wrote {count(len(mined.scenarios), 'scenario')}. Tools that the traffic shows to write: {writes}.")


def _replay(store: Store, settings: RunSettings) -> None:
    which = "each scenario on the train side" if settings.split else "each scenario"
    _step("3. Replay", f"Four trials of {which}, with the {settings.customer.strategy} customer.")
    results = watch(lambda display: replay(store, settings, observer=display))
    print_score(summarise(results.results))
    say(f"An agent that does nothing would score {results.do_nothing:.3f}.")
    if failed := [trial for trial in results.trials if trial.grade.verdict == "fail"]:
        _step("4. One failure", "")
        clearest = min(failed, key=lambda trial: trial.grade.failure != "wrong argument")
        print_trial(RunRepository(store).trial(results.run, clearest.scenario, clearest.number))


async def _pilot(
    store: Store, settings: RunSettings, candidate: RebuiltAgentSettings, display: RunDisplay
) -> PilotResults:
    plan = await plan_pilot(settings, {"today": settings.agent, "candidate": candidate}, [Gate("regression")])
    return await run_pilot(store, plan, partial(execute, observer=display))
