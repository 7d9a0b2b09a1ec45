"""A week at the help desk, and reruns of its visits against the real backend."""

import json
import random
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.helpdesk import standin
from benchmarks.helpdesk.accounts import DAYS, FIRST_DAY, MOST_ACCOUNTS, opening_rows
from benchmarks.helpdesk.agents import serve
from benchmarks.helpdesk.backend import FILE, Backend
from benchmarks.helpdesk.truth import fault
from benchmarks.helpdesk.visits import Visit, draw_job, plan_visit


def week(folder: Path, customers: int, seed: int) -> Iterator[tuple[Visit, Backend]]:
    """Each visit, planned from the backend as the earlier ones left it. Some customers come again."""
    luck = random.Random(seed)
    rows = opening_rows(min(20 + 2 * customers, MOST_ACCOUNTS), luck)
    (folder / FILE).unlink(missing_ok=True)
    with closing(Backend.holding(rows, str(FIRST_DAY), folder / FILE)) as backend:
        for number in range(customers):
            backend.today = str(FIRST_DAY + timedelta(number * DAYS // customers))
            job, visit = draw_job(luck), None
            while visit is None:
                account = backend.rows_of(luck.choice(rows["accounts"])["account_id"])
                visit = plan_visit(seed * 1_000_000 + number, backend.today, job, account, luck)
            yield visit, backend


def rerun(visit: Visit, arm: str, seed: int) -> tuple[list[dict], list[dict]]:
    """The visit again, with the live customer and a copy of the account as it was."""
    with closing(Backend.holding(visit.rows, visit.today)) as backend:
        return serve(visit, backend, partial(standin.reply, arm, seed))


def write_files(
    folder: Path, customers: int, seed: int, arms: list[str], trials: int, *, tasks: bool
) -> None:
    """Write `traffic.jsonl` for `runback import`, and each arm's reruns for `runback grade`.

    A line's `outcome` is the truth, and its `truth` has the job and what went wrong.
    """
    visits, lines = [], []
    for visit, backend in week(folder, customers, seed):
        held = serve(visit, backend, partial(standin.reply, "today", visit.number))
        visits.append(visit)
        lines.append(_line(visit, "today", *held) | ({"task": _task(visit)} if tasks else {}))
    _write(folder / "traffic.jsonl", lines)
    served = [visit for visit, line in zip(visits, lines, strict=True) if line["outcome"] == "success"]
    for arm in arms if tasks else ():
        _write(
            folder / f"{arm}.jsonl",
            (
                _line(visit, arm, *rerun(visit, arm, -visit.number * trials - trial))
                | {"task": _task(visit), "trial": trial}
                for visit in served
                for trial in range(trials)
            ),
        )


def _task(visit: Visit) -> str:
    return f"visit-{visit.number}"


def _line(visit: Visit, model: str, messages: list[dict], tools: list[dict]) -> dict:
    wrong = fault(visit, messages)
    return {
        "outcome": "failure" if wrong else "success",
        "truth": {"job": visit.job, "language": visit.language, "fault": wrong},
        "model": model,
        "started": f"{visit.today}T12:00:00Z",
        "messages": messages,
        "tools": tools,
    }


def _write(path: Path, lines: Iterable[dict]) -> None:
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), "utf-8")
