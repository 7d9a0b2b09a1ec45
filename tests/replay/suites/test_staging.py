"""Whatever stops a writer, the suite is the old one or the new one."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.miner import mine
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.staging import STAGING, reading, writing
from runback_replay.suites.suite import load_suite
from tests.support import bookshop

OLD = {"mined.json": "old", "scenarios/a.yaml": "old", "scenarios/gone.yaml": "old", "NOTES.md": "ours"}
WRITTEN = ("scenarios/a.yaml", "scenarios/b.yaml", "agents/c.yaml", "agents/d.yaml", "mined.json")
NEW = dict.fromkeys(WRITTEN, "new") | {"NOTES.md": "ours"}
# Runs `change` once for each step, in a fork that meets the fault just before that step touches the disk.
FAULTY = """
import errno, os, shutil, sys
from itertools import count
from pathlib import Path
from runback_replay.suites.staging import writing

template, fault, written = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
for step in count():
    folder = shutil.copytree(template, template.with_name(f"step{step}"))
    if os.fork() == 0:
        steps = count()
        def hook(event, args):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            moves = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if (writes or moves) and next(steps) == step:
                if fault == "full":
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.kill(os.getpid(), int(fault))
        sys.addaudithook(hook)
        try:
            with writing(folder) as files:
                for name in written:
                    files.write(name, "new")
                files.remove("scenarios/gone.yaml")
        except Exception as error:
            os._exit(1 if type(error).__name__ == "RunbackError" else 9)
        os._exit(0 if next(steps) <= step else 1)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status != 9
    if status == 0:
        break
"""


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def held(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_text() for path in paths if path.parts[0] != STAGING}


@pytest.mark.parametrize("fault", [signal.SIGKILL.value, signal.SIGTERM.value, "full"])
def test_a_fault_at_any_step_leaves_the_old_suite_or_the_new(tmp_path, fault):
    template = make(tmp_path / "template", OLD)
    subprocess.run([sys.executable, "-c", FAULTY, template, str(fault), *WRITTEN], check=True)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    unignored = subprocess.check_output(["git", "-C", tmp_path, "ls-files", "-o", "--exclude-standard"])
    assert STAGING.encode() not in unignored
    ends = []
    for folder in tmp_path.glob("step*"):
        if fault == signal.SIGTERM:
            assert held(folder) in (OLD, NEW)
        with reading(folder):
            ends.append(held(folder))
        with writing(folder):
            pass
        assert held(folder) == ends[-1] and not (folder / STAGING).exists()
    assert ends.count(OLD) > 5 and ends.count(NEW) > 5 and ends.count(OLD) + ends.count(NEW) == len(ends)


def test_mining_that_is_cut_short_at_any_rename_leaves_no_edits(tmp_path, monkeypatch):
    def add(numbers):
        chats = bookshop.write(tmp_path / "chats.jsonl", [bookshop.conversation(n) for n in numbers])
        store.add(read_conversations(chats))

    def replace(source, target, real=os.replace):
        if next(renames) == step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(source, target)

    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        add([1, 2])
        mine(store, tmp_path / "old", Selection())
        add([3])
        for step in count():
            folder, renames = shutil.copytree(tmp_path / "old", tmp_path / f"step{step}"), count()
            with monkeypatch.context() as patch:
                patch.setattr(os, "replace", replace)
                try:
                    mine(store, folder, Selection())
                    break
                except RunbackError as error:
                    assert "no space left" in str(error)
            assert len(load_suite(folder).scenarios) == (3 if step else 2)
            assert not any(map(Ledger(folder).is_edited, [n for n in held(folder) if n.endswith(".yaml")]))
    assert step > 3


def test_writers_take_turns(tmp_path):
    make(tmp_path, {"count": "0"})

    def add():
        for _ in range(5):
            with writing(tmp_path) as files:
                files.write("count", str(int(files.path("count").read_text()) + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert held(tmp_path) == {"count": "20"}
    with writing(tmp_path), pytest.raises(RunbackError, match="is being written"):
        writing(tmp_path, patience=0).__enter__()


def test_an_edit_made_meanwhile_is_not_overwritten(tmp_path):
    make(tmp_path, OLD)
    with pytest.raises(RunbackError, match="was edited just now"), writing(tmp_path) as files:
        files.write("mined.json", "new")
        files.write("scenarios/a.yaml", "new")
        make(tmp_path, {"scenarios/a.yaml": "mine"})
    assert held(tmp_path) == OLD | {"scenarios/a.yaml": "mine"}


def test_the_folder_may_be_a_link_or_the_working_directory(tmp_path, monkeypatch):
    real = make(tmp_path / "real", OLD)
    (tmp_path / "link").symlink_to(real)
    monkeypatch.chdir(real)
    for folder in (tmp_path / "link", type(real)()):
        with writing(folder) as files:
            files.write("agents/c.yaml", str(folder))
        assert held(real) == OLD | {"agents/c.yaml": str(folder)}
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("name", ["../out.yaml", "NOTES.md/a.yaml", "scenarios"])
def test_a_name_that_cannot_be_written_is_refused_before_any_other_is(tmp_path, name):
    folder = make(tmp_path / "suite", OLD)
    with pytest.raises(RunbackError), writing(folder) as files:
        files.write("mined.json", "new")
        files.write(name, "new")
    assert held(tmp_path) == {f"suite/{name}": text for name, text in OLD.items()}


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "a" / "suite") as files:
        files.write("suite.yaml", "new")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
