from datetime import UTC, datetime, timedelta

from runback_proxy.store.activity import activity, time_span
from runback_proxy.store.store import Store
from runback_proxy.traffic import Call, Conversation

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def test_calls_add_up_by_period_and_what_is_unknown_stays_so(db):
    timed = [Call(id=f"t{n}", started=NOON, duration=n / 10, cost=0.5) for n in range(1, 21)]
    failed = Call(id="f", started=NOON + HOUR * 0.99, duration=600, error="timed out")
    bare = Call(id="b", started=NOON + 2 * HOUR)
    with Store.open(db, create=True) as store:
        assert time_span(store) is None
        store.add([Conversation(id="a", messages=(), started=NOON, calls=(*timed, failed, bare))])
        assert time_span(store) == (NOON, NOON + 2 * HOUR)
        found = activity(store, NOON, HOUR, 3)
        assert activity(store, NOON + HOUR, HOUR, 1).total.calls == 0
    assert [(p.conversations, p.calls, p.errors, p.cost, p.unpriced) for p in found.periods] == [
        (1, 21, 1, 10, 0),
        (0, 0, 0, None, 0),
        (0, 1, 0, None, 1),
    ]
    assert (found.total.latency(0.5), found.total.latency(0.95)) == (1.0, 1.9)
    assert found.periods[2].latency(0.5) is None
