import random
from collections import Counter

from runback_replay.mining.sampling import Sampling, sample
from runback_replay.mining.splits import place_new
from runback_replay.mining.survey import Profile


def profile(number, job, *keys, said=None):
    said = said or " ".join(
        f"word{letter}" if letter.isalpha() else "abcdefghij"[int(letter)] * (i + 1)
        for i, letter in enumerate(f"{number:05}")
    )
    return Profile(f"c{number}", job, "success", frozenset(keys), (), said, 1, None)


def traffic(size, seed):
    luck = random.Random(seed)
    jobs = luck.choices(["refund", "cancel", "track"], [6, 3, 1], k=size)
    return [profile(i, job, f"customer {luck.randrange(size // 2)}") for i, job in enumerate(jobs)]


def test_growing_traffic_keeps_customers_together_jobs_halved_and_places_fixed():
    for seed in range(10):
        everything, placed = traffic(400, seed), {}
        for size in (7, 50, 51, 200, 400):
            new = place_new(everything[:size], placed)
            assert not new.keys() & placed.keys()
            placed |= new
        sides = {(key, placed[p.id]) for p in everything for key in p.keys}
        assert len(sides) == len({key for key, _ in sides})
        tested = Counter(p.job for p in everything if placed[p.id].side == "test")
        for job, size in Counter(p.job for p in everything).items():
            assert 0.4 <= tested[job] / size <= 0.6


def test_conversations_joined_by_a_chain_of_identifiers_are_one_customer():
    placed = place_new([profile(0, "a", "email"), profile(1, "a", "id"), profile(2, "a", "email", "id")], {})
    assert len(set(placed.values())) == 1


def test_a_conversation_that_joins_both_sides_is_on_neither():
    first = [profile(0, "a", "x"), profile(1, "a", "y")]
    placed = place_new(first, {})
    assert {place.side for place in placed.values()} == {"train", "test"}
    assert place_new([*first, profile(2, "a", "x", "y")], placed)["c2"].side is None


def test_a_sample_keeps_each_jobs_share_and_what_was_mined_before():
    profiles = [profile(i, "refund" if i < 75 else "cancel") for i in range(100)]
    chosen, _ = sample(profiles, Sampling(size=20), {"c3", "c99"})
    assert Counter(p.job for p in chosen) == {"refund": 15, "cancel": 5}
    assert {"c3", "c99"} <= {p.id for p in chosen}
    assert Counter(p.job for p in sample(profiles, Sampling(per_job=2), ())[0]) == {"refund": 2, "cancel": 2}


def test_near_duplicates_differ_only_in_ids_and_are_dropped_only_when_asked():
    profiles = [
        profile(0, "cancel", said="Please cancel order A12, I am bo@example.com"),
        profile(1, "cancel", said="please cancel order B77. I am al@example.com!"),
        profile(2, "cancel", said="I have changed my mind about C9, so call it off"),
    ]
    assert len(sample(profiles, Sampling(), ())[0]) == 3
    chosen, dropped = sample(profiles, Sampling(distinct=True), ())
    assert (len(chosen), dropped) == (2, 1) and "c2" in {p.id for p in chosen}
