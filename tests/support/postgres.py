"""A PostgreSQL server of the tests' own, on loopback, and fixtures that give each test a database."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.servers import free_port


def find_binaries():
    installed = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    initdb = installed[-1] if installed else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


class Server:
    def __init__(self, binaries, folder):
        self.binaries, self.folder = binaries, folder
        self.port = free_port()
        self.password = secrets.token_hex(12)
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        (folder / "password").write_text(self.password)
        if self.user:
            for path in (folder, folder / "password"):
                shutil.chown(path, self.user)
        self._run("initdb", "-U", "runback", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N")

    def _run(self, program, *arguments):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
        done = subprocess.run(
            command, cwd=self.folder, user=self.user, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def url(self, database):
        return f"postgresql://runback:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make and remove than a database."""
        import psycopg

        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return self.url(f"postgres?options=-csearch_path%3D{name}")


@contextmanager
def running_postgres(binaries):
    # Not under pytest's own folder, which another user may not enter.
    with tempfile.TemporaryDirectory(prefix="runback-postgres-") as folder:
        server = Server(binaries, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    binaries = find_binaries()
    if binaries is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL's server programs")
    with running_postgres(binaries) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """A value for `--db` where there is no store yet, once for each kind of database."""
    if request.param == "sqlite":
        return str(tmp_path / "store" / "runback.db")
    return request.getfixturevalue("postgres").new_database()
