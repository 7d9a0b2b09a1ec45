"""The script customer against real agents' questions, which its recording never met.

    python -m benchmarks.script_customer DATA

For two runs of one task, the script of the first hears the agent's turns of the second. That agent cannot
react, so at each turn the script's answer is set against what the second run's own customer said:

  values given     the agent went on to use a value from that answer, which the script holds and has said
  consent given    the agent went on to make the script's next change, and the script has just said the line
                   that led to it
  stayed           the script had not said its farewell while one of its changes was still to come
  needless turns   after the agent's last action, the script repeated itself
"""

import argparse
import asyncio
import gzip
import itertools
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from runback_replay.basics.verdict import Step
from runback_replay.customers.language import identifiers, mentions
from runback_replay.customers.lines import Script
from runback_replay.customers.script import ScriptCustomer
from runback_replay.customers.turns import recorded_turns
from runback_replay.formats.reader import read_records
from runback_replay.worlds.learned.results import sounds_refused
from runback_replay.worlds.learned.tool_names import kind_from_name

SETS = {
    "airline": ["tau/airline-gpt-4o.json"],
    "retail": ["tau/retail-gpt-4.1.json", "tau/retail-gpt-4.1-ft.json"],
    **{name: [f"reruns/{name}.jsonl.gz"] for name in ("state-support", "state-travel", "telecom")},
}


def is_change(tool, arguments):
    return kind_from_name(tool) in ("write", "handoff") and not is_preview(tool, arguments)


def is_preview(tool, arguments):
    return arguments.get("confirm") is False


def script_of(conversation):
    texts = [turn.words for turn in recorded_turns(conversation) if not turn.silent]
    return texts, Script(texts, conversation, is_change)


def step_of(action):
    arguments, content = action.call.parsed() or {}, action.result.content if action.result else ""
    return Step(action.call.name, arguments, content, "live", sounds_refused(content, arguments))


async def hear(recording, other, counts):
    (texts, script), (_, theirs) = script_of(recording), script_of(other)
    trial = SimpleNamespace(
        scenario=SimpleNamespace(customer=SimpleNamespace(script=texts, goal="")),
        setup=SimpleNamespace(is_change=is_change, is_preview=is_preview),
        recording=recording,
        recorded_name=lambda tool: tool,
        steps=[],
    )
    customer, said, left = ScriptCustomer(trial), "", False
    for index, line in enumerate(theirs.lines):
        turn = None if left else await customer.speak(line.turn.heard if index else None)
        words = turn.text if turn else ""
        repeated, said, left = bool(words) and words[4:] in said, f"{said}\n{words}", not turn or turn.leaving
        used = " ".join(action.call.arguments for action in line.actions)
        for value in identifiers(line.words) if index else ():
            if mentions(used, value) and mentions(" ".join(texts), value) and line.supplies:
                counts["values given", mentions(said, value)] += 1
        due = [own for own in script.lines if own.changes and own.changes_before == line.changes_before]
        if index and line.changes and due and script.changes == theirs.changes:
            counts["consent given", due[0].words in words] += 1
            farewell = not script.lines[-1].actions and script.lines[-1].words in words
            counts["stayed", bool(words) and not farewell] += 1
        if index and not any(later.actions for later in theirs.lines[index:]):
            counts["needless turns", repeated] += 1
        trial.steps += map(step_of, line.actions)


def successes(data, files):
    by_task = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for path in (data / file for file in files):
            if path.suffix == ".gz":
                packed, path = path, Path(folder, path.stem)
                path.write_bytes(gzip.decompress(packed.read_bytes()))
            for record in read_records(path):
                if record.conversation.outcome == "success":
                    by_task[record.conversation.task].append(record.conversation)
    return by_task.values()


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data, measures = parser.parse_args().data, ("values given", "consent given", "stayed", "needless turns")
    print(f"{'':14}", *(f"{measure:>15}" for measure in measures))
    total = Counter()
    for name, files in [*SETS.items(), ("all", [])]:
        counts = Counter() if files else total
        for runs in successes(data, files):
            for recording, other in itertools.permutations(runs, 2):
                await hear(recording, other, counts)
        shares = (f"{counts[m, True]}/{counts[m, True] + counts[m, False]}" for m in measures)
        print(f"{name:14}", *(f"{share:>15}" for share in shares))
        total = total + counts


if __name__ == "__main__":
    asyncio.run(main())
