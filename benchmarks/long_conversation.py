"""How the CPU of `mine` and `jobs` grows with the length of one conversation.

python -m benchmarks.long_conversation [--actions 200 2000] [--shapes NAME ...]

The traffic is made up. Start-up is what a command takes on a conversation of three actions.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path

RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnoprstu", k=RANDOM.randint(3, 9))) for _ in range(4000)]


def prose(words):
    return " ".join(RANDOM.choices(WORDS, k=words))


def documents():
    """Long text in and out, and no records."""
    for n in count():
        yield "read_page", {"title": f"page-{n}"}, prose(280)
        yield "write_page", {"title": f"page-{n}", "body": prose(45)}, "saved"
        yield "check_links", {"scope": f"page-{n}"}, prose(70)


def records():
    """A new record for each write, found by a search, and a new turn for each."""
    for n in count():
        parcel = {"parcel_id": f"P{n:05}", "route_id": f"R{n:05}", "status": "held", "fee": 100 + 7 * n}
        yield f"Please release parcel P{n:05} on route R{n:05}."
        yield "list_parcels", {"route_id": parcel["route_id"]}, [parcel]
        yield "get_parcel", {"parcel_id": parcel["parcel_id"]}, parcel
        yield "release_parcel", {"parcel_id": parcel["parcel_id"]}, parcel | {"status": "released"}


def one_record():
    """The same record, read and changed over and over, with some writes refused."""
    for n in count():
        meter = {"meter_id": "M1001", "reading": 5000 + n}
        yield "get_meter", {"meter_id": "M1001"}, meter
        yield "set_reading", {"meter_id": "M1001", "reading": -n}, "Error: a reading cannot go down"
        yield "set_reading", meter | {"reading": 5001 + n}, meter | {"reading": 5001 + n}


def questions():
    """A question, a look-up and an answer in each turn."""
    for n in count():
        yield f"What does item K{n:05} cost?"
        yield (
            "get_item",
            {"item_id": f"K{n:05}"},
            {"item_id": f"K{n:05}", "name": prose(2), "price": n + 10.25},
        )
        yield {"role": "assistant", "content": f"Item K{n:05} costs ${n + 10.25}."}


def creations():
    """Writes that each make a record, with a note."""
    for n in count():
        ticket = {"subject": prose(6), "priority": RANDOM.choice(["low", "high"])}
        yield "create_ticket", ticket, {"ticket_id": f"T{n:05}", "status": "open"} | ticket
        yield "add_note", {"ticket_id": f"T{n:05}", "text": prose(20)}, {"ok": True}


def bookings():
    """A turn for each write, whose day and time the agent picks."""
    for n in count():
        visit = {"site_id": f"S{n:05}", "day": f"2031-{n % 12 + 1:02}-{n % 28 + 1:02}"}
        visit["remind_at"] = f"{2032 + n // 300}-01-{n % 28 + 1:02}T09:30:00"
        yield f"Book a visit to site S{n:05}, with the note: {prose(5)}."
        yield "get_site", {"site_id": visit["site_id"]}, {"site_id": visit["site_id"], "town": prose(1)}
        yield "book_visit", visit | {"note": prose(8)}, f"Booked as V{n:05}."


SHAPES = {shape.__name__: shape for shape in (documents, records, one_record, questions, creations, bookings)}


def conversation(shape, actions):
    messages = [{"role": "system", "content": "You run a depot."}, {"role": "user", "content": "Get going."}]
    numbers = iter(range(actions))
    for step in islice(SHAPES[shape](), 3 * actions):
        if isinstance(step, str):
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": "Anything else?"})
            messages.append({"role": "user", "content": step})
        elif isinstance(step, dict):
            messages.append(step)
        elif (n := next(numbers, None)) is None:
            break
        else:
            tool, arguments, result = step
            call = {"id": f"c{n}", "function": {"name": tool, "arguments": json.dumps(arguments)}}
            text = result if isinstance(result, str) else json.dumps(result)
            messages.append({"role": "assistant", "tool_calls": [call | {"type": "function"}]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    messages.append({"role": "assistant", "content": "All done."})
    return {"model": "made-up", "outcome": "success", "messages": messages}


def cpu(folder, *arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "runback", *arguments], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(shape, actions, tries):
    """The least of several tries, since a short command is easily slowed by whatever else runs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "traffic.jsonl").write_text(json.dumps(conversation(shape, actions)))
        cpu(folder, "import", "traffic.jsonl")
        mine = min(cpu(folder, "mine", "-o", f"suite{n}") for n in range(tries))
        return {"mine": mine, "jobs": min(cpu(folder, "jobs") for _ in range(tries))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, nargs=2, default=[200, 2000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    options = parser.parse_args()
    few, many = options.actions
    print(f"{'CPU seconds':18}{'start-up':>10}{few:>8}{many:>8}{'ratio':>8}")
    for shape in options.shapes:
        idle, short, long = (measure(shape, *size) for size in ((3, 3), (few, 3), (many, 1)))
        for command in idle:
            times = "".join(f"{each[command]:8.1f}" for each in (idle, short, long))
            print(f"{shape:12}{command:8}{times}{long[command] / short[command]:8.1f}", flush=True)


if __name__ == "__main__":
    main()
