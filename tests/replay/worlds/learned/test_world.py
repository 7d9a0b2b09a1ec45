"""The learned world in a trial: edits, scenarios written by hand, gaps, hooks and hostile arguments."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.worlds import hotel_traffic
from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.textfile import write_text
from runback_replay.basics import yamlfile
from runback_replay.basics.world import Answer
from runback_replay.mining.tools.learner import learn
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.expressions import Scope, Unknown, arithmetic
from tests.support.actions import backend_of, calls_of, mined, play, scenario_of, talk


def order(number, status="pending"):
    return {"order_id": f"A{number}", "status": status, "total": 10 + number}


def key(number):
    return {"order_id": f"A{number}"}


def cancelling(*numbers):
    reads = [("get_order", key(n), order(n)) for n in numbers]
    return talk(numbers, *reads, *(("cancel_order", key(n), order(n, "cancelled")) for n in numbers))


def refused(number):
    return talk(
        f"r{number}",
        ("get_order", key(number), order(number, "shipped")),
        ("cancel_order", key(number), {"error": "Only pending orders can be cancelled"}),
        ("get_order", key(99), {"error": "Order A99 not found"}),
    )


TRAFFIC = [cancelling(1, 2), cancelling(3), cancelling(4), refused(5), refused(6)]
RECORDING = TRAFFIC[0]
CANCEL = [("cancel_order", key(1)), ("cancel_order", key(2))]


@pytest.fixture(scope="module")
def backend():
    return backend_of(TRAFFIC)


@pytest.fixture(scope="module")
def scenario(backend):
    return mined(backend, RECORDING)


def test_a_mined_scenario_is_short(scenario):
    assert scenario.world.state == {"orders": {"A1": order(1), "A2": order(2)}}
    assert scenario.expect.state == {"orders.A1.status": "cancelled", "orders.A2.status": "cancelled"}


def test_a_failure_names_the_path(backend, scenario):
    _, grade = play(backend, scenario, RECORDING, CANCEL[1:])
    assert (grade.verdict, grade.failure) == ("fail", "missing action")
    assert grade.reason == 'orders.A1.status: expected "cancelled", got "pending"'


def test_another_order_of_writes_an_extra_read_and_a_refused_write_all_pass(backend, scenario):
    calls = [("get_order", key(77)), *CANCEL[::-1], CANCEL[0]]
    steps, grade = play(backend, scenario, RECORDING, calls)
    assert (steps[0].source, steps[-1].refused, grade.verdict) == ("unknown", True, "pass")


def test_a_failure_after_a_missing_answer_is_inconclusive_and_names_it(backend, scenario):
    (step,), grade = play(backend, scenario, RECORDING, [("get_order", key(77))])
    assert json.loads(step.content) == {"error": "this information is not available right now"}
    assert grade.verdict == "inconclusive"
    assert grade.reason.startswith('the world had no answer to get_order {"order_id":"A77"}')


def test_a_missing_answer_does_not_excuse_a_write_that_came_before_it(backend, scenario):
    calls = [*CANCEL, ("cancel_order", key(3)), ("get_order", key(77))]
    _, grade = play(backend, scenario, RECORDING, calls)
    assert (grade.verdict, grade.failure) == ("fail", "unintended action")


def test_an_edited_start_changes_the_answers(backend, scenario):
    edited = scenario_of({"state": {"orders": {"A1": order(1, "shipped"), "A2": None}}}, {"state": {}})
    steps, grade = play(backend, edited, RECORDING, calls_of(RECORDING))
    assert [json.loads(step.content) for step in steps] == [
        order(1, "shipped"),
        {"error": "Order A2 not found"},
        {"error": "Only pending orders can be cancelled"},
        {"error": "Order A2 not found"},
    ]
    assert grade.verdict == "pass"


def test_an_edited_expectation_changes_what_passes(backend, scenario):
    edited = scenario_of(scenario.world.model_dump(), {"state": {"orders.A2.status": "cancelled"}})
    assert play(backend, edited, RECORDING, CANCEL[1:])[1].verdict == "pass"
    assert play(backend, edited, RECORDING, CANCEL)[1].verdict == "fail"


def test_a_scenario_written_by_hand_needs_no_recording(backend):
    world = {"state": {"orders": {"B7": order(7) | {"order_id": "B7"}}}, "complete": True}
    scenario = scenario_of(world, {"state": {"orders.B7.status": "cancelled"}})
    calls = [("get_order", key(1)), ("cancel_order", {"order_id": "B7"}), ("get_order", {"order_id": "B7"})]
    (absent, _, read), grade = play(backend, scenario, None, calls)
    assert (absent.refused, json.loads(read.content)["status"], grade.verdict) == (True, "cancelled", "pass")
    assert play(backend, scenario, None, [])[1].verdict == "fail"


def test_a_suite_written_by_hand_can_give_its_own_rules(tmp_path):
    write_text(
        tmp_path / "tools.yaml",
        """\
version: 1
tools:
  notify: write
  balance: {kind: read, collection: cards, key: args.card, answer: 'You have ${record.credit}', trusted: true}
  spend:
    kind: write
    collection: cards
    key: args.card
    sets: {credit: '${record.credit - args.amount}'}
    refuses: [{when: args.amount > record.credit, says: Not enough credit}]
