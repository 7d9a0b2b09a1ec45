import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Request
from runback_proxy.store.store import Store
from runback_replay.models.client import ModelClient
from runback_replay.models.settings import Limits, ModelSettings, Price
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.runner import open_runner
from runback_replay.runs.scheduler import execute
from runback_replay.specs.run_settings import RebuiltAgentSettings
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites.suite import Suite, load_suite
from runback_replay.trials.trial import current_trial
from tests.support.bike_hire import (
    cancellation,
    good_agent,
    hand_off,
    mine_suite,
    model_server,
    rental_in,
    run_trials,
    says,
    settings_for,
)
from tests.support.replaying import replay, resume

pytestmark = pytest.mark.anyio


def verdicts(results):
    return [trial.grade.verdict for trial in results.trials]


@pytest.mark.parametrize(("isolated", "most"), [(True, 3), (False, 1)])
async def test_trials_overlap_up_to_the_limit_unless_they_share_a_backend(
    isolated, most, cancel_suite, run_store
):
    open_worlds = [0]

    class Counted(Suite):
        @asynccontextmanager
        async def open_world(self, scenario):
            open_worlds.append(open_worlds[-1] + 1)
            async with super().open_world(scenario) as world:
                yield world
            open_worlds.append(open_worlds[-1] - 1)

    Counted.isolated = isolated
    with model_server() as server:
        settings = settings_for(cancel_suite, server.url, trials=6, limits=Limits(concurrency=3))
        results = await replay(run_store, settings, Counted(cancel_suite, WorldSettings()))
    assert verdicts(results) == ["pass"] * 6
    assert max(open_worlds) == most


async def test_an_outage_is_an_error_and_a_resume_runs_only_those_trials_again(tmp_path, run_store):
    suite = mine_suite(tmp_path, [cancellation("R1001"), cancellation("R1002")])
    down = {"R1002"}
    with model_server(
        lambda body: web.Response(status=503) if rental_in(body) in down else good_agent(body)
    ) as server:
        first = await replay(run_store, settings_for(suite, server.url))
        down.clear()
        paid = len(server.agent)
        second = await resume(run_store, first.run)

    assert sorted(verdicts(first)) == ["error", "pass"]
    assert verdicts(second) == ["pass", "pass"]
    assert {rental_in(body) for body in server.agent[paid:]} == {None, "R1002"}
    assert second.spend["agent"].calls == len(server.agent)


async def test_a_resume_is_refused_once_the_suite_has_changed(tmp_path, run_store):
    suite = mine_suite(tmp_path, [cancellation("R1001")])
    ran = await run_trials(run_store, suite)
    [path] = load_suite(suite).files.values()
    path.write_text(path.read_text().replace("Yes, go ahead.", "No, leave it."))

    with pytest.raises(RunbackError, match="has changed since"):
        await resume(run_store, ran.results.run)


async def test_a_capped_run_keeps_its_trials_and_goes_on_under_a_higher_cap(cancel_suite, run_store):
    with model_server() as server:
        limits = Limits(concurrency=1, max_cost=0.004)
        capped = await replay(run_store, settings_for(cancel_suite, server.url, trials=3, limits=limits))
        assert (capped.run.status, len(capped.trials)) == ("capped", 1)
        assert capped.spend["agent"].calls == len(server.agent) == 7

        still = await resume(run_store, capped.run)
        assert (still.run.status, len(server.agent)) == ("capped", 7)

        done = await resume(run_store, still.run, limits=Limits(max_cost=1))
    assert (done.run.status, verdicts(done)) == ("finished", ["pass"] * 3)


async def test_a_bad_key_stops_at_once_and_leaves_no_run(cancel_suite, run_store):
    with (
        model_server(lambda body: web.Response(status=401)) as server,
        pytest.raises(RunbackError, match="key"),
    ):
        await replay(
            run_store, settings_for(cancel_suite, server.url, trials=50, limits=Limits(concurrency=2))
        )
    assert len(server.agent) <= 2
    assert RunRepository(run_store).latest(1) == []


async def test_a_trial_that_takes_too_long_is_an_error(cancel_suite, run_store):
    ran = await run_trials(run_store, cancel_suite, lambda body: asyncio.sleep(30), trial_timeout=0.1)
    assert (ran.grade.verdict, ran.grade.reason) == ("error", "the trial took longer than 0.1 s")


