"""A server that plays a recording back is no model, but it shows whether a replay is faithful."""

import pytest
from aiohttp import web
from msgspec.structs import replace

from runback_proxy.store.selection import Selection
from runback_proxy.wire.chat.messages import encode_messages
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.miner import mine
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.runner import trial_seed
from runback_replay.specs.run_settings import RebuiltAgentSettings
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import (
    calls,
    cancellation,
    hand_off,
    mine_suite,
    model_server,
    run_trials,
    says,
    settings_for,
)
from tests.support.replaying import replay

pytestmark = pytest.mark.anyio


def playing(replies):
    def answer(body):
        position = sum(message["role"] == "assistant" for message in body["messages"])
        return replies[position] if position < len(replies) else web.Response(status=500)

    return answer


def replies_of(messages):
    return [message for message in messages if message["role"] == "assistant"]


def gist(messages):
    return [(m["role"], m.get("content"), m.get("tool_calls")) for m in messages]


@pytest.mark.parametrize(
    "dialogue",
    [
        cancellation("R1001"),
        cancellation("R1001", "###STOP###"),
        cancellation("R1001", "Yes, please send me the receipt. ###STOP###"),
        cancellation("R1001", "Are you still there?"),
        cancellation("R1001", None),
        [*cancellation("R1001"), says("Goodbye!")],
        cancellation("R1001")[:-2],
        hand_off("R1001"),
    ],
    ids=[
        "farewell",
        "bare stop",
        "confirmation",
        "unanswered",
        "reply",
        "answered stop",
        "result",
        "hand-off",
    ],
)
async def test_a_recording_is_reproduced_exactly_however_it_ends(dialogue, tmp_path, run_store):
    ran = await run_trials(run_store, mine_suite(tmp_path, [dialogue]), playing(replies_of(dialogue)))

    assert ran.grade.verdict == "pass"
    assert gist(encode_messages(ran.trials[0].transcript.messages)) == gist(dialogue)
    assert len(ran.server.agent) == len(replies_of(dialogue))


async def test_a_hand_off_whose_result_was_never_recorded_still_ends_the_trial(tmp_path, run_store):
    dialogue = hand_off("R1001")[:-1]
    ran = await run_trials(run_store, mine_suite(tmp_path, [dialogue]), playing(replies_of(dialogue)))
    assert ran.grade.verdict == "pass"


@pytest.mark.parametrize("instead", [[], [says("All done.")]], ids=["dropped", "only claimed"])
async def test_a_missing_write_fails_and_is_not_excused(instead, tmp_path, run_store):
    dialogue = cancellation("R1001", "Yes, that is right. ###STOP###")
    replies = replies_of(dialogue)
    replies[3:4] = instead
    ran = await run_trials(run_store, mine_suite(tmp_path, [dialogue]), playing(replies))
    assert (ran.grade.verdict, ran.grade.failure) == ("fail", "missing action")


async def test_the_airline_successes_pass_as_recorded_and_fail_once_altered(data, tmp_path, run_store):
    run_store.add(read_conversations(data / "tau/airline-gpt-4o.json"))
    mine(run_store, tmp_path / "suite", Selection(outcome="success"))
    suite = load_suite(tmp_path / "suite")
    recordings = {scenario.id: suite.recording(scenario) for scenario in suite.scenarios}

    async def play_back(edit, scenarios=()):
        # Customers open alike, so a request is tied to its recording by the trial's seed.
        by_seed = {trial_seed(1, name, 1): playing(replies_of(edit(r))) for name, r in recordings.items()}
        with model_server(lambda body: by_seed[body["seed"]](body)) as server:
            # A write to an id that nobody gave would be refused, and so do no harm.
            model, prompt = ModelSettings(base_url=server.url, model="playback"), "Leave ZZ9ZZ9 alone."
            agent = RebuiltAgentSettings(model, prompt=prompt)
            settings = replace(
                settings_for(suite.folder, server.url, seed=1), agent=agent, scenarios=scenarios
            )
            return await replay(run_store, settings, suite)

    def last_write(recording):
        writes = (a for a in reversed(recording.actions) if suite.backend.kind(a.call.name) == "write")
        return next(filter(suite.backend.accepted, writes), None)

    def with_last_write_dropped_or_one_added(recording):
        messages = encode_messages(recording.messages)
        if write := last_write(recording):
            return messages[: write.asked_at] + messages[write.asked_at + 1 :]
        return [calls("cancel_reservation", {"reservation_id": "ZZ9ZZ9"}), *messages]

    def with_last_write_altered(recording):
        messages = encode_messages(recording.messages)
        if write := last_write(recording):
            arguments = write.call.parsed()
            numbers = {name: value + 1 for name, value in arguments.items() if isinstance(value, int)}
            messages[write.asked_at] = calls(
                write.call.name, arguments | (numbers or {"reservation_id": "ZZ9ZZ9"})
            )
        return messages

    def dialogue(messages):
        return gist(message for message in encode_messages(messages) if message["role"] != "system")

    played = await play_back(lambda recording: encode_messages(recording.messages))
    assert [trial.grade.verdict for trial in played.trials] == ["pass"] * 84
    for name, recording in recordings.items():
        transcript = RunRepository(run_store).trial(played.run, name, 1).transcript
        assert dialogue(transcript.messages) == dialogue(recording.messages)
    assert played.do_nothing == 0

    altered = await play_back(with_last_write_dropped_or_one_added)
    assert [(t.scenario, t.grade.reason) for t in altered.trials if t.grade.verdict != "fail"] == []

    writers = tuple(name for name, recording in recordings.items() if last_write(recording))
    altered = await play_back(with_last_write_altered, writers)
    assert [trial.grade.verdict for trial in altered.trials] == ["fail"] * 27
