"""The scheme of the store's pseudonyms. Traffic that is there already may hold those of the first."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("state", sa.Column("pseudonyms", sa.Integer()))
    op.execute("UPDATE state SET pseudonyms = 1 WHERE last_call > 0 OR last_conversation > 0")