async def test_a_judges_calls_are_counted_apart_and_its_crash_costs_one_trial(cancel_suite, run_store):
    class Judged(Suite):
        async def grade(self, scenario, evidence, world):
            if trial := current_trial():
                question = Request("chat", "judge", (Message.of("user", "Was it polite?"),))
                await trial.ask("judge", trial.settings.judge, question)
                if trial.number == 2:
                    raise KeyError("politeness")
            return await super().grade(scenario, evidence, world)

    with model_server() as server:
        settings = settings_for(cancel_suite, server.url, trials=2, judge=ModelSettings(base_url=server.url))
        results = await replay(run_store, settings, Judged(cancel_suite, WorldSettings()))

    assert verdicts(results) == ["pass", "error"]
    assert {caller: spend.calls for caller, spend in results.spend.items()} == {"agent": 10, "judge": 2}


async def test_arms_are_interleaved_with_the_same_seeds_and_comparable_end_states(tmp_path, run_store):
    suite = load_suite(mine_suite(tmp_path, [cancellation("R1001"), hand_off("R1002")]))
    repository = RunRepository(run_store)

    def agent(body):
        reply = good_agent(body)
        return says("Done.") if body["model"] == "lazy" and "cancel_rental" in str(reply) else reply

    with model_server(agent) as server:
        base = settings_for(suite.folder, server.url, trials=2, seed=1, limits=Limits(concurrency=1))
        arms = [
            RebuiltAgentSettings(ModelSettings(base_url=server.url, model=name)) for name in ("keen", "lazy")
        ]
        runs = [await plan_run(replace(base, agent=arm), suite) for arm in arms]
        for run in runs:
            repository.add(run)
        await execute(repository, runs, suite)

    openings = [(body["model"], body["seed"]) for body in server.agent if len(body["messages"]) == 2]
    assert [model for model, _ in openings] == ["keen", "lazy", "lazy", "keen"] * 2
    assert [seed for _, seed in openings[::2]] == [seed for _, seed in openings[1::2]]
    assert len({seed for _, seed in openings}) == 4
    for keen, lazy in zip(*map(repository.summaries, runs), strict=True):
        assert (keen.end_state == lazy.end_state) == (lazy.grade.verdict == "pass")


async def test_a_trial_is_rebuilt_from_the_stored_record_alone_and_stored_once(cancel_suite, db):
    with model_server() as server, Store.open(db, create=True) as store:
        repository = RunRepository(store)
        repository.add(
            await plan_run(settings_for(cancel_suite, server.url, "llm"), load_suite(cancel_suite))
        )

        run = repository.find("last").run
        async with (
            ModelClient() as client,
            open_runner(run, load_scenarios(run.settings.source), client) as runner,
        ):
            first, second = [await runner.trial(run.scenarios[0].id, 1) for _ in range(2)]
        repository.add_trials(run, [first])
        repository.add_trials(run, [second])

        assert repository.find(run.id[:7]).verdicts == {"pass": 1}
        assert repository.trial(run, run.scenarios[0].id, 1) == first


async def test_odd_text_in_a_transcript_is_stored(cancel_suite, db):
    odd = "NUL \x00 and a lone \ud83d. Which postcode?"
    with Store.open(db, create=True) as store:
        ran = await run_trials(store, cancel_suite, lambda body: says(odd))
    assert ran.trials[0].transcript.messages[2].text == odd


async def test_the_estimate_follows_the_prices_and_is_unknown_without_them(cancel_suite):
    async def estimate(strategy="script", trials=1, price=None):
        agent = RebuiltAgentSettings(
            ModelSettings(base_url="http://127.0.0.1:1/v1", model="ours", price=price)
        )
        settings = replace(
            settings_for(cancel_suite, agent.model.base_url, strategy, trials=trials), agent=agent
        )
        return (await plan_run(settings, load_suite(cancel_suite))).estimate

    dollar_a_token = Price(1e6, 0)
    alone = await estimate(price=dollar_a_token)
    # Five calls, each with about 450 characters of prompt and tools and a growing history.
    assert 500 < alone < 1000
    assert await estimate(trials=3, price=dollar_a_token) == 3 * alone
    assert await estimate("llm", price=dollar_a_token) > alone
    assert await estimate() is None
