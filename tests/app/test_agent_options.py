import pytest

from runback.cli.agent_options import agent_settings
from runback_proxy.errors import RunbackError
from runback_replay.models.settings import ModelSettings

MODEL = ModelSettings(base_url="http://127.0.0.1/v1")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"served": True}, "are for your own agent"),
        ({"python": "a.py:b", "command": "a"}, "only one of"),
        ({"python": "a.py:b", "prompt": "Be kind."}, "brings its own prompt"),
        ({"python": "http://localhost:8000"}, "use --agent-url"),
        ({"command": " "}, "is empty"),
        ({"command": "node 'agent.js"}, "no closing quotation"),
        ({"url": "https://agent.example.com/turn"}, "must be on this machine"),
        ({"url": "http://me:secret@localhost/turn"}, "hold no credential"),
        ({"url": "localhost:8000"}, "must be on this machine"),
    ],
)
def test_options_that_cannot_work_are_refused(options, problem):
    with pytest.raises(RunbackError, match=problem):
        agent_settings(MODEL, **options)


def test_stored_settings_mean_the_same_in_any_folder(tmp_path):
    code = agent_settings(MODEL, python="agent.py:respond", live=["a, b", "to_*"], folder=tmp_path)
    command = agent_settings(MODEL, command="node agent.js", folder=tmp_path)

    assert (code.entry, code.live) == (f"{tmp_path}/agent.py:respond", ("a", "b", "to_*"))
    assert command.folder == str(tmp_path)
