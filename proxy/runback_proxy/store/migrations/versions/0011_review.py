"""The history of labels, and what dealing conversations to reviewers needs.

The search index is emptied, since it lacks the text that JSON escapes hide.
"""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, _NUMBER, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.add_column("state", sa.Column("identity", sa.Text()))
    op.execute(sa.text("UPDATE state SET identity = :new").bindparams(new=secrets.token_hex(8)))
    op.create_table(
        "labels",
        sa.Column("number", _NUMBER, primary_key=True),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("reviewer", sa.Text()),
        sa.Column("picked", sa.Text()),
        sa.Column("length", sa.Integer()),
        sa.Column("undoes", sa.BigInteger()),
        sqlite_autoincrement=True,
    )
    op.create_index("labels_conversation", "labels", ["conversation", "at"])
    # An import's own time was not kept, so its labels take their conversation's.
    op.execute(
        "INSERT INTO labels (conversation, at, outcome, source, length) "
        "SELECT id, coalesce(labelled, at), outcome, "
        "CASE WHEN labelled IS NULL THEN 'import' ELSE 'earlier' END, length(messages) / 16 "
        "FROM conversations WHERE outcome != 'unknown' OR labelled IS NOT NULL ORDER BY number"
    )
    op.execute("UPDATE conversations SET labelled = at WHERE outcome != 'unknown' AND labelled IS NULL")
    op.create_table("outgrown", _key("conversation"))
    op.create_table(
        "deals",
        sa.Column("conversation", sa.BigInteger(), primary_key=True),
        sa.Column("reviewer", sa.Text(), primary_key=True),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("skipped", sa.Boolean(), nullable=False),
        sa.Column("picked", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
    )
    op.create_table(
        "job_members",
        _key("conversation"),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("lot", sa.BigInteger(), nullable=False),
        sa.Column("oddity", sa.Text()),
        sa.Column("rank", sa.Integer()),
    )
    op.create_index("job_members_job", "job_members", ["job", "lot"])
    odd = sa.text("rank IS NOT NULL")
    op.create_index("job_members_rank", "job_members", ["rank"], sqlite_where=odd, postgresql_where=odd)
    op.create_table(
        "spent_prefixes",
        sa.Column("conversation", sa.BigInteger(), primary_key=True),
        sa.Column("length", sa.Integer(), primary_key=True),
    )
    for table in ("search_blocks", "search_bits", "search_cleaned"):
        op.execute(f"DELETE FROM {table}")
