import runpy
import shlex
import sys

import pytest

from tests.released.folders import DB, RELEASES, parse, read, rewrite, serving, unpack

assert RELEASES, "no release is kept"


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def printed(release):
    return read(release / "printed.json")


@pytest.fixture(scope="session")
def model_url():
    with serving("demo", "--serve", "0") as address:
        yield f"{address}/v1"


@pytest.fixture
def project(release, tmp_path, monkeypatch):
    """A copy of the kept folder, as the current folder."""
    unpack(release, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def moved_in(project, printed, model_url):
    """The copy as if it had been made here: its suite's path is absolute again, and its model is running."""
    rewrite(DB, "./suite", str(project.resolve() / "suite"))
    rewrite(DB, printed["made"]["model_url"], model_url)
    return project


@pytest.fixture
def ask(project, monkeypatch, capfd):
    """Runs a command in this process, which saves a second each time, and returns its JSON."""

    def run(line, db=DB):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["runback", *shlex.split(line), *(["--db", db] if db else [])])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("runback", run_name="__main__")
        out, errors = capfd.readouterr()
        assert not ended.value.code, f"{line}\n{out}{errors}"
        return parse(line, out)

    return run
