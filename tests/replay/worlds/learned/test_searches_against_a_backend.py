"""Random searches of ticket systems with random habits, answered by the learned world and by the real one."""

import re
from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from tests.support.actions import backend_of, scenario_of
from tests.support.ticket_search import PAGING, SEARCH, Desk, Habits, browse, rows_in, traffic

SURE = ("recorded", "derived")
NEW_ID = re.compile(r"T-9\d+")
SCENARIO = scenario_of()


class Diverged(Exception):
    """The agent used a cursor or an id that only the learned world would have given it."""


def trial(backend, habits, customer, recording, random, writes):
    """Each search's arguments, the world's answer and the real one."""
    world = backend.open(SCENARIO.model_copy(update={"world": backend.mine(recording)[0]}), recording)
    desk, found = Desk(habits, customer), []

    def call(tool, arguments):
        if "error" in desk.get_ticket(arguments.get("ticket_id", desk.tickets[0]["ticket_id"])):
            raise Diverged
        answer, real = world.answer(tool, arguments), desk.call(tool, arguments)
        if "Invalid cursor" in real:
            raise Diverged
        found.extend([(arguments, answer, real)] * (tool == SEARCH))
        return answer.content

    with suppress(Diverged):
        browse(habits, customer, random, call, searches=5, writes=writes)
    return found


def trials(seed, paging, writes):
    random = Random(f"{seed} {paging} {writes}")
    habits = Habits.drawn(random, paging)
    recordings = traffic(habits, seed, random.choice([4, 12]), writes)
    backend = backend_of(recordings)
    for number in range(12):
        customer = number % len(recordings)
        for found in trial(backend, habits, customer, recordings[customer], random, writes):
            yield habits, customer, *found


@pytest.mark.parametrize("writes", [0, 0.3])
@pytest.mark.parametrize("paging", PAGING)
def test_a_sure_answer_is_the_backends_own(paging, writes):
    sources = Counter()
    for seed in range(2):
        for habits, _, arguments, answer, real in trials(seed, paging, writes):
            sources[answer.source] += 1
            if answer.source in SURE:
                assert NEW_ID.sub("", answer.content) == NEW_ID.sub("", real), (habits, arguments)
    assert sources["recorded"] + sources["derived"] >= 10
    assert sources["unknown"] <= sources.total() / 20


@pytest.mark.parametrize("paging", PAGING)
def test_a_guess_has_only_this_customers_tickets_and_is_often_right(paging):
    right = Counter()
    for seed in range(2, 4):
        for habits, customer, arguments, answer, real in trials(seed, paging, 0):
            own = Desk(habits, customer).tickets
            assert all(row in own for row in rows_in(answer.content)), (habits, arguments)
            right[rows_in(answer.content) == rows_in(real)] += 1
    assert right[True] >= right.total() / 2
