"""Stored pilots with chosen verdicts, for the cases that real trials would be slow to reach."""

import json
from datetime import UTC, datetime
from html.parser import HTMLParser
from itertools import count

from msgspec.structs import replace

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_replay.basics.verdict import Grade
from runback_replay.models.metering import Spend
from runback_replay.models.settings import ModelSettings
from runback_replay.pilots.gates import parse_gates
from runback_replay.pilots.record import PilotRecord
from runback_replay.pilots.results import PilotResults
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.specs.scenario_set import Provenance
from runback_replay.trials.record import PlannedScenario, RunRecord, Transcript, TrialRecord, TrialSummary

MODEL = ModelSettings(base_url="http://127.0.0.1:9/v1")
NOW = datetime(2026, 1, 2, tzinfo=UTC)
HOSTILE = (
    "<script>alert(1)</script><img src=x onerror=alert(1)> | **b** [l](http://x.test) @ann \x00\ud800\uffff"
)
_VERDICTS = {"P": "pass", "F": "fail", "?": "inconclusive", "E": "error"}
_SPEND = {"agent": Spend(calls=3, input_tokens=900, output_tokens=30, known_cost=0.01, seconds=1.5)}
_ids = count()


def dialogue(*actions, text="Hello"):
    """Each action is a tool and its arguments."""
    messages = [Message.of("system", "Be kind."), Message.of("user", text)]
    for tool, arguments in actions:
        messages.append(Message("assistant", (ToolCall("1", tool, json.dumps(arguments)),)))
        messages.append(Message("tool", (ToolResult("1", text),)))
    return (*messages, Message.of("assistant", text))


def made_pilot(store, arms, *, gates=(), text="a reason", scenario=None, trial=None, agents=None, **settings):
    """`arms` gives each arm's trials of each scenario, as in {"today": ["PP", "F?", "E."]}.

    `scenario` and `trial` change the fields of every scenario and trial, and `settings` those of every run.
    """
    first = next(iter(arms.values()))
    fields = {"job": "cancel", "model": "big", "trusted": True, "outcome": "success"} | (scenario or {})
    planned = [PlannedScenario(id=f"s{n}", cluster=f"c{n}", **fields) for n in range(len(first))]
    shared = RunSettings(
        source=SuiteSource("/suite"),
        agent=RebuiltAgentSettings(MODEL),
        customer=CustomerSettings(strategy="script"),
        trials=len(first[0]),
        split="test",
    )
    results = []
    for name, verdicts in arms.items():
        run = RunRecord(
            id=f"run-{next(_ids):08x}",
            created=NOW,
            runback="0.1.0",
            settings=replace(shared, name=name, agent=(agents or {}).get(name, shared.agent), **settings),
            provenance=Provenance(
                "/suite", "d1", 4 * len(first), {"cancel": 3 * len(first), "refund": len(first)}
            ),
            scenarios=tuple(planned),
            status="interrupted" if "." in "".join(verdicts) else "finished",
        )
        trials = [
            _trial(f"s{index}", number, _VERDICTS[letter], text, trial or {})
            for index, letters in enumerate(verdicts)
            for number, letter in enumerate(letters, 1)
            if letter != "."
        ]
        RunRepository(store).add(run)
        RunRepository(store).add_trials(run, trials)
        results.append(RunResults(run, [record.summary for record in trials]))
    gates = parse_gates(gates, trials=shared.trials, arms=len(arms))
    runs = tuple(arm.run.id for arm in results)
    return PilotResults(PilotRecord(id="pilot-1", created=NOW, runs=runs, gates=gates), results)


def _trial(scenario, number, verdict, text, fields):
    value = "right" if verdict == "pass" else text
    grade = Grade(verdict, text, "wrong argument" if verdict == "fail" else None, (f"at {text}.",))
    summary = TrialSummary(
        **{"spend": _SPEND, "sources": {"recorded": 2}} | fields,
        scenario=scenario,
        number=number,
        seed=number,
        grade=grade,
        started=NOW,
        duration=2.0,
    )
    messages = dialogue((text, {"id": 1}), ("write", {"to": value}), text=text)
    return TrialRecord(summary, Transcript(messages=messages, changes={f"orders.{text}": value}))


class Page(HTMLParser):
    """The `tags`, `attributes` and visible `text` of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(str(html))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += "" if self.tags[-1:] == ["style"] else data
