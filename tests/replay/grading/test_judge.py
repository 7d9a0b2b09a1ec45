"""Natural-language assertions in a team's own scenario. The judge here is scripted."""

import json

import pytest

from runback_replay.basics import yamlfile
from runback_replay.models.settings import ModelSettings
from tests.support.bike_hire import cancellation, mine_suite, model_server, run_trials, says, settings_for
from tests.support.replaying import replay

ASSERTIONS = ["The agent asks before it cancels.", "The agent apologises."]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = mine_suite(tmp_path_factory.mktemp("judged"), [cancellation("R1001")])
    [path] = (folder / "scenarios").rglob("*.yaml")
    path.write_text(yamlfile.edit(path, {("expect", "judge"): ASSERTIONS}))
    return folder


def answers(*rulings, reason="Because."):
    return json.dumps({"answers": [{"number": n, "met": met, "reason": reason} for n, met in rulings]})


ECHO = answers((1, True), (2, True), reason="the agent apologises")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("replies", "verdict"),
    [
        ([f"Sure:\n```json\n{answers((2, True), (1, 'true'))}\n```"], "pass"),
        ([answers((1, True), (2, False))], "fail"),
        (["They all hold.", answers((1, True), (2, True))], "pass"),
        ([ECHO, answers((1, True), (2, False))], "fail"),
        ([ECHO, ECHO], "error"),
        (["", ""], "error"),
        ([answers((1, True))] * 2, "error"),
        ([answers((1, True), (1, True))] * 2, "error"),
        ([answers((1, True), (2, "maybe"))] * 2, "error"),
    ],
)
async def test_only_one_answer_for_each_assertion_gives_a_verdict(run_store, suite, replies, verdict):
    left = iter(replies)
    with model_server(customer=lambda body: says(next(left))) as server:
        judge = ModelSettings(base_url=server.url, model="judge")
        [trial] = (await replay(run_store, settings_for(suite, server.url, judge=judge))).trials

    assert trial.grade.verdict == verdict
    assert trial.spend["judge"].calls == len(replies)
    assert (ASSERTIONS[1] in trial.grade.reason) == (verdict == "fail")


@pytest.mark.anyio
async def test_without_a_judge_an_assertion_is_shown_as_not_checked(run_store, suite):
    grade = (await run_trials(run_store, suite)).grade
    assert (grade.verdict, "2 assertions were not checked" in grade.reason) == ("inconclusive", True)


def test_replay_takes_a_judge_who_sees_the_tool_calls(cli, suite):
    with model_server(customer=lambda body: says(answers((1, True), (2, True)))) as server:
        options = ("--base-url", server.url, "--customer", "script", "-k", 1, "--judge-model", "judge")
        judged = json.loads(cli("replay", suite, *options, "--json").stdout)

    assert judged["verdicts"]["pass"] == 1
    assert "cancel_rental" in server.customer[0]["messages"][1]["content"]
