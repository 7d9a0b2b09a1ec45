"""What is stored of a pilot, beside the runs that are its arms.

A field may be added if it has a default; none may be renamed.
"""

from datetime import datetime

import msgspec

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.runs import PilotStore
from runback_proxy.store.store import Store
from runback_replay.basics.open_rule import OpenRule
from runback_replay.pilots.gates import Gate
from runback_replay.scoring.comparison import DEFAULT_MARGIN

RECORD_VERSION = 1
PREFIX = "pilot-"


class PilotRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The first of `runs` is the baseline."""

    version: int = RECORD_VERSION
    id: str
    created: datetime
    runs: tuple[str, ...]
    margin: float = DEFAULT_MARGIN
    gates: tuple[Gate, ...] = ()
    open_rule: OpenRule = "worst"


def add_pilot(store: Store, pilot: PilotRecord) -> None:
    PilotStore(store).add(pilot.id, pilot.created, jsontext.dumps(pilot))


def find_pilot(store: Store, ref: str) -> PilotRecord:
    return _decode(PilotStore(store).find(ref))


def latest_pilots(store: Store, limit: int) -> list[PilotRecord]:
    return [_decode(text) for text in PilotStore(store).latest(limit)]


def _decode(text: str) -> PilotRecord:
    try:
        pilot = msgspec.json.decode(text, type=PilotRecord)
    except msgspec.ValidationError:
        pilot = None
    if pilot is None or pilot.version > RECORD_VERSION:
        raise RunbackError("This pilot was stored by a newer Runback. Upgrade to read it.")
    return pilot
