import json

from tests.support.collector import CONTENT, Collector
from tests.support.exchanges import asked, result, said, user
from tests.support.playback import playback_upstream

MESSAGES = [user("I am Zelda"), asked("find", who="Zelda"), result('{"name": "Zelda"}'), said("Hi, Zelda.")]


def test_the_trials_of_a_raw_suite_are_traced_with_pseudonyms(cli, tmp_path):
    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    cli("import", "chats.jsonl")
    cli("mine", "suite")
    (tmp_path / "runback.toml").write_text('[redact]\nfields = ["name"]\n')
    with playback_upstream([MESSAGES]) as upstream, Collector() as live, Collector() as afterwards:
        flags = ("--trials", 1, "--customer", "script", "--model", "m", "--base-url", upstream.url)
        cli("replay", "suite", *flags, "--otlp", live.url, env=CONTENT)
        cli("traces", "last", "--otlp", afterwards.url, env=CONTENT)
    for collector in (live, afterwards):
        assert collector.of("execute_tool")
        assert "I am " in repr(collector.spans) and "Zelda" not in repr(collector.spans)
