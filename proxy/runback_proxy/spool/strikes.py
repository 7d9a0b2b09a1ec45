"""Remembering, across a crash, which calls the recorder was working on."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec


class Strikes:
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
        """The strike is written beforehand, and taken back if the process lives."""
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
