"""Reusing one store, since making a new one takes longer than most tests of the recorder."""

from sqlalchemy import delete

from runback_proxy.store.tables import metadata


def emptied(store):
    with store.database.writing() as write:
        for table in reversed(metadata.sorted_tables):
            if table.name != "state":
                write.connection.execute(delete(table))
    return store
