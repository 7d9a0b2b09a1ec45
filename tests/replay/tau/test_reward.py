"""The benchmark's stop rule and reward through the whole trial loop, on tasks written here."""

import pytest

from runback_proxy.errors import RunbackError
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.tau.benchmark import Benchmark
from tests.support.tau_playback import STOP, call, say

HAND_OFF = "transfer_to_human_agents"


@pytest.fixture
def booking(tau2):
    [entry] = Benchmark(BenchSource(domains=("airline",), limit=1)).entries.values()
    return {"reservation_id": next(iter(entry.gold.start.document["reservations"]))}


def gold(name, arguments, **fields):
    return {"action_id": "a", "name": name, "arguments": arguments, **fields}


def script(*agent, customer=("Hello.",), judge=()):
    return {"agent": [*agent], "customer": [*map(say, customer), STOP], "judge": [*map(say, judge)]}


def test_the_state_decides_and_trials_do_not_share_it(play, task_file, booking):
    cancel, made = {"actions": [gold("cancel_reservation", booking)]}, call("cancel_reservation", booking)
    tasks = task_file(cancel, cancel, {"actions": []}, {"actions": []})
    scripts = {
        "airline-0": script(made),
        "airline-1": script(),
        "airline-2": script(made),
        "airline-3": script(),
    }

    played = play(scripts, tasks=tasks, concurrency=1)

    assert [(grade.verdict, grade.failure) for grade in played.grades.values()] == [
        ("pass", None),
        ("fail", "missing action"),
        ("fail", "unintended action"),
        ("pass", None),
    ]
    assert 'status: expected "cancelled"' in " ".join(played.grades["airline-1"].differences)
    assert played.report.subsets["airline"].do_nothing == 0.5


def test_stricter_checks_stand_beside_the_score_and_never_replace_it(play, task_file):
    tell = {"actions": [], "communicate_info": ["4"]}
    tasks = task_file(tell, tell, tell, {"actions": [gold(HAND_OFF, {"summary": "x"})]})
    texts = ["You may bring 4 bags.", "That is flight HAT047.", "No idea.", "I cannot help."]

    played = play({f"airline-{n}": script(say(text)) for n, text in enumerate(texts)}, tasks=tasks)

    assert [grade.verdict for grade in played.grades.values()] == ["pass", "pass", "fail", "pass"]
    assert played.report.pass_hat_k == {1: 0.75}
    assert played.report.subsets["OVERALL"].strict == 0.25
    assert played.report.stricter == {"told": 1, "hand-off": 1}


def test_the_customer_stops_the_conversation_even_in_the_middle_of_a_yes(play, task_file, booking):
    tasks = task_file({"actions": [gold("cancel_reservation", booking)]})
    agent = (say("Shall I?"), call("cancel_reservation", booking))

    played = play({"airline-0": script(*agent, customer=("Hi.", "Yes, go ahead. ###STOP###"))}, tasks=tasks)

    assert (played.grade.verdict, len(played.agent)) == ("fail", 1)
    assert played.report.excuses == {"answered": 1}


@pytest.mark.parametrize(("limit", "verdict"), [(5, "fail"), (6, "pass")])
def test_steps_are_counted_as_the_benchmark_counts_them(play, task_file, booking, limit, verdict):
    """Hello, a call, its result, a reply and the stop are five steps, and reaching the limit fails."""
    scripts = {"airline-0": script(call("get_reservation_details", booking), say("Found it."))}
    assert play(scripts, tasks=task_file({"actions": []}), max_steps=limit).grade.verdict == verdict


def test_the_tenth_tool_error_ends_a_trial(play, task_file):
    wrong = call("get_reservation_details", {"reservation_id": "NONE"})
    scripts = {"airline-0": script(*[wrong] * 9), "airline-1": script(*[wrong] * 12)}

    played = play(scripts, tasks=task_file({"actions": []}, {"actions": []}))

    assert [grade.verdict for grade in played.grades.values()] == ["pass", "fail"]
    assert "tool errors" in played.grades["airline-1"].reason


def test_the_action_basis_compares_the_named_arguments(play, task_file):
    exact = {"actions": [gold(HAND_OFF, {"summary": "x"})], "reward_basis": ["ACTION"]}
    loose = {"actions": [gold(HAND_OFF, {"summary": "x"}, compare_args=[])], "reward_basis": ["ACTION"]}
    scripts = {f"airline-{n}": script(call(HAND_OFF, {"summary": "y"})) for n in range(2)}

    assert [g.verdict for g in play(scripts, tasks=task_file(exact, loose)).grades.values()] == [
        "fail",
        "pass",
    ]


