"""A person's verdict on a trial, beside the grader's."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("trials", sa.Column("settled_verdict", sa.Text()))
    op.add_column("trials", sa.Column("settlement", sa.Text()))
