import shutil

import pytest

from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics import yamlfile
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import cancellation, hand_off, recording, user

CANCELLED = {"state": {"rentals.R2000.status": "cancelled"}}


def gave_up():
    """A failure whose customer is like no other, so that mining cannot tell what its job should have been."""
    prompt, _, *rest = hand_off("R2000")
    return recording(
        [prompt, user("Plans changed, so no bike for us after all."), *rest], "gave-up", outcome="failure"
    )


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mined")
    talks = [recording(cancellation(f"R100{n}"), str(n)) for n in range(3)]
    talks.append(gave_up())
    talks.append(recording(cancellation("R3000"), "too-late", outcome="failure"))
    with Store.open(str(folder / "traffic.db"), create=True) as store:
        store.add(talks)
        mine(store, folder / "suite", Selection())
    return folder / "suite"


@pytest.fixture
def corrected(mined, tmp_path):
    folder = shutil.copytree(mined, tmp_path / "suite")

    def correct(task, expect=None, reviewed=True, **keys):
        suite = load_suite(mined)
        name = next(scenario.id for scenario in suite.scenarios if scenario.task == task)
        path = folder / suite.files[name].relative_to(mined)
        changes = {("source", "reviewed"): reviewed} | {(key,): value for key, value in keys.items()}
        path.write_text(yamlfile.edit(path, changes | ({} if expect is None else {("expect",): expect})))
        return next(scenario for scenario in load_suite(folder).scenarios if scenario.id == name)

    correct.folder = folder
    return correct


@pytest.mark.parametrize(
    ("task", "expect", "reviewed", "job"),
    [
        ("gave-up", None, False, "hand off"),
        ("too-late", None, False, "cancel rental"),
        ("too-late", None, True, "cancel rental"),
        ("gave-up", CANCELLED, True, "cancel rental"),
        ("gave-up", CANCELLED, False, "cancel rental"),
        ("gave-up", {"require": ["cancel_rental"]}, True, "cancel rental"),
        ("gave-up", {"handoff": "forbidden"}, True, "look up only"),
        ("too-late", {}, True, "look up only"),
        ("too-late", {"handoff": "required"}, True, "hand off"),
        ("too-late", {"state": {"rentals.R3000.bike": "racer"}}, True, "cancel rental"),
        ("0", {}, True, "cancel rental"),
    ],
)
def test_a_failure_has_the_job_of_what_it_expects(corrected, task, expect, reviewed, job):
    assert corrected(task, expect, reviewed).job == job


def test_the_new_jobs_shared_checks_apply(corrected):
    shared = "version: 2\njobs:\n  cancel rental: {tell: [cancelled]}\n  hand off: {handoff: required}"
    (corrected.folder / "expect.yaml").write_text(shared)
    expect = corrected("gave-up", CANCELLED).expect
    assert (expect.tell, expect.handoff) == (["cancelled"], None)


def test_a_persons_own_name_for_the_job_stays(corrected):
    assert corrected("gave-up", CANCELLED, job="angry customers").job == "angry customers"
    assert corrected("too-late", {}, job="hand off").job == "hand off"


def test_a_version_1_suite_keeps_its_jobs(corrected):
    (corrected.folder / "suite.yaml").write_text("version: 1")
    assert corrected("gave-up", CANCELLED).job == "hand off"
