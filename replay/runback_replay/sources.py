"""The trials that a user's `RUN|FILE` names."""

import os
from pathlib import Path

from runback_replay.formats.results import read_results
from runback_replay.scores import Results


def find_results(reference: str, db: str) -> Results:
    """Anything that is a file, or is spelled like one, is read as a file; that needs no store."""
    if os.path.isfile(reference) or "." in reference or os.sep in reference:  # noqa: PTH113 (it never raises)
        return read_results(Path(reference))

    from runback_proxy.store.store import Store
    from runback_replay.runs.results import load_results

    with Store.open(db) as store:
        record, trials = load_results(store, reference)
    name = f"run {record.id}"
    unfinished = f"Only {len(trials):,} of the {record.planned:,} trials of {name} have finished."
    return Results(name, trials, (unfinished,) if len(trials) < record.planned else ())
