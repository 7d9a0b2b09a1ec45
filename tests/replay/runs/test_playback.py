"""A server that plays a recording back is no model, but it shows whether a replay is faithful."""

from itertools import count

import pytest
from aiohttp import web
from msgspec.structs import replace

from runback_proxy.store.selection import Selection
from runback_proxy.wire.chat_messages import encode_messages
from runback_replay.formats.reader import read_conversations
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.runs.archive import Archive
from runback_replay.runs.replay import replay
from runback_replay.runs.settings import RebuiltAgentSettings
from runback_replay.scenarios.mining import mine
from runback_replay.scenarios.suite import load_suite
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
    conversations = read_conversations(data / "tau/airline-gpt-4o.json")
    run_store.add(conversations)
    mine(run_store, tmp_path / "suite", Selection(outcome="success"))
    suite = load_suite(tmp_path / "suite")
    recordings = {s.id: encode_messages(suite.recording(s).messages) for s in suite.scenarios}

    def is_write(message):
        return any(
            suite.backend.kind(c["function"]["name"]) == "write" for c in message.get("tool_calls") or ()
        )

    async def verdicts(edit):
        edited = [edit(replies_of(messages)) for messages in recordings.values()]
        # Customers open alike, so trials run one at a time and an opening request starts the next recording.
        order, current = count(), []

        def agent(body):
            if not replies_of(body["messages"]):
                current[:] = edited[next(order)]
            return playing(current)(body)

        with model_server(agent) as server:
            settings = settings_for(suite.folder, server.url, limits=Limits(concurrency=1, retries=0))
            agent_settings = RebuiltAgentSettings(ModelSettings(base_url=server.url, model="playback"))
            return await replay(run_store, replace(settings, agent=agent_settings), suite)

    def last_write(replies):
        return max((index for index, reply in enumerate(replies) if is_write(reply)), default=None)

    def drop_or_add(replies):
        if (index := last_write(replies)) is None:
            return [*replies[:-1], calls("cancel_reservation", {"reservation_id": "ZZ9ZZ9"}), replies[-1]]
        return replies[:index] + replies[index + 1 :]

    played = await verdicts(lambda replies: replies)
    assert [trial.grade.verdict for trial in played.trials] == ["pass"] * 84
    for trial in played.trials:
        transcript = Archive(run_store).trial(played.run, trial.scenario, 1).transcript
        said = [m for m in gist(encode_messages(transcript.messages)) if m[0] != "system"]
        assert said == [m for m in gist(recordings[trial.scenario]) if m[0] != "system"]
    assert round(played.do_nothing * 84) >= 57

    altered = await verdicts(drop_or_add)
    assert {t.scenario: t.grade.reason for t in altered.trials if t.grade.verdict != "fail"} == {}
