import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.store.tables import metadata
from runback_proxy.traffic import Conversation
from tests.support.servers import free_port

OPEN = "import sys; from runback_proxy.store.store import Store; "


def test_the_migrations_give_the_tables(db):
    with Store.open(db, create=True) as store, store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_first_starts_may_be_simultaneous(db):
    script = OPEN + "print(flush=True); input(); Store.open(sys.argv[1], create=True).count()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", script, db], text=True, **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3


def test_a_current_store_opens_without_alembic(tmp_path):
    Store.open(str(tmp_path / "a.db"), create=True).close()
    script = OPEN + "Store.open(sys.argv[1]); assert 'alembic' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.db"], check=True)


def test_a_store_that_is_absent_or_too_new(db):
    with pytest.raises(RunbackError, match="There is no store at"):
        Store.open(db)
    assert not Path(db).parent.exists()
    with Store.open(db, create=True) as store, store.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(RunbackError, match=r"written by a newer Runback.*9999.*Upgrade Runback"):
        Store.open(db, create=True)


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for name, cause in [
        ("notes.txt", "not a database"),
        ("shop.db", "not a Runback store"),
        ("", "is a folder"),
        ("notes.txt/a.db", "Cannot open the store"),
    ]:
        with pytest.raises(RunbackError, match=cause):
            Store.open(str(tmp_path / name), create=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_files_are_private_to_their_owner(tmp_path):
    folder = tmp_path / "a ?#% b"
    with Store.open(str(folder / "runback.db"), create=True) as store:
        store.add([Conversation(id="a", messages=())])
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}
    assert modes == {folder.name: 0o700} | {f"runback.db{end}": 0o600 for end in ("", "-wal", "-shm")}


def test_no_message_shows_a_password(postgres):
    here = f"127.0.0.1:{postgres.port}"
    for url, cause in [
        (f"postgresql://runback:hunter2@{here}/postgres", "password authentication failed"),
        (f"postgres://runback@{here}/postgres?password=hunter2", "password authentication failed"),
        (f"postgresql://runback:hunter2@127.0.0.1:{free_port()}/postgres", "Connection refused"),
        (f"postgresql://runback:a@hunter2@{here}/postgres", "percent-encoded"),
        ("postgresql://runback:hunter2/postgres", "not a valid PostgreSQL URL"),
        (f"mysql://runback:hunter2@{here}/postgres", "not a mysql:// URL"),
        (postgres.url("absent"), 'database "absent" does not exist'),
    ]:
        with pytest.raises(RunbackError, match=cause) as caught:
            Store.open(url)
        assert "hunter2" not in str(caught.value)
        assert postgres.password not in str(caught.value)


def test_postgresql_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(RunbackError, match=r"pip install '\.\[postgres\]'"):
        Store.open(f"postgresql://127.0.0.1:{free_port()}/runback")
