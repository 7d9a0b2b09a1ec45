"""The spool's format on disk.

A segment is named `CREATED-MARK.spool1`, where the suffix carries the format's version. One writer appends
to it, and holds a lock on it for as long as it may. The kernel drops the lock of a killed process, so an
unlocked segment is finished, whatever became of its writer.

A record is a header and a MessagePack payload. Each header starts with the segment's random mark, by which
a reader finds the next record after a damaged one, and which no recorded body can imitate.
"""

import contextlib
import fcntl
import os
import struct
import time
from pathlib import Path
from typing import TypeAlias

from msgspec import Struct

from runback_proxy.exchange import DecodedCall, Exchange, Label, OtlpExport

Record: TypeAlias = Exchange | DecodedCall | Label | OtlpExport

SUFFIX = ".spool1"
# The file in which spans wait for the rest of their trace.
PENDING_SPANS = "pending.spans1"
# The mark, the time of the append in nanoseconds, and the payload's length and CRC-32.
HEADER = struct.Struct("<8sQII")
# A recorder that works takes a segment in about a second.
_STALL_SECONDS = 10.0


class Segment(Struct, frozen=True):
    """One file of the spool."""

    path: Path
    created: int
    mark: bytes

    @classmethod
    def new(cls, folder: Path) -> "Segment":
        created, mark = time.time_ns(), os.urandom(8)
        return cls(folder / f"{created}-{mark.hex()}{SUFFIX}", created, mark)


class Backlog(Struct, frozen=True):
    """How much waits in the spool, and for how long."""

    bytes: int
    segments: int
    oldest_seconds: float


class Progress:
    """Watches whether segments leave the spool, whichever process's recorder takes them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: set[Segment] = set()
        self._moved = time.monotonic()

    def has_moved(self) -> bool:
        """Whether a segment has gone since the last look."""
        before, self._waiting = self._waiting, set(list_segments(self._folder))
        has_moved = not before <= self._waiting
        if has_moved or not before:
            self._moved = time.monotonic()
        return has_moved

    def is_stalled(self) -> bool:
        return (
            not self.has_moved() and bool(self._waiting) and time.monotonic() - self._moved > _STALL_SECONDS
        )


def list_segments(folder: Path) -> list[Segment]:
    """The folder's segments, oldest first."""
    segments = []
    for path in folder.glob(f"*{SUFFIX}"):
        created, _, mark = path.stem.partition("-")
        with contextlib.suppress(ValueError):
            segments.append(Segment(path, int(created), bytes.fromhex(mark)))
    return sorted(segments, key=lambda segment: segment.created)


def measure_backlog(folder: Path) -> Backlog:
    sizes, now = [], time.time_ns()
    oldest = now
    for segment in list_segments(folder):
        with contextlib.suppress(FileNotFoundError):
            sizes.append(segment.path.stat().st_size)
            oldest = min(oldest, segment.created)
    return Backlog(sum(sizes), len(sizes), round((now - oldest) / 1e9, 1))


def make_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
