"""Pilots. What they say is replay's business: here it is text."""

from datetime import datetime

from sqlalchemy import delete, insert, select

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.store.tables import pilots

_NEWEST = select(pilots.c.record).order_by(pilots.c.created.desc())


class PilotStore:
    def __init__(self, store: Store) -> None:
        self._database = store.database

    def add(self, pilot: str, created: datetime, record: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(insert(pilots), {"id": pilot, "created": created, "record": record})

    def delete(self, pilot: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(delete(pilots).where(pilots.c.id == pilot))

    def latest(self, limit: int) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.execute(_NEWEST.limit(limit)).scalars())

    def find(self, ref: str) -> str:
        """By id, by the start of one, or `last`."""
        ref = ref.strip().lower()
        query = (
            _NEWEST.limit(1) if ref == "last" else _NEWEST.where(pilots.c.id.startswith(ref, autoescape=True))
        )
        with self._database.reading() as connection:
            found = connection.execute(query).scalars().all()
        if len(found) != 1:
            many = f"{len(found)} pilots that start with" if found else "no pilot"
            raise RunbackError(f"{self._database.name} has {many} {ref!r}.")
        return str(found[0])
