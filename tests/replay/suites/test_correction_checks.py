import pytest

from runback_proxy.errors import input_warnings
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics import yamlfile
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.replay.suites.test_corrected_jobs import CANCELLED, gave_up
from tests.support.bike_hire import cancellation, recording


@pytest.fixture(scope="module")
def warnings_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    with Store.open(str(folder / "traffic.db"), create=True) as store:
        store.add([gave_up(), *(recording(cancellation(f"R200{n}"), str(n)) for n in (1, 2, 3))])
        mine(store, folder / "suite", Selection(outcome="failure"))
    (path,) = (folder / "suite" / "scenarios").iterdir()

    def load(expect, goal="No bike for us."):
        path.write_text(yamlfile.edit(path, {("expect",): expect, ("customer", "goal"): goal}))
        with input_warnings() as found:
            load_suite(folder / "suite")
        return found

    return load


@pytest.mark.parametrize(
    ("expect", "cause"),
    [
        ({"state": {"rentals.R2000.status": "canceled"}}, 'to "canceled", only to "cancelled".'),
        ({"state": {"rentals.R2000.status": "Cancelled"}}, 'to "Cancelled", only to "cancelled".'),
        ({"state": {"rentals.R2001.status": "cancelled"}}, "Did you mean rentals.R2000.status?"),
        (CANCELLED | {"forbid": ["cancel_rental"]}, "this takes cancel_rental, which `forbid` rules out."),
    ],
)
def test_a_correction_that_a_right_agent_would_fail_is_warned_of(warnings_of, expect, cause):
    (warning,) = warnings_of(expect)
    assert ": expect.state.rentals.R200" in warning and cause in warning


def test_a_correction_that_an_agent_can_meet_is_let_be(warnings_of):
    assert warnings_of(CANCELLED) == []
    assert (
        warnings_of(CANCELLED | {"forbid": [{"tool": "cancel_rental", "arguments": {"rental_id": "R9"}}]})
        == []
    )
    assert warnings_of({"state": {"rentals.R2001.status": "cancelled"}}, "Cancel R2001 too.") == []
