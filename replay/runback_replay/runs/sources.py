"""The trials that a user's `RUN|FILE` names."""

import os
from pathlib import Path

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_replay.basics.settlement import count_effects, describe_effects
from runback_replay.formats.results import read_results
from runback_replay.scoring.scores import Results


def find_results(reference: str, db: str, score: str | None = None) -> Results:
    found = _find(reference, db, score)
    if done := describe_effects(count_effects(trial.by_person for trial in found.trials)):
        return replace(found, warnings=(*found.warnings, f"In {found.name}, people {done}."))
    return found


def _find(reference: str, db: str, score: str | None) -> Results:
    """Anything that is a file or a folder, or is spelled like one, is read as that; that needs no store."""
    is_there = os.path.isfile(reference) or (os.path.isdir(reference) and reference != "last")  # noqa: PTH112, PTH113
    if is_there or "." in reference or os.sep in reference:
        return read_results(Path(reference), score)

    from runback_proxy.store.store import Store
    from runback_replay.runs.results import load_run

    with Store.open(db) as store:
        loaded = load_run(store, reference)
    if not loaded.trials:
        raise RunbackError(f"No trial of {loaded.run.id} has finished.")
    return loaded.for_comparison
