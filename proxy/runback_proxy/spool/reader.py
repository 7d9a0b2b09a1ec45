"""Reading the spool in order, deleting what has been stored, and remembering which calls were in a crash."""

import contextlib
import heapq
import mmap
import os
import time
import zlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from runback_proxy.spool.segments import HEADER, Record, Segment, list_segments, try_lock

_BATCH_RECORDS = 500
# A batch reads and writes each of its conversations once, so a larger one costs less for each call. It takes
# several times this in memory once decoded.
_BATCH_BYTES = 8 << 20

_decode = msgspec.msgpack.Decoder(Record).decode
# A record, after the time of its append and its length on disk.
_Found: TypeAlias = tuple[int, int, Record]


class Batch(Struct):
    """The records of one read.

    `damaged` counts the stretches of bytes that held no record. `full` says that more may be waiting.
    """

    records: list[Record] = []
    damaged: int = 0
    full: bool = False
    offsets: dict[Segment, int] = {}
    finished: list[Segment] = []


class SpoolReader:
    """Offsets live in memory only: after a restart some records are read again, and the store skips them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Segment, int] = {}

    def read(self, until: int) -> Batch:
        """The next records appended before `until`, a time in nanoseconds that has passed.

        The limit keeps a call that went through one worker from overtaking its predecessor in another
        worker's segment. The same records come again until the batch is acknowledged.
        """
        batch, size = Batch(), 0
        segments = list_segments(self._folder)
        with contextlib.ExitStack() as stack:
            scans = [
                stack.enter_context(contextlib.closing(self._scan(segment, until, batch)))
                for segment in segments
            ]
            # A segment enters at the time of its creation, so that a long backlog is not opened all at once.
            heap: list[tuple[int, int, int, Record | None]] = [
                (segment.created, index, 0, None) for index, segment in enumerate(segments)
            ]
            while heap and not batch.full:
                _, index, length, record = heapq.heappop(heap)
                if record is not None:
                    batch.records.append(record)
                    size += length
                    batch.full = len(batch.records) >= _BATCH_RECORDS or size >= _BATCH_BYTES
                if following := next(scans[index], None):
                    appended, length, record = following
                    heapq.heappush(heap, (appended, index, length, record))
        return batch

    def acknowledge(self, batch: Batch) -> None:
        """The batch is stored: move past it, and delete the segments that it finished."""
        self._offsets.update(batch.offsets)
        for segment in batch.finished:
            segment.path.unlink(missing_ok=True)
            self._offsets.pop(segment, None)

    def _scan(self, segment: Segment, until: int, batch: Batch) -> Generator[_Found, None, None]:
        """Asking for the next record moves the batch past the last one."""
        try:
            file = segment.path.open("rb", buffering=0)
        except FileNotFoundError:
            return
        with file:
            descriptor = file.fileno()
            sealed = try_lock(descriptor)
            size = os.fstat(descriptor).st_size
            offset = self._offsets.get(segment, 0)
            while offset < size:
                if found := _record_at(descriptor, offset, size, segment.mark):
                    # A time in the future means that the clock was set back, and is not waited for.
                    if until < found[0] <= time.time_ns():
                        return
                    yield found
                    offset += found[1]
                elif sealed:
                    batch.damaged += 1
                    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
                        following = content.find(segment.mark, offset + 1)
                    offset = size if following < 0 else following
                else:
                    return  # Its writer is in the middle of it.
                batch.offsets[segment] = offset
            if sealed:
                batch.finished.append(segment)


def _record_at(descriptor: int, offset: int, size: int, mark: bytes) -> _Found | None:
    header = os.pread(descriptor, HEADER.size, offset)
    if len(header) < HEADER.size:
        return None
    found_mark, appended, length, checksum = HEADER.unpack(header)
    if found_mark != mark or offset + HEADER.size + length > size:
        return None
    payload = os.pread(descriptor, length, offset + HEADER.size)
    if zlib.crc32(payload) != checksum:
        return None
    try:
        return appended, HEADER.size + length, _decode(payload)
    except msgspec.DecodeError:
        return None


class CrashCounts:
    """How many recorders died while recording each call. Without it, one call could stop all recording."""

    def __init__(self, spool: Path) -> None:
        self._path = spool / "strikes"
        try:
            self._deaths = msgspec.json.decode(self._path.read_bytes(), type=dict[str, int])
        except (OSError, msgspec.DecodeError):
            self._deaths = {}

    def most(self, ids: Sequence[str]) -> int:
        return max((self._deaths.get(id_, 0) for id_ in ids), default=0)

    @contextlib.contextmanager
    def attempt(self, ids: Sequence[str]) -> Iterator[None]:
        """The crash is counted beforehand, and taken back if the process lives."""
        self._save(self._deaths | {id_: self._deaths.get(id_, 0) + 1 for id_ in ids})
        try:
            yield
        finally:
            self.forget(ids)

    def forget(self, ids: Sequence[str]) -> None:
        for id_ in ids:
            self._deaths.pop(id_, None)
        self._save(self._deaths)

    def _save(self, deaths: dict[str, int]) -> None:
        # On a full disk, recording must go on without it: that is what frees the space.
        with contextlib.suppress(OSError):
            if deaths:
                self._path.write_bytes(msgspec.json.encode(deaths))
            else:
                self._path.unlink(missing_ok=True)
