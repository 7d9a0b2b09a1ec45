import json

import pytest

from runback_proxy.errors import RunbackError
from runback_replay.tau.recordings import recordings_in
from runback_replay.tau.tasks import read_tasks

TASK = {"id": 3, "user_scenario": {"instructions": "Cancel it."}}
ORIGINAL = {
    "instruction": "Cancel it.",
    "actions": [{"name": "cancel_order", "kwargs": {}}],
    "outputs": ["7"],
}


def test_a_list_of_tasks_is_read_as_windows_saves_it(tmp_path):
    path = tmp_path / "tasks.json"
    path.write_bytes(json.dumps([TASK], indent=1).replace("\n", "\r\n").encode("utf-16"))

    file = read_tasks(path)

    assert ([(task.id, task.instruction) for task in file.tasks], file.domain) == (
        [("3", "Cancel it.")],
        None,
    )


def test_an_original_results_file_gives_each_task_once_and_shows_its_domain(tmp_path):
    path = tmp_path / "results.json"
    trial = {"task_id": 0, "reward": 0, "traj": [], "info": {"task": ORIGINAL}}
    path.write_text(json.dumps([trial, trial, trial | {"task_id": 1, "info": {"error": "timeout"}}]))

    file = read_tasks(path)

    assert [(task.original, task.criteria.communicate_info) for task in file.tasks] == [(True, ["7"])]
    assert file.domain == "retail"


def test_the_original_react_agents_actions_are_read_from_their_text(tmp_path):
    texts = ["#Available tools", "Hi.", 'Action:\n{"name": "cancel_order", "arguments": {}}', "###STOP###"]
    traj = [
        {"role": r, "content": t} for r, t in zip(("system", "user", "assistant", "user"), texts, strict=True)
    ]

    [recording] = recordings_in(tmp_path, [("here", {"task_id": 0, "reward": 1, "traj": traj})])

    assert ([action.name for action, _ in recording.actions], recording.ending) == (
        ["cancel_order"],
        "user_stop",
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ([], "holds no tasks"),
        ([TASK, 4], "record 2: expected an object"),
        ([{"messages": []}], "neither a τ-bench task nor τ-bench results: found messages"),
        ([TASK, TASK | {"ticket": "x"}], "task 3 is defined differently"),
        ([TASK | {"evaluation_criteria": {"reward_basis": ["LUCK"]}}], "record 1: .*LUCK"),
        ([TASK | {"initial_state": {"message_history": [{"role": "user"}]}}], "middle of a conversation"),
        (
            {"tasks": [TASK], "info": {"environment_info": {"domain_name": "banking"}}},
            "of the domain banking",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(tmp_path, content, complaint):
    (tmp_path / "tasks.json").write_text(json.dumps(content))
    with pytest.raises(RunbackError, match=complaint):
        read_tasks(tmp_path / "tasks.json")
