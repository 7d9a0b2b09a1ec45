"""The time and memory that `runback mine` takes for 300 and for 3,000 conversations.

    python -m benchmarks.worlds.mining DATA_FOLDER

The traffic is τ-bench's airline file, copied with other users and reservations in each copy, so that what
is remembered grows with it. Every conversation becomes a scenario. The command runs in its own process.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path

import msgspec

from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_replay.formats.reader import read_conversations

_USER = re.compile(rb"\b([a-z]+_[a-z]+)_(\d{4})\b")
_RESERVATION = re.compile(rb"\b(?!HAT)(?=[0-9]*[A-Z])[A-Z0-9]{6}\b")


def copies(conversations: Sequence[Conversation]) -> Iterator[Conversation]:
    for copy in count():
        for conversation in conversations:
            text = msgspec.json.encode(msgspec.structs.replace(conversation, calls=()))
            text = _USER.sub(rb"\g<1>_%d\g<2>" % copy, text)
            text = _RESERVATION.sub(rb"\g<0>%02d" % copy, text)
            renamed = {"id": f"{conversation.id}-{copy}", "task": f"{conversation.task}-{copy}"}
            yield msgspec.structs.replace(msgspec.json.decode(text, type=Conversation), **renamed)


def measure(conversations: Sequence[Conversation], size: int) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the peak of memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        traffic = islice(copies(conversations), size)
        with Store.open(f"{folder}/runback.db", create=True) as store:
            while batch := list(islice(traffic, 500)):
                store.add(batch)
        command = [sys.executable, "-m", "runback", "mine", "--out", "suite", "--db", "runback.db"]
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status or len(list(Path(folder, "suite/scenarios").iterdir())) != size:
            sys.exit("Mining did not write a scenario for each conversation.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    conversations = read_conversations(Path(sys.argv[1], "tau/airline-gpt-4o.json"))
    spent = []
    for size in (300, 3_000):
        seconds, cpu, memory = measure(conversations, size)
        print(f"{size:>5,} conversations: {seconds:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB", flush=True)
        spent.append(cpu)
    print(f"Ten times the traffic took {spent[1] / spent[0]:.1f}× the CPU.")


if __name__ == "__main__":
    main()
