import random
from datetime import UTC, datetime, timedelta

import pytest

from runback_proxy.messages import Usage
from runback_proxy.pricing import Price
from runback_proxy.store.activity import activity
from runback_proxy.store.store import Store
from runback_proxy.traffic import Call, Conversation

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
PRICES = {
    "ours": Price(1, 2, 0.5, fees={"web_search": 0.25}),
    "ours@flex": Price(0.5, 1),
    "embed": Price(3, 0),
}
USAGES = [
    *[Usage(1000, 100), Usage(2000, 7, 500), Usage(30, 3, 0, 0)] * 4,
    *(Usage(), Usage(1000), Usage(10, 1, 11), Usage(1000, 100, 0, 10), Usage(5, 5, reported_cost=3)),
    *(Usage(1000, 100, tier=tier) for tier in ("flex", "priority")),
    *(Usage(1000, 100, extras={name: 2}) for name in ("web_search", "code_interpreter")),
]


def test_stored_calls_are_read_at_new_prices_and_left_as_they_were(db):
    usage = Usage(1_000_000, 0, 0, 0, 0, None, "flex", {"web_search": 1}, 9.0)
    calls = (
        Call(id="a", model="Ours", usage=Usage(1_000_000, 1_000_000)),
        Call(id="b", model="other", usage=usage, cost=9),
        Call(id="c", model="ours", cost=1),
    )
    with Store.open(db, create=True) as store:
        store.add([Conversation(id="x", messages=(), calls=calls)])
    with Store.open(db, prices=PRICES) as store:
        assert [call.cost for call in store.conversation("x").calls] == [3, 9, 1]
        assert store.summary("x").cost == 13
    with Store.open(db) as store:
        assert (store.conversation("x").calls, store.summary("x").cost) == (calls, None)


def test_totals_equal_the_sum_of_their_calls(db):
    pick = random.Random(1).choice

    def call(number):
        return Call(
            id=str(number),
            started=NOON,
            model=pick(["ours", "ours", "ours", "embed", "other"]),
            usage=pick(USAGES),
            cost=pick([None, 1.0]),
            error=pick([None] * 5 + ["refused"]),
        )

    with Store.open(db, create=True, prices=PRICES) as store:
        store.add(Conversation(id=str(n), messages=(), calls=tuple(map(call, range(3)))) for n in range(150))
        totals = {summary.id: summary.cost for summary in store.summaries()}
        for each in store.conversations():
            unknown = any(c.cost is None and not c.error for c in each.calls)
            assert totals[each.id] == (
                None if unknown else pytest.approx(sum(c.cost or 0 for c in each.calls))
            )
        calls, total = list(store.calls()), activity(store, NOON, timedelta(hours=1), 1).total
    assert 20 < sum(cost is None for cost in totals.values()) < 130
    assert total.cost == pytest.approx(sum(c.cost or 0 for c in calls))
    assert total.unpriced == sum(c.cost is None and not c.error for c in calls)
