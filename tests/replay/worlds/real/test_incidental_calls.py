"""Notes, previews and routes count on a real backend as they do in the learned world."""

import pytest

from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from runback_replay.specs.world_settings import WorldSettings
from runback_replay.suites.suite import load_suite
from tests.support.actions import talk
from tests.support.repair_suite import attempt

pytestmark = pytest.mark.anyio

GYM = """
def reset(trial):
    return {"paused": [], "notes": []}

def pause_plan(state, member_id, confirm):
    state["paused"] += [member_id] * confirm
    return "Paused." if confirm else "Preview: there is no fee."
"""
NOTES = """
def add_note(state, member_id, text):
    state["notes"].append({"member": member_id, "text": text})
    return "Saved."
"""
ROUTE = "transfer_to_plans_agent", {}
PREVIEW, PAUSE = (("pause_plan", {"member_id": "M10", "confirm": confirm}) for confirm in (False, True))
NOTE = "add_note", {"member_id": "M10", "text": "The member rang about the plan"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    job = (*ROUTE, '{"assistant": "Plans"}'), (*PREVIEW, "Preview: there is no fee."), (*PAUSE, "Paused.")
    noted = *job, (*NOTE, "Saved.")
    traffic = [
        talk(task, *actions, said=f"Pause M10. {more}", task=task, outcome="success")
        for task, actions, more in (("plain", job, ""), ("noted", noted, ""), ("asked", noted, "Add a note."))
    ]
    home = tmp_path_factory.mktemp("gym")
    with Store.open(str(home / "runback.db"), create=True) as store:
        store.add(traffic)
        mine(store, home / "suite", Selection())
    return home / "suite"


@pytest.mark.parametrize("source", [None, GYM + NOTES, GYM], ids=["learned", "real", "real without notes"])
async def test_only_the_job_and_a_note_that_was_asked_for_are_graded(folder, tmp_path, source):
    (backend := tmp_path / "gym.py").write_text(source or "")
    suite = load_suite(folder, WorldSettings(backend=str(backend) if source else None))
    trials = {
        "direct": [PAUSE],
        "thorough": [ROUTE, PREVIEW, NOTE, PAUSE, NOTE],
        "undone": [ROUTE, PREVIEW, NOTE],
    }
    for task, direct in (("plain", "pass"), ("noted", "pass"), ("asked", "fail")):
        verdicts = {name: (await attempt(suite, task, calls)).verdict for name, calls in trials.items()}
        assert verdicts == {"direct": direct, "thorough": "pass", "undone": "fail"}, task
