"""`runback traces`, and `--otlp` on a replay."""

import json
from collections import Counter

import pytest

from runback.demo.recording import record
from tests.support.collector import CONTENT, Collector
from tests.support.exchanges import asked, result, said, user
from tests.support.stand_in import strict_stand_in


@pytest.fixture
def imported(cli, tmp_path):
    messages = [
        user("I am ann@example.com"),
        asked("find", email="ann@example.com"),
        result("{}"),
        said("Hello."),
    ]
    lines = [json.dumps({"id": name, "task": name, "messages": messages}) for name in ("a", "b")]
    (tmp_path / "chats.jsonl").write_text("\n".join(lines))
    cli("import", "chats.jsonl")


def test_chosen_conversations_are_sent_redacted_and_in_order(cli, imported):
    with Collector() as collector:
        done = cli("traces", "--otlp", collector.url, "--task", "b", "--redact", env=CONTENT)
    assert done.stdout == f"Sent 4 spans to {collector.url}/v1/traces.\n"
    assert {(span["session.id"], span["runback.untimed"]) for span in collector.spans} == {("b", True)}
    assert "I am " in repr(collector.spans) and "ann@" not in repr(collector.spans)
    first, second = collector.of("chat")
    assert first.end <= collector.of("execute_tool")[0].start < second.start


def test_what_cannot_be_sent_is_explained(cli, imported):
    url = Collector().url
    assert "--otlp" in cli("traces", code=2).stderr
    assert f"{url}/v1/traces is out of reach" in cli("traces", "--otlp", url, code=2).stderr
    assert "nothing to send" in cli("traces", "--otlp", url, "--task", "c", code=2).stderr


def test_trials_are_traced_as_they_end_or_afterwards(cli, tmp_path):
    db = ("--db", "runback.db")
    with strict_stand_in() as base_url:
        record(tmp_path, base_url, "stand-in-flawless", 2)
        cli("mine", "--out", "suite", *db)
        replay = (
            "replay",
            "suite",
            "--trials",
            2,
            "--customer",
            "script",
            "--base-url",
            base_url,
            "--json",
            *db,
        )
        assert (
            "4 trials went untraced: `runback traces run-" in cli(*replay, "--otlp", Collector().url).stderr
        )
        with Collector() as live:
            run = json.loads(cli(*replay, "--otlp", live.url).stdout)
    with Collector() as afterwards:
        cli("traces", run["run"], "--otlp", afterwards.url, *db)

    assert Counter((s.trace, s.id) for s in live.spans) == Counter(
        {(s.trace, s.id) for s in afterwards.spans}
    )
    roots = [span for span in live.spans if not span.parent]
    verdicts = Counter(
        root.events["gen_ai.evaluation.result"]["gen_ai.evaluation.score.label"] for root in roots
    )
    assert verdicts == +Counter(run["verdicts"]) and len({root.trace for root in roots}) == 4
    ids = {(span.trace, span.id) for span in live.spans}
    assert all((span.trace, span.parent) in ids for span in live.spans if span.parent)
    assert {span["runback.run"] for span in live.spans} == {run["run"]}
    assert all(span["runback.scenario"] and span["runback.verdict"] for span in live.spans)
    assert {(t["runback.tool.inferred"], t["runback.tool.source"]) for t in live.of("execute_tool")} <= {
        (False, "recorded"),
        (False, "derived"),
    }
    assert live.of("execute_tool") and live.spans[0].resource["service.name"] == "runback-replay"
