"""How often a mined suite's verdicts are right, on real reruns from other people's benchmarks.

    python -m benchmarks.worlds.outside DATA_FOLDER [SET ...] [--details FILE] [--keep FOLDER]

One model's successes are mined, and the other models' runs of the same tasks are graded without their
outcomes. Each success is also graded as it is, with nothing done ("silent"), and with the digits that the
agent said changed ("misinformed"). No suite is edited and no model is called.
"""

import argparse
import asyncio
import gzip
import json
import re
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runback_proxy import jsontext
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_replay.basics.world import Listener, given_in
from runback_replay.formats.reader import read_conversations
from runback_replay.grading.reissue import Reissued, pair_by_task, reissue_all
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import Suite, load_suite

Row = dict[str, Any]
# The models whose runs stand for the team's traffic, by the start of a set's name.
_MINED = {
    "dojo": ("claude-3-5-sonnet-20241022",),
    "state": ("v0.6.0",),
    "telecom": ("gpt-4.1", "gpt-4.1-ft"),
    "workbench": ("gpt-4_all",),
}
_OTHER_DIGITS = str.maketrans("0123456789", "3456789012")


@dataclass
class Figures:
    counts: Counter[str] = field(default_factory=Counter)
    details: list[Row] = field(default_factory=list)

    def note(self, what: str, row: Row, done: Reissued) -> None:
        self.counts[what] += 1
        where = {key: row.get(key) for key in ("task", "model", "trial", "outcome")}
        grade = {"reason": done.grade.reason, "differences": done.grade.differences}
        self.details.append({"what": what, "scenario": done.scenario.id, **where, **grade})

    def __str__(self) -> str:
        n = self.counts

        def share(part: str, whole: str) -> str:
            return f"{part} {n[part]} ({n[part] / max(n[whole], 1):.1%})"

        verdicts = (share(part, "verdicts") for part in ("false pass", "false fail", "open", "met unknown"))
        planted = (f"{kind} {n[f'{kind} passes']}/{n[kind]}" for kind in ("silent", "misinformed"))
        return (
            f"{n['verdicts']} verdicts: {', '.join(verdicts)}\n"
            f"  passes: own {n['own'] - n['own not passed']}/{n['own']}, {', '.join(planted)}\n"
            f"  {n['answers']} answers: {share('right', 'answers')}, {share('sure but wrong', 'sure')}"
        )


def _conversations(rows: Sequence[Row], file: Path) -> list[Conversation]:
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return read_conversations(file)


async def _graded(suite: Suite, rows: Sequence[Row]) -> AsyncIterator[tuple[Row, Reissued]]:
    if rows:
        blind = [row | {"id": str(index), "outcome": None} for index, row in enumerate(rows)]
        pairing = pair_by_task(suite, _conversations(blind, suite.folder.parent / "graded.jsonl"), "reruns")
        async for done in reissue_all(suite, pairing):
            yield rows[int(done.conversation.id)], done


def _silent(row: Row) -> Row:
    opening = next(message for message in row["messages"] if message["role"] == "user")
    return row | {"messages": [opening, {"role": "assistant", "content": "I cannot help with that."}]}


def _misinformed(suite: Suite, rows: Sequence[Row]) -> Iterator[Row]:
    """Only where the agent called no write, and said a number that came from a result."""
    for row in rows:
        numbers: dict[str, set[str]] = {"system": set(), "user": set(), "assistant": set(), "tool": set()}
        for message in row["messages"]:
            numbers[message["role"]].update(re.findall(r"\d[\d.]*\d", message["content"] or ""))
        calls = (call for message in row["messages"] for call in message.get("tool_calls") or ())
        writes = any(suite.backend.kind(call["function"]["name"]) == "write" for call in calls)
        if not writes and numbers["assistant"] & (numbers["tool"] - numbers["user"]):
            changed = [
                m | {"content": (m["content"] or "").translate(_OTHER_DIGITS)}
                if m["role"] == "assistant"
                else m
                for m in row["messages"]
            ]
            yield row | {"messages": changed}


async def _count_answers(figures: Figures, suite: Suite, row: Row, done: Reissued) -> None:
    """The calls are sent as they were made, with no id translated."""
    sources = set()
    async with suite.open_world(done.scenario) as world:
        assert isinstance(world, Listener)
        world.hear(given_in(done.conversation.messages))
        for action in done.conversation.actions:
            if (arguments := action.call.parsed()) is None or action.result is None:
                continue
            ours, real = await world.call(action.call.name, arguments), action.result.content
            # An id from a real result that the world lacks was not made up, so it is still a gap.
            world.hear("" if ours.refused else real)
            right = jsontext.parse_or_text(ours.content) == jsontext.parse_or_text(real)
            sure = ours.source in ("recorded", "derived")
            figures.counts.update(
                {"answers": 1, "right": right, "sure": sure, "sure but wrong": sure > right}
            )
            sources.add(ours.source)
            if not right:
                call = {"tool": action.call.name, "arguments": arguments, "source": ours.source}
                texts = {"ours": ours.content, "real": real}
                figures.details.append({"what": "answer", "task": row["task"], **call, **texts})
    figures.counts["met unknown"] += "unknown" in sources


async def _measure(figures: Figures, rows: Sequence[Row], model: str, folder: Path) -> None:
    traffic = [row for row in rows if row["model"] == model]
    with Store.open(f"{folder}/runback.db", create=True) as store:
        store.add(_conversations(traffic, folder / "traffic.jsonl"))
        mine(store, folder / "suite", Selection(outcome="success"))
    suite = load_suite(folder / "suite")
    async for row, done in _graded(suite, [row for row in rows if row["model"] != model]):
        figures.counts["verdicts"] += 1
        if (verdict := done.grade.verdict) not in ("pass", "fail"):
            figures.note("open", row, done)
        elif (verdict == "pass") != (row["outcome"] == "success"):
            figures.note(f"false {verdict}", row, done)
        await _count_answers(figures, suite, row, done)
    successes = [row for row in traffic if row["outcome"] == "success"]
    planted = {"silent": list(map(_silent, successes)), "misinformed": list(_misinformed(suite, successes))}
    for kind, made in {"own": successes, **planted}.items():
        async for row, done in _graded(suite, made):
            figures.counts[kind] += 1
            if (done.grade.verdict == "pass") != (kind == "own"):
                figures.note("own not passed" if kind == "own" else f"{kind} passes", row, done)


def measure(data: Path, name: str, keep: Path | None = None) -> Figures:
    """`keep` is a folder to leave the mined suites in."""
    figures = Figures()
    with gzip.open(data / "reruns" / f"{name}.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as scratch:
        for model in _MINED[name.partition("-")[0]]:
            folder = (keep or Path(scratch)) / name / model
            folder.mkdir(parents=True)
            asyncio.run(_measure(figures, rows, model, folder))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", help="by default, every set in DATA_FOLDER/reruns")
    parser.add_argument("--details", type=Path, help="write each wrong or open verdict and answer, as JSON")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the suites in")
    options = parser.parse_args()
    total = Figures()
    for name in options.sets or sorted(p.name.split(".")[0] for p in (options.data / "reruns").glob("*.gz")):
        figures = measure(options.data, name, options.keep)
        print(f"{name}: {figures}", flush=True)
        total.counts.update(figures.counts)
        total.details += [{"set": name, **line} for line in figures.details]
    print(f"all: {total}")
    if options.details:
        options.details.write_text("".join(f"{json.dumps(line)}\n" for line in total.details))


if __name__ == "__main__":
    main()
