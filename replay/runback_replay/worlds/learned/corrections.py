"""What a person has edited in a suite's tools.yaml."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from runback_replay import yamlfile
from runback_replay.scenarios.ledger import Ledger
from runback_replay.worlds.learned.rules import FILE, Rules


def read_corrections(folder: Path, ledger: Ledger) -> dict[str, dict[str, Any]]:
    """The edited keys of each tool. A mistake in the file is reported before anything is learned from it."""
    if ledger.is_edited(FILE) and (folder / FILE).exists():
        yamlfile.load(folder / FILE, Rules)
    corrections: dict[str, dict[str, Any]] = defaultdict(dict)
    for keys, value in ledger.edits(FILE, depth=3).items():
        if len(keys) == 3 and keys[0] == "tools" and value is not None:
            corrections[keys[1]][keys[2]] = value
    return corrections
