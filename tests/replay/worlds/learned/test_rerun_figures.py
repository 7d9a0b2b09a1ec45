"""The figures of benchmarks/worlds/reruns.py, held to the bounds that the docs promise."""

import asyncio

from benchmarks.worlds import hotel_traffic, reruns


def wrong(figures):
    return figures.verdicts["wrong pass"] + figures.verdicts["wrong fail"]


def test_airline(data):
    figures = asyncio.run(reruns.measure(reruns.airline(data)))
    assert (figures.verdicts.total(), figures.answers.total()) == (252, 1088)
    assert figures.right >= 0.75
    assert figures.wrong_when_sure <= 0.01
    assert wrong(figures) <= 8
    assert figures.verdicts["inconclusive"] <= 18


def test_retail(data):
    figures = asyncio.run(reruns.measure(reruns.retail(data)))
    assert (figures.verdicts.total(), figures.answers.total()) == (68, 477)
    assert figures.right >= 0.93
    assert figures.wrong_when_sure <= 0.01
    assert wrong(figures) <= 2
    assert figures.verdicts["inconclusive"] <= 4


def test_a_backend_with_other_habits():
    rounds = reruns.each_trial_in_turn(hotel_traffic.conversations(tasks=80, trials=2))[:1]
    figures = asyncio.run(reruns.measure(rounds, hotel_traffic.MADE_UP))
    assert figures.right >= 0.75
    assert figures.wrong_when_sure <= 0.01
    assert figures.verdicts["wrong pass"] == 0
    assert figures.verdicts["right"] >= 0.8 * figures.verdicts.total()
