import copy

from runback_replay.tau.database import Pristine, only_reading

DATA = {"orders": {"A": {"total": 25, "items": [1, 2]}, "B": {"total": 5, "items": []}}, "log": [1]}


def test_no_way_of_reaching_a_record_changes_another_trials_copy():
    shared = copy.deepcopy(DATA)
    pristine = Pristine(shared)
    by_key, by_get, by_scan = pristine.fork(), pristine.fork(), pristine.fork()

    by_key["orders"]["A"]["items"].append(3)
    by_key["log"].append(2)
    by_get["orders"].get("A")["total"] = 0
    for order in by_scan["orders"].values():
        order["total"] = 1
    del by_scan["orders"]["A"]

    assert shared == DATA == pristine.state(pristine.fork()).document
    assert pristine.state(by_key).document["orders"]["A"]["items"] == [1, 2, 3]
    assert pristine.state(by_scan).document["orders"] == {"B": {"total": 1, "items": []}}


def test_states_are_equal_only_as_the_benchmarks_hashes_would_be():
    pristine = Pristine(DATA)
    untouched, restored, respelled = pristine.fork(), pristine.fork(), pristine.fork()

    restored["orders"]["A"]["total"] = 25
    respelled["orders"]["A"]["total"] = 25.0

    assert (
        pristine.state(untouched).exact == pristine.state(restored).exact != pristine.state(respelled).exact
    )


def test_a_search_copies_nothing():
    fork = Pristine(DATA).fork()
    with only_reading(fork, True):
        assert next(iter(fork["orders"].values())) is DATA["orders"]["A"]
