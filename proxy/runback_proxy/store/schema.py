"""The store's format version, which is the number of its last migration."""

from pathlib import Path

from sqlalchemy import Connection, Engine, inspect, text

from runback_proxy.errors import RunbackError

_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = int.from_bytes(b"runback")


class NoStoreError(RunbackError):
    """Nothing has been recorded or imported there yet."""


def versions() -> list[str]:
    """Read from the file names, as importing Alembic takes longer than most commands do."""
    return sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9][0-9][0-9][0-9]_*.py"))


def bring_up_to_date(engine: Engine, name: str, *, create: bool) -> None:
    with engine.connect() as connection:
        if _is_current(connection, name, create=create):
            return
    with engine.begin() as connection:
        # Several processes may start at once. Those that wait here find the work done.
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        if not _is_current(connection, name, create=create):
            _upgrade(connection)


def _is_current(connection: Connection, name: str, *, create: bool) -> bool:
    tables = set(inspect(connection).get_table_names())
    if not tables and not create:
        raise no_store(name)
    if not tables:
        return False
    if not tables >= {"alembic_version", "hooks"}:
        raise RunbackError(
            f"{name} is not a Runback store: it holds other tables. Use a database of its own."
        )
    version: str = connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
    known = versions()
    if version not in known:
        raise RunbackError(
            f"{name} was written by a newer Runback: its format is {version}, and this version reads up to "
            f"{known[-1]}. Upgrade Runback."
        )
    return version == known[-1]


def no_store(name: str) -> NoStoreError:
    return NoStoreError(
        f"There is no store at {name}. Record traffic with `runback serve`, add some with `runback import`, "
        "or name another store with --db."
    )


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
