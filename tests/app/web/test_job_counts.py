from sqlalchemy import select

from runback.web.job_counts import count_jobs
from runback_proxy.store import tables
from tests.support import bike_hire
from tests.support.web import cancellations


def test_a_count_stores_the_jobs_once_and_finds_what_is_unusual(store):
    dialogue = bike_hire.cancellation("R7")
    next(message for message in dialogue if message["role"] == "tool")["content"] = "Error: no such rental"
    store.add([*cancellations(12), bike_hire.recording(dialogue, "odd")])
    ((job, total),) = count_jobs(store.name, None, {}).totals
    assert (job, total.outcomes.total()) == ("cancel rental", 13)
    with store.database.reading() as connection:
        members = connection.execute(select(tables.job_members).order_by("conversation")).all()
    assert [member.oddity for member in members] == [None] * 12 + ["get_rental was refused"]
    lots = [member.lot for member in members]
    assert lots not in (sorted(lots), sorted(lots, reverse=True))
    revision = store.revision()
    count_jobs(store.name, None, {})
    assert store.revision() == revision
