import pytest

from runback_proxy.errors import RunbackError
from runback_replay.api.settings import agent_settings

MODEL = {"base_url": "http://127.0.0.1/v1"}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"served": True}, "are for your own agent"),
        ({"agent": "a.py:b", "agent_command": "a"}, "only one of"),
        ({"agent": "a.py:b", "prompt": "Be kind."}, "brings its own prompt"),
        ({"agent": "http://localhost:8000"}, "use --agent-url"),
        ({"agent_command": " "}, "is empty"),
        ({"agent_command": "node 'agent.js"}, "no closing quotation"),
        ({"agent_url": "https://agent.example.com/turn"}, "must be on this machine"),
        ({"agent_url": "http://me:secret@localhost/turn"}, "hold no credential"),
        ({"agent_url": "localhost:8000"}, "must be on this machine"),
    ],
)
def test_options_that_cannot_work_are_refused(options, problem):
    with pytest.raises(RunbackError, match=problem):
        agent_settings(MODEL | options)


def test_stored_settings_mean_the_same_in_any_folder(tmp_path):
    code = agent_settings(MODEL | {"agent": "agent.py:respond", "live": ["a, b", "to_*"]}, tmp_path)
    command = agent_settings(MODEL | {"agent_command": "node agent.js"}, tmp_path)

    assert (code.entry, code.live) == (f"{tmp_path}/agent.py:respond", ("a", "b", "to_*"))
    assert command.folder == str(tmp_path)
