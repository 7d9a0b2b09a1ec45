"""Reusing one store, since making a new one takes longer than most tests of the recorder."""

from sqlalchemy import delete
from sqlmodel import SQLModel


def emptied(store):
    with store.database.writing() as write:
        for table in reversed(SQLModel.metadata.sorted_tables):
            if table.name != "state":
                write.connection.execute(delete(table))
    return store
