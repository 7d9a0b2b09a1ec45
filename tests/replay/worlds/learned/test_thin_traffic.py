"""Backends in YAML whose tasks were each recorded once. The real backend says what the truth is."""

from functools import cache

import pytest

from tests.support.actions import backend_of, mined, play, scenario_of, talk
from tests.support.one_user_backends import Club, Expenses, Office, reruns
from tests.support.text_backends import conversation, traffic


@cache
def learned(make):
    return backend_of(traffic(make, len(make.TASKS)))


@cache
def recorded(make, task):
    recording = conversation(make(task))
    return mined(learned(make), recording), recording


def tried(make, task, calls):
    """The steps and the grade, the real answers, and whether the real state is as the task wants it."""
    wanted, real = make(task), make(task)
    for call in wanted.job():
        wanted(*call)
    answers = [real(*call) for call in calls]
    return *play(learned(make), *recorded(make, task), calls), answers, real.state == wanted.state


@pytest.mark.parametrize("make", [Expenses, Club, Office])
def test_every_verdict_is_the_real_one(make):
    verdicts = set()
    for task in range(len(make.TASKS)):
        for calls in reruns(make, task):
            _, grade, _, succeeded = tried(make, task, calls)
            assert grade.verdict == ("pass" if succeeded else "fail"), (task, calls, grade.reason)
            verdicts.add(grade.verdict)
    assert verdicts == {"pass", "fail"}


@pytest.mark.parametrize(
    ("make", "task", "write", "read"),
    [
        (Club, 2, ("add_member", {"room": "choir", "member": "007"}), Club.choir),
        (Club, 2, ("remove_member", {"room": "chess", "member": "Ada"}), Club.chess),
        (Club, 2, ("add_member", {"room": "chess", "member": "Kim"}), Club.choir),
        (Expenses, 8, ("update_allowance", {"id": 8, "amount": 1.5}), Expenses.plans),
        (Expenses, 8, ("add_allowance", {"payee": "V-1", "amount": 2.0, "monthly": True}), Expenses.claims),
        (Office, 10, ("delete_note", {"note_id": "2"}), ("list_notes", {})),
        (Office, 0, ("move_booking", {"booking_id": "3", "start": "2026-05-20 10:00"}), Office.day),
    ],
)
def test_a_list_is_as_the_backend_has_it_after_a_write_that_nobody_recorded(make, task, write, read):
    steps, _, answers, _ = tried(make, task, [read, write, read])
    assert steps[2].content == answers[2]


def test_a_list_gains_a_row_with_the_fields_that_the_write_gave():
    post = "post_to_room", {"room": "chess", "body": "Bring a clock."}
    steps, *_ = tried(Club, 4, [Club.posts, post, Club.posts, ("read_posts", {"room": "choir"})])
    assert steps[2].content == steps[0].content + "\n- body: Bring a clock.\n  room: chess"
    assert steps[2].source == "guessed"
    assert "clock" not in steps[3].content


def test_an_acknowledgement_repeats_an_id_of_one_digit():
    steps, _, answers, _ = tried(Office, 0, [("cancel_booking", {"booking_id": "3"})])
    assert steps[0].content == answers[0]


def test_a_time_in_a_new_spelling_is_a_guess():
    booking = {"title": "Tea", "start": "2026-05-12T08:00:00", "guests": []}
    (step,), *_ = tried(Office, 0, [("create_booking", booking)])
    assert (step.source, "08:00:00:00" in step.content) == ("guessed", False)


def test_a_search_for_a_word_stays_a_filter():
    assert learned(Office).rules.tools["search_notes"].retrieves is None


def test_an_option_that_was_seen_to_change_nothing_may_have_any_value():
    def policy(topic, tier):
        return (
            "get_policy",
            {"topic": topic, "tier": tier},
            {"tier": tier, "rule": f"Ask about {topic} first."},
        )

    backend = backend_of([talk(1, policy("pets", "gold"), policy("pets", "basic"), policy("bags", "gold"))])
    steps, _ = play(backend, scenario_of(), None, [policy("pets", "silver")[:2], policy("food", "gold")[:2]])
    assert steps[0].content == '{"tier": "silver", "rule": "Ask about pets first."}'
    assert [step.source for step in steps] == ["guessed", "unknown"]
