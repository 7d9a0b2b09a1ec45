"""The train and test split."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "splits",
        sa.Column("conversation", sa.Text(), primary_key=True),
        sa.Column("side", sa.Text()),
        sa.Column("cluster", sa.Text(), nullable=False),
    )
