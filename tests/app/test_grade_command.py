import json

import pytest

from benchmarks.worlds import hotel_traffic
from runback_replay.formats.chat_lines import conversation_line


@pytest.fixture
def suite(cli, tmp_path):
    for name, trial in (("recorded", 0), ("reruns", 1)):
        lines = (conversation_line(hotel_traffic.conversation(task, trial)) for task in range(40))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(line.strip() for line in lines))
    cli("import", "recorded.jsonl")
    cli("mine", "--out", "suite", "--outcome", "success")
    return tmp_path / "suite"


def test_grade_and_fidelity_on_a_mined_suite(cli, suite, tmp_path):
    lines = [json.loads(line) for line in cli("grade", suite, "reruns.jsonl", "--json").stdout.splitlines()]
    really = {str(task): hotel_traffic.conversation(task, 1).outcome for task in range(40)}
    assert {line["trial"] for line in lines} == {1}
    assert {really[line["task"]] for line in lines if line["verdict"] == "pass"} == {"success"}
    assert {really[line["task"]] for line in lines if line["verdict"] == "fail"} == {"failure"}
    assert f"{len(lines)} pairs: {len(lines)} pass." in cli("grade", suite, "recorded.jsonl").stdout

    (tmp_path / "other.jsonl").write_text(conversation_line(hotel_traffic.conversation(500, 0)))
    assert "has the task of a scenario" in cli("grade", suite, "other.jsonl", code=2).stderr

    report = json.loads(cli("fidelity", suite, "--json").stdout)
    tools = {tool["tool"]: tool for tool in report["tools"]}
    assert report["conversations"] == 40
    assert report["actions"] == sum(len(hotel_traffic.conversation(task, 0).actions) for task in range(40))
    # Every guest is another task's, so nothing that was held out can have leaked.
    assert tools["guestByEmail"]["first_reads"] == tools["guestByEmail"]["actions"]
    assert tools["guestByEmail"]["advice"] is None
    # A tool that always says the same is always right, which is no credit to the world.
    assert tools["jot"]["right"] == tools["jot"]["actions"] and tools["jot"]["constant"]
    telling = [tool for tool in tools.values() if not tool["constant"]]
    right = sum(tool["right"] + tool["guessed_right"] for tool in telling)
    left = sum(tool["actions"] - tool["first_reads"] for tool in telling)
    assert f"got {right} of {left} answers right" in report["reading"][1] and "jot" in report["reading"][2]
