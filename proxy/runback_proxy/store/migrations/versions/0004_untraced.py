"""The calls whose spans are yet to be sent."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "untraced",
        sa.Column("call", number, primary_key=True, autoincrement=False),
        sa.Column("stored", sa.BigInteger(), nullable=False),
        sa.Column("due", sa.BigInteger(), nullable=False),
    )
    op.create_index("untraced_due", "untraced", ["due"])
