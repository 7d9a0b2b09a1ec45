"""Appending to the spool."""

import contextlib
import errno
import os
import time
import zlib
from pathlib import Path

import msgspec

from runback_proxy.spool.segments import (
    HEADER,
    PENDING_SPANS,
    Record,
    Segment,
    make_folder,
    measure_backlog,
    try_lock,
)

_SEGMENT_BYTES = 8 << 20
# A full spool is measured this often, not for every call.
_MEASURE_SECONDS = 0.2

_encode = msgspec.msgpack.Encoder().encode


class SpoolWriter:
    """One process's end of the spool. A record is in the kernel's hands when `append` returns.

    Writers learn of each other's bytes when they start a segment, so each further writer may overshoot the
    cap by one segment.
    """

    def __init__(self, folder: Path, cap: int) -> None:
        self._folder = folder
        self._cap = cap
        self._segment_bytes = min(_SEGMENT_BYTES, cap // 8)
        self._open: tuple[Segment, int] | None = None
        self._sealed: Segment | None = None
        self._size = 0
        self._room = 0
        self._measured = -_MEASURE_SECONDS

    def append(self, record: Record) -> None:
        """Raises `OSError` when the record could not be kept, at the cap too."""
        payload = _encode(record)
        length = HEADER.size + len(payload)
        if length > self._room and time.monotonic() - self._measured >= _MEASURE_SECONDS:
            self._measure()
        if length > self._room:
            self.seal()
            raise OSError(errno.EDQUOT, "The spool is at its cap")
        segment, descriptor = self._open or self._start_segment()
        header = HEADER.pack(segment.mark, time.time_ns(), len(payload), zlib.crc32(payload))
        try:
            if os.writev(descriptor, (header, payload)) < length:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, self._size)
            if self._size:
                self.seal()
            raise
        self._size += length
        self._room -= length
        if self._size >= self._segment_bytes:
            self.seal()

    def release(self) -> None:
        """Let the recorder delete what is written so far. To be called at short intervals.

        While the recorder is behind, sealing would only fill the folder with small files.
        """
        if self._open and not (self._sealed and os.access(self._sealed.path, os.F_OK)):
            self.seal()

    def seal(self) -> None:
        if self._open:
            (self._sealed, descriptor), self._open = self._open, None
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def _measure(self) -> None:
        self._room = self._cap - measure_backlog(self._folder).bytes
        with contextlib.suppress(FileNotFoundError):
            self._room -= (self._folder / PENDING_SPANS).stat().st_size
        self._measured = time.monotonic()

    def _start_segment(self) -> tuple[Segment, int]:
        make_folder(self._folder)
        self._measure()
        segment = Segment.new(self._folder)
        # Locked before it gets its name, or the recorder could take it for finished and delete it.
        draft = segment.path.with_suffix(".new")
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            try_lock(descriptor)
            draft.rename(segment.path)
        except OSError:
            os.close(descriptor)
            draft.unlink(missing_ok=True)
            raise
        self._open, self._size = (segment, descriptor), 0
        return self._open
