"""A read of several items, put together from what other reads showed of each."""

import pytest

from tests.support.actions import backend_of, mined, play, scenario_of, talk

PRICES = {"Green Sencha": 4.5, "Oolong": 6.0, "Rooibos": 3.25, "Assam": 5.0}
STOCK = {
    key: {"sku": key, "name": name, "left": 9}
    for key, name in zip(("T-1", "T-2", "T-3"), PRICES, strict=False)
}


def prices(*teas, order=PRICES, **others):
    return "get_prices", {"teas": list(teas), **others}, {tea: PRICES[tea] for tea in order if tea in teas}


def answer(backend, tool, arguments, *_, recording=None):
    (step,), _ = play(
        backend, scenario_of().model_copy(update={"version": 2}), recording, [(tool, arguments)]
    )
    return step


def shop():
    calls = [prices("Oolong", "Green Sencha", "Rooibos"), prices("Assam")]
    return backend_of([talk(n, call) for n, call in enumerate(calls)])


def test_items_come_from_any_read_in_the_order_that_was_seen():
    step = answer(shop(), *prices("Rooibos", "Green Sencha"))
    assert (step.content, step.source) == ('{"Green Sencha": 4.5, "Rooibos": 3.25}', "derived")
    step = answer(shop(), *prices("Oolong", "Assam"))
    assert (step.content, step.source) == ('{"Oolong": 6.0, "Assam": 5.0}', "guessed")


def test_an_order_is_a_guess_while_every_read_was_answered_as_asked():
    backend = backend_of([talk(1, prices("Green Sencha", "Oolong", "Rooibos"))])
    asked = [("Green Sencha", "Rooibos"), ("Rooibos", "Green Sencha")]
    assert [answer(backend, *prices(*teas)).source for teas in asked] == ["derived", "guessed"]


def test_the_order_is_as_asked_once_a_pair_came_both_ways():
    asked = [("Oolong", "Assam"), ("Assam", "Oolong", "Rooibos")]
    backend = backend_of([talk(n, prices(*teas, order=teas)) for n, teas in enumerate(asked)])
    step = answer(backend, *prices("Rooibos", "Assam"))
    assert (step.content, step.source) == ('{"Rooibos": 3.25, "Assam": 5.0}', "derived")


def test_an_item_that_was_listed_but_never_read_is_not_denied():
    recording = talk("r", ("list_teas", {}, ["Oolong", "Darjeeling"]))
    assert answer(shop(), *prices("Darjeeling"), recording=recording).source == "unknown"
    assert answer(shop(), *prices("Darjeeling", "Oolong"), recording=recording).is_unsure


@pytest.mark.parametrize(("teas", "refused"), [(["Lapsang"], False), ("Oolong", True), (None, True)])
def test_the_agents_own_mistake_is_no_gap(teas, refused):
    step = answer(shop(), "get_prices", {"teas": teas}, recording=talk("r", prices("Assam")))
    assert (step.refused, step.is_unsure) == (refused, False)
    assert refused or step.content == "{}"


def test_a_part_holds_only_with_the_same_other_arguments():
    assert "4.5" not in answer(shop(), *prices("Green Sencha", currency="JPY")).content


def test_a_list_under_a_key_gets_its_count_and_this_trials_writes():
    def read(*keys):
        return (
            "get_products",
            {"skus": ",".join(keys)},
            {"count": len(keys), "products": [STOCK[k] for k in keys]},
        )

    def restock(key, left):
        return ("get_product", {"sku": key}, STOCK[key]), (
            "set_stock",
            {"sku": key, "left": left},
            STOCK[key] | {"left": left},
        )

    conversations = [talk(n, read(*STOCK), *restock(key, n)) for n, key in enumerate(STOCK)]
    backend = backend_of(conversations)
    calls = [("set_stock", {"sku": "T-1", "left": 70}), read("T-1", "T-3")[:2]]
    steps, _ = play(backend, mined(backend, conversations[0]), conversations[0], calls)
    assert steps[1].content == (
        '{"count": 2, "products": [{"sku": "T-1", "name": "Green Sencha", "left": 70}, '
        '{"sku": "T-3", "name": "Rooibos", "left": 9}]}'
    )


@pytest.mark.parametrize(
    "call",
    [
        ("get_user", {"user_id": "U-1", "fields": ["name", "plan"]}, {"name": "Bo", "plan": "free"}),
        (
            "find_orders",
            {"statuses": ["open", "late"]},
            [{"id": 1, "status": "open"}, {"id": 2, "status": "late"}],
        ),
    ],
    ids=["fields of one record", "a filter"],
)
def test_other_lists_of_words_are_not_taken_for_items(call):
    assert backend_of([talk(1, call)]).rules.tools[call[0]].several is None
