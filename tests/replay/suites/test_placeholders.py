"""A scenario that somebody wrote by hand says what they typed, and leaves no placeholder to the agent."""

import shutil

import pytest

from runback_proxy.errors import RunbackError, input_warnings
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import cancellation, mine_suite

PROMPT = "You rent out bikes. Today is {day}. Signed in: {who}. Greet as in 'Hello {{{{first_name}}}}'."


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    people = {"R1001": ("2031-03-04", "ana7"), "R1002": ("2031-03-05", "bo12")}
    dialogues = [
        [{"role": "system", "content": PROMPT.format(day=day, who=who)}, *cancellation(rental)[1:]]
        for rental, (day, who) in people.items()
    ]
    dialogues[0][1] = {"role": "user", "content": "Your mail said 'Dear {{customer}}'. Cancel my rental."}
    return mine_suite(tmp_path_factory.mktemp("placeholders"), dialogues)


@pytest.fixture
def folder(mined, tmp_path):
    return shutil.copytree(mined, tmp_path / "suite")


def by_hand(folder, script="[Hello]", more=""):
    text = f"version: 2\nid: hand\ncustomer:\n  goal: Cancel\n  script: {script}\nexpect: {{}}\n{more}"
    (folder / "scenarios" / "hand.yaml").write_text(text)
    with input_warnings() as warnings:
        suite = load_suite(folder)
    scenario = next(each for each in suite.scenarios if each.id == "hand")
    return scenario, suite.setup(scenario).prompt, warnings


def test_mined_braces_are_left_alone(folder):
    with input_warnings() as warnings:
        suite = load_suite(folder)
    first = min(suite.scenarios, key=lambda scenario: scenario.task)
    assert suite.setup(first).prompt == PROMPT.format(day="2031-03-04", who="ana7")
    assert "Dear {{customer}}" in first.customer.script[0]
    assert warnings == []


def test_the_prompt_gets_a_date_and_no_other_customers_details(folder):
    _, prompt, (warning,) = by_hand(folder)
    assert prompt in [PROMPT.format(day=day, who="unknown") for day in ("2031-03-04", "2031-03-05")]
    assert "hand.yaml: its prompt has {{signed}}" in warning


def test_the_scenarios_own_time_and_context_fill_the_prompt_and_the_script(folder):
    more = "time: 2032-01-02T10:00:00Z\ncontext: {signed: 007}"
    scenario, prompt, warnings = by_hand(folder, '["I am {{ signed }}, on {{date}}"]', more)
    assert prompt == PROMPT.format(day="2032-01-02", who="007")
    assert (scenario.customer.script, warnings) == (["I am 007, on 2032-01-02"], [])


def test_a_placeholder_that_nothing_fills_in_the_customers_words_is_refused(folder):
    with pytest.raises(RunbackError, match=r"hand.yaml, line 5: customer.script.1: nothing fills {{e.mail}}"):
        by_hand(folder, '[Hello, "It is {{e.mail}}"]')


def test_a_placeholder_that_was_added_to_the_prompt_is_not_sent_as_it_stands(folder):
    (file,) = (folder / "prompts").iterdir()
    file.write_text(file.read_text() + " Tier: {{tier}}.")
    _, prompt, warnings = by_hand(folder)
    assert prompt.endswith("Tier: unknown.")
    assert sum("{{tier}}" in warning for warning in warnings) == 3


def test_with_no_record_of_the_mining_other_braces_get_a_warning(folder):
    (folder / "mined.json").unlink()
    _, prompt, warnings = by_hand(folder, more="time: 2032-01-02T10:00:00Z\ncontext: {signed: cy3}")
    assert prompt == PROMPT.format(day="2032-01-02", who="cy3")
    assert len(warnings) == 1 and "{{first_name}} is sent as it stands" in warnings[0]


def test_the_customer_says_numbers_as_they_were_typed(folder):
    lines = ["02134", "+4915112345678", "12.50", "1e3", "Cancel #R1001"]
    scenario, _, warnings = by_hand(folder, "".join(f"\n  - {line}" for line in lines))
    assert scenario.customer.script == [*lines[:4], "Cancel"]
    assert "hand.yaml, line 10: `#R1001` is read as a comment" in warnings[0]
