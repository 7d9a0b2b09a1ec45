"""Counts that the processes of one `serve` share, in memory, so that a full disk cannot stop them."""

import mmap
import os
import tempfile
from typing import Literal, TypeAlias, get_args

Counter: TypeAlias = Literal[
    "calls",  # Model calls that the gateway finished forwarding.
    "dropped",  # Those that the spool could not take.
    "recorded",  # Calls handed to the store, with those left by an earlier process.
    "damaged",  # Torn or corrupt stretches of the spool that were skipped.
    "unrecordable",  # Calls stored without their bodies, because recording them failed.
    "restarts",
    "recording",  # 1 while the recorder can write to the store, or waits for another's that can.
    "stalled",  # 1 while calls wait in the spool and none leaves it.
    "tracing",  # 1 unless the tracer's last attempt failed.
    "untraced",  # Stored calls whose spans are yet to be sent.
    "spans_sent",
    "spans_rejected",
    "unrecorded",  # Model calls forwarded in an API that cannot be recorded. They are not among `calls`.
    "unrecorded_logged",  # A flag for each of those APIs that the log has named.
    "otlp_requests",  # Exports that the OTLP routes accepted.
    "otlp_calls",  # Model calls read from them.
    "otlp_left_out",  # Those that had no messages, or could not be read.
    "shortcuts",  # Calls that a rule answered. They are not among `calls`.
    "shortcut_controls",  # Calls that a rule could have answered, in the control share.
    "shortcuts_held_back",  # Those that the provider or the caller's key ruled out.
    "shortcut_faults",  # Decisions that raised or were slow.
    "shortcut_pauses",
    "shortcuts_halted",  # 1 while a rule has to stop, and the spool cannot note that.
    "shadow_agreed",
    "shadow_disagreed",
    "saved_tokens",  # These three are estimates.
    "saved_nanodollars",
    "saved_milliseconds",
    "saved_unknown",  # Shortcut calls with no estimate of tokens, or none of cost.
]
_COLUMNS = {name: column for column, name in enumerate(get_args(Counter))}


class Counters:
    """Each process writes only to its own row, so no lock is needed. A restarted one carries on in it."""

    def __init__(self, descriptor: int, row: int) -> None:
        self.descriptor = descriptor
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("Q")
        self.row = row
        self._row = row * len(_COLUMNS)

    @classmethod
    def create(cls, rows: int) -> "Counters":
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("runback-counters")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.write(descriptor, bytes(8 * rows * len(_COLUMNS)))
        return cls(descriptor, 0)

    def add(self, name: Counter, amount: int = 1) -> None:
        self._cells[self._row + _COLUMNS[name]] += amount

    def set(self, name: Counter, value: int) -> None:
        self._cells[self._row + _COLUMNS[name]] = value

    def raise_flag(self, name: Counter, bit: int) -> bool:
        """Whether this process is the first to raise it. Two that do so at one instant may both be."""
        if any(flags >> bit & 1 for flags in self._cells[_COLUMNS[name] :: len(_COLUMNS)]):
            return False
        self._cells[self._row + _COLUMNS[name]] |= 1 << bit
        return True

    def total(self, name: Counter) -> int:
        return sum(self._cells[_COLUMNS[name] :: len(_COLUMNS)])

    @property
    def is_recording(self) -> bool:
        return bool(self.total("recording")) and not self.total("stalled")
