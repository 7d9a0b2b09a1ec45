"""The search index."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    for table, key, value, kind in (
        ("search_blocks", "number", "revision", sa.BigInteger()),
        ("search_bits", "number", "bits", sa.LargeBinary()),
        ("search_cleaned", "revision", "digests", sa.LargeBinary()),
    ):
        op.create_table(
            table,
            sa.Column(key, number, primary_key=True, autoincrement=False),
            sa.Column(value, kind, nullable=False),
        )