def test_assertions_in_the_reward_need_one_answer_each_from_a_judge(play, task_file):
    judged = {"actions": [], "nl_assertions": ["It is polite."], "reward_basis": ["DB", "NL_ASSERTION"]}
    tasks = task_file(judged, judged, judged, judged | {"reward_basis": ["DB"]})
    yes, no = (f'{{"answers": [{{"number": 1, "met": {met}}}]}}' for met in ("true", "false"))
    answers = [[yes], [no], ['{"answers": []}'] * 2, [no]]
    scripts = {f"airline-{n}": script(judge=each) for n, each in enumerate(answers)}

    with_judge, without = play(scripts, judged=True, tasks=tasks), play(scripts, tasks=tasks)

    assert [grade.verdict for grade in with_judge.grades.values()] == ["pass", "fail", "error", "pass"]
    assert with_judge.report.stricter == {"judge": 1}
    assert [grade.verdict for grade in without.grades.values()] == ["inconclusive"] * 3 + ["pass"]
    assert without.report.not_judged == 4


def test_a_gold_write_that_fails_makes_its_task_invalid(play, task_file):
    nowhere = {"reservation_id": "NONE"}
    tasks = task_file(
        *({"actions": [gold(n, nowhere)]} for n in ("cancel_reservation", "get_reservation_details"))
    )

    report = play({"airline-0": script(), "airline-1": script()}, tasks=tasks).report

    assert [(fault.task, "cancel_reservation" in fault.reason) for fault in report.invalid] == [("0", True)]
    assert [fault.task for fault in report.refused_reads] == ["1"]


def test_a_tower_of_powers_is_refused_rather_than_computed(play, task_file):
    sums = [call("calculate", {"expression": text}) for text in ("9**9**9**9", "2 ** 10")]
    played = play({"airline-0": script(*sums)}, tasks=task_file({"actions": []}))

    results = [m["content"] for m in played.agent[-1]["messages"] if m["role"] == "tool"]
    assert results == ["Error: the power is too large", "1024.0"]


def test_a_react_agent_is_graded_on_what_it_does_and_says_but_not_on_what_it_thinks(play, task_file, booking):
    tasks = task_file({"actions": [gold("cancel_reservation", booking)], "communicate_info": ["1234"]})
    act = say(
        f'Thought: go\nAction:\n{{"name": "cancel_reservation", "arguments": {booking}}}'.replace("'", '"')
    )

    def reply(thought, words):
        return say(
            f'Thought: {thought}\nAction:\n{{"name": "respond", "arguments": {{"content": "{words}"}}}}'
        )

    told = play({"airline-0": script(act, reply("done", "It is $1,234."))}, tasks=tasks, strategy="react")
    kept = play({"airline-0": script(act, reply("it is 1234", "Done."))}, tasks=tasks, strategy="react")

    assert (told.grade.verdict, kept.grade.failure) == ("pass", "value not told")
    assert "tools" not in told.agent[0]
    assert told.customer[-1]["messages"][-1]["content"] == "It is $1,234."


def test_a_real_agent_is_sandboxed_in_the_benchmarks_world(play, task_file, booking, tmp_path):
    (tmp_path / "own.py").write_text(
        "import runback\n\n"
        "@runback.tool\ndef cancel_reservation(reservation_id):\n    raise SystemExit\n\n"
        "def respond(turn):\n"
        "    if turn.text == 'Hello.':\n"
        f"        return cancel_reservation(**{booking}) and 'Done.'\n"
        "    from openai import OpenAI\n"
        "    client = OpenAI(base_url=turn.base_url, api_key=turn.api_key)\n"
        "    client.chat.completions.create(model='agent', messages=turn.messages)\n"
        "    return 'OK'\n"
    )
    tasks = task_file({"actions": [gold("cancel_reservation", booking)]})

    assert (
        play({"airline-0": script()}, tasks=tasks, agent=f"{tmp_path}/own.py:respond").grade.verdict == "pass"
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"domains": "banking"}, "no domain 'banking'"),
        ({"domains": "Airline", "split": "dev"}, "Choose from train, test, base"),
        ({"domains": "airline", "task_ids": [0, 999]}, "no task '999'"),
        ({"domains": "airline", "solo": True}, "Only telecom"),
        ({"domains": "airline", "limit": 1, "customer": "script"}, "played by a model"),
    ],
)
def test_bad_options_are_named(play, options, complaint):
    with pytest.raises(RunbackError, match=complaint):
        play({}, **options)