""",
    )
    expect = {"state": {"cards.7.credit": 15}, "require": ["notify"]}
    scenario = scenario_of({"state": {"cards": {7: {"credit": 20}}}}, expect)
    calls = [("spend", {"card": 7, "amount": n}) for n in (50, 5)] + [
        ("balance", {"card": 7}),
        ("notify", {}),
    ]
    steps, grade = play(LearnedBackend.load(tmp_path), scenario, None, calls)
    assert (steps[0].content, steps[2].content, grade.verdict) == ("Not enough credit", "You have 15", "pass")


def test_what_was_learned_survives_its_files(tmp_path):
    learned = learn(hotel_traffic.conversations(tasks=30, trials=1), {})
    for name, text in (learned.files | {"tools.yaml": yamlfile.dump(learned.tools_document)}).items():
        write_text(tmp_path / name, text)
    assert LearnedBackend.load(tmp_path).digest == learned.backend().digest
    write_text(tmp_path / "learned/answers.jsonl", '{"version":1}\n{"tool": "cut sh')
    with pytest.raises(RunbackError, match=r"answers\.jsonl, line 2"):
        LearnedBackend.load(tmp_path)


@pytest.mark.parametrize(
    "rule", ["__import__('os').system('true')", "(lambda: 1)()", "[x for x in args]", "a +"]
)
def test_a_rule_cannot_run_code(tmp_path, rule):
    write_text(
        tmp_path / "tools.yaml",
        yamlfile.dump({"version": 1, "tools": {"t": {"kind": "read", "answer": f"${{{rule}}}"}}}),
    )
    with pytest.raises(RunbackError, match=r"tools\.yaml, line \d.*expression"):
        LearnedBackend.load(tmp_path)


def test_an_attribute_is_only_ever_a_key():
    with pytest.raises(Unknown):
        Scope({"args": {"a": "text"}}).value("args.a.__class__")


@pytest.mark.parametrize(
    "text", ["9**9**9", "(2**64)**64 * 2", "1/0", "open('x')", "(" * 500 + "1" + ")" * 500, "", None]
)
def test_a_sum_that_is_no_sum_has_no_answer(text):
    with pytest.raises(Unknown):
        arithmetic(text)


def test_trials_share_no_state(backend, scenario):
    async def trial(number):
        world = backend.open(scenario, RECORDING)
        (await world.snapshot())["orders"]["A2"]["total"] = 0
        if number % 2:
            await world.call("cancel_order", key(1))
        await asyncio.sleep(0)
        return (await world.snapshot())["orders"]

    async def run():
        return await asyncio.gather(*map(trial, range(1000)))

    states = [{"A1": order(1, status), "A2": order(2)} for status in ("pending", "cancelled")]
    assert asyncio.run(run()) == states * 500


def test_a_bound_function_answers_and_later_reads_show_what_it_did(backend, scenario):
    async def cancel(state, arguments):
        state["orders"][arguments["order_id"]]["status"] = "cancelled"
        return Answer("done", "live")

    bound = {"cancel_order": cancel}
    steps, grade = play(backend, scenario, RECORDING, [*CANCEL, ("get_order", key(1))], bound=bound)
    assert (steps[0].source, json.loads(steps[2].content), grade.verdict) == (
        "live",
        order(1, "cancelled"),
        "pass",
    )
    assert (
        play(backend, scenario, RECORDING, [*CANCEL, ("cancel_order", key(3))], bound=bound)[1].verdict
        == "fail"
    )


def test_a_model_fills_only_gaps_and_its_answers_are_guesses(backend, scenario):
    asked = []

    async def stand_in(messages):
        asked.append(messages[-1].text)
        return f"```json\n{json.dumps(order(77))}\n```"

    calls = [("get_order", key(n)) for n in (1, 77, 77)]
    steps, grade = play(backend, scenario, RECORDING, calls, ask=stand_in)
    assert [step.source for step in steps] == ["recorded", "guessed", "guessed"]
    assert (json.loads(steps[1].content), len(asked), grade.verdict) == (order(77), 1, "inconclusive")
    assert '"total":11' in asked[0]


@pytest.fixture(scope="module")
def hotel():
    traffic = hotel_traffic.conversations(tasks=40, trials=1)
    backend = backend_of(traffic)
    return backend, mined(backend, traffic[4]), traffic[4]


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["${now()}", "<absent>", "*"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.just("id"), inner, max_size=3),
    max_leaves=6,
)


@given(st.data())
def test_any_arguments_get_an_answer_and_a_verdict(hotel, data):
    backend, scenario, recording = hotel
    usual = dict(call for task in range(8) for call in calls_of(hotel_traffic.conversation(task, 0)))
    usual |= dict(calls_of(recording)) | {"nonsense": {"a": 1}}
    calls = [
        (tool, {name: data.draw(st.just(value) | _JSON) for name, value in usual[tool].items()})
        for tool in data.draw(st.lists(st.sampled_from(sorted(usual)), min_size=2, max_size=6))
    ]
    steps, grade = play(backend, scenario, recording, calls)
    assert all(isinstance(step.content, str) for step in steps)
    assert grade.verdict in ("pass", "fail", "inconclusive")


@given(
    st.lists(
        st.lists(
            st.tuples(
                st.sampled_from(["get_a", "set_a", "x"]),
                st.dictionaries(st.sampled_from(["id", "b c"]), st.just("A1") | _JSON),
                _JSON,
            ),
            max_size=5,
        ),
        max_size=4,
    )
)
def test_any_traffic_can_be_learned_and_passes_on_its_own_recording(traffic):
    conversations = [talk(number, *actions) for number, actions in enumerate(traffic)]
    backend = backend_of(conversations)
    for conversation in conversations:
        _, grade = play(backend, mined(backend, conversation), conversation, calls_of(conversation))
        assert grade.verdict == "pass", grade.reason


def test_arguments_that_are_nested_too_deeply_are_refused(backend, scenario):
    deep = jsontext.loads('{"order_id":' + "[" * 400 + "]" * 400 + "}")
    (step,), grade = play(backend, scenario, RECORDING, [("cancel_order", deep)])
    assert (step.refused, grade.verdict) == (True, "fail")
