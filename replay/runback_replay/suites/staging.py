"""Changing many files of a suite in one step, and one writer at a time.

The folder may hold a team's own files, or be a mount point or the working directory, so it cannot be swapped.
New files are written to a hidden folder inside it. A journal then commits them, and they are renamed into
place. If the writer dies among the renames, whoever next opens the suite finishes them.

The hidden folder is the writers' lock. The suite's folder is the readers', and is taken only for the renames.
"""

import errno
import fcntl
import hashlib
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import write_text

STAGING = ".runback-staging"
_JOURNAL = "journal1.json"
_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 600.0
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Change(msgspec.Struct, array_like=True):
    """`before` is the digest of the file that it replaces, if there is one."""

    before: str | None
    removes: bool = False


class Staged:
    """A suite's files, as they will be once the changes are committed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._changes: dict[str, _Change] = {}

    def path(self, name: str) -> Path:
        """Where to read the file now. Nothing is there if it was removed."""
        return _draft(self.folder, name) if name in self._changes else self.folder / name

    def write(self, name: str, text: str) -> None:
        data, draft = text.encode(errors="backslashreplace"), _draft(self.folder, name)
        with _naming(self.folder / name):
            change = self._change(name)
            if change.before == hashlib.sha256(data).hexdigest():
                del self._changes[name]
                draft.unlink(missing_ok=True)
                return
            change.removes = False
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(data)

    def remove(self, name: str) -> None:
        with _naming(self.folder / name):
            if self.path(name).exists():
                self._change(name).removes = True
                _draft(self.folder, name).unlink(missing_ok=True)

    def _change(self, name: str) -> _Change:
        """What would make a rename fail has to be found before the first one."""
        if name not in self._changes:
            target = _inside(self.folder, name)
            if target.exists() and not target.is_file():
                raise RunbackError(f"Cannot write {target}: it is not a regular file.")
            parent = next(each for each in target.parents if os.path.lexists(each))
            if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
                raise RunbackError(f"Cannot write {target}: {parent} is not a folder that you may write in.")
            self._changes[name] = _Change(_digest(target))
        return self._changes[name]

    def commit(self) -> None:
        if not self._changes:
            return
        with _naming(self.folder), _opened(self.folder) as descriptor:
            _lock(descriptor, fcntl.LOCK_EX, self.folder, _PATIENCE_SECONDS)
            for name, change in self._changes.items():
                if _digest(self.folder / name) != change.before:
                    raise RunbackError(
                        f"{self.folder / name} was edited just now, so nothing was written. Try again."
                    )
            with _undisturbed():
                write_text(self.folder / STAGING / _JOURNAL, msgspec.json.encode(self._changes).decode())
                _finish(self.folder)


@contextmanager
def writing(folder: Path, *, patience: float = _PATIENCE_SECONDS) -> Iterator[Staged]:
    """Keeps other writers out, and commits what was staged if the block ends well. It does not nest.

    Read what you change inside the block. `patience` is how many seconds to wait for another writer.
    """
    if folder.exists() and not folder.is_dir():
        raise RunbackError(f"{folder} is a file, and a suite is a folder.")
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        with _staging(folder, patience):
            staged = Staged(folder)
            yield staged
            staged.commit()
    except BaseException:
        for each in made:
            with suppress(OSError):
                each.rmdir()
        raise


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """The suite is whole, and no commit changes it, within the block. Do not commit in it."""
    with ExitStack() as held:
        if folder.is_dir():
            with _naming(folder, "read"):
                descriptor = held.enter_context(_opened(folder))
                _lock(descriptor, fcntl.LOCK_SH, folder, _PATIENCE_SECONDS)
            while os.access(folder / STAGING / _JOURNAL, os.F_OK):
                with _naming(folder, "finish the interrupted mining of"):
                    _lock(descriptor, fcntl.LOCK_EX, folder, _PATIENCE_SECONDS)
                    _finish(folder)
                    _lock(descriptor, fcntl.LOCK_SH, folder, _PATIENCE_SECONDS)
        yield


@contextmanager
def _staging(folder: Path, patience: float) -> Iterator[None]:
    staging = folder / STAGING
    if staging.is_symlink():
        raise RunbackError(f"{staging} is a link, so nothing was written. Delete it.")
    with ExitStack() as held:
        with _naming(folder):
            while True:
                # The writer before us deletes the folder on which we waited.
                with suppress(FileNotFoundError):
                    staging.mkdir(parents=True, exist_ok=True)
                    descriptor = held.enter_context(_opened(staging))
                    _lock(descriptor, fcntl.LOCK_EX, folder, patience)
                    if os.path.samestat(os.fstat(descriptor), staging.stat()):
                        break
            with reading(folder):
                held.callback(_clear, staging)
            shutil.rmtree(_draft(folder, ""), ignore_errors=True)
            (staging / ".gitignore").unlink(missing_ok=True)
            (staging / ".gitignore").write_text("*\n")
        yield


def _clear(staging: Path) -> None:
    """The drafts go before the file that hides them from git. Committed ones stay."""
    if not (staging / _JOURNAL).exists():
        shutil.rmtree(staging / "files", ignore_errors=True)
        shutil.rmtree(staging, ignore_errors=True)


def _finish(folder: Path) -> None:
    """May be cut short and repeated. A file that somebody has changed since the commit is theirs."""
    journal = folder / STAGING / _JOURNAL
    if not journal.exists():
        return
    try:
        changes = msgspec.json.decode(journal.read_bytes(), type=dict[str, _Change])
    except msgspec.DecodeError:
        raise RunbackError(f"{journal} is damaged. Delete {journal.parent}, and mine again.") from None
    for name, change in changes.items():
        target, draft = _inside(folder, name), _draft(folder, name)
        if not (change.removes or draft.exists()) or _digest(target) != change.before:
            continue
        if change.removes:
            target.unlink(missing_ok=True)
        elif not target.parent.exists():
            target.parent.parent.mkdir(parents=True, exist_ok=True)
            draft.parent.rename(target.parent)
        else:
            _move(draft, target)
    journal.unlink()


def _move(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except OSError as error:
        # One of the suite's folders is a link to another disk.
        if error.errno != errno.EXDEV:
            raise
        write_text(target, draft.read_bytes().decode())


def _draft(folder: Path, name: str) -> Path:
    return folder / STAGING / "files" / name


def _inside(folder: Path, name: str) -> Path:
    """Names come from mined.json or a journal, which may be from somebody else's commit."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise RunbackError(f"{name!r} leads out of {folder}, so it was not written.")
    return folder / name


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _lock(descriptor: int, kind: int, folder: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        if time.monotonic() > deadline:
            raise RunbackError(f"{folder} is being written, perhaps by `runback mine`. Try again after that.")
        time.sleep(_POLL_SECONDS)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A request to stop waits for the block's end, so that only SIGKILL leaves renames undone."""
    asked: list[int] = []
    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    former = {stop: signal.signal(stop, lambda number, _: asked.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in former.items():
            signal.signal(stop, handler or signal.SIG_DFL)
        for number in asked:
            signal.raise_signal(number)


@contextmanager
def _naming(path: Path, verb: str = "write") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunbackError(f"Cannot {verb} {path}: {(error.strerror or str(error)).lower()}") from None
