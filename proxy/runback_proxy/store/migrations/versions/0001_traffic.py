"""Conversations, calls and their contents."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "aliases",
        sa.Column("alias", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("call", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("alias"),
    )
    op.create_table(
        "calls",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("conversation", sa.BigInteger()),
        sa.Column("position", sa.Integer()),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("started", sa.BigInteger()),
        sa.Column("duration", sa.Double()),
        sa.Column("first_chunk", sa.Double()),
        sa.Column("status", sa.Integer()),
        sa.Column("streamed", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("cache_read_tokens", sa.BigInteger()),
        sa.Column("cache_write_tokens", sa.BigInteger()),
        sa.Column("reasoning_tokens", sa.BigInteger()),
        sa.Column("cost", sa.Double()),
        sa.Column("api", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("response_model", sa.Text()),
        sa.Column("response_id", sa.Text()),
        sa.Column("previous_response_id", sa.Text()),
        sa.Column("finish_reasons", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("upstream", sa.Text()),
        sa.Column("traceparent", sa.Text()),
        sa.Column("named", sa.Text()),
        sa.Column("agent", sa.Text()),
        sa.Column("task", sa.Text()),
        sa.Column("tags", sa.Text()),
        sa.Column("tools", sa.LargeBinary()),
        sa.Column("parameters", sa.LargeBinary()),
        sa.Column("request", sa.LargeBinary()),
        sa.Column("replies", sa.LargeBinary()),
        sa.Column("undecoded", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("calls_at", "calls", ["at", "number"])
    op.create_index("calls_conversation", "calls", ["conversation"])
    op.create_index("calls_id", "calls", ["id"])
    op.create_index(
        "calls_response",
        "calls",
        ["response_id"],
        sqlite_where=sa.text("response_id IS NOT NULL"),
        postgresql_where=sa.text("response_id IS NOT NULL"),
    )
    op.create_index(
        "calls_waiting",
        "calls",
        ["named"],
        sqlite_where=sa.text("conversation IS NULL AND named IS NOT NULL"),
        postgresql_where=sa.text("conversation IS NULL AND named IS NOT NULL"),
    )
    op.create_table(
        "contents",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("media", sa.LargeBinary()),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "conversations",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("started", sa.BigInteger()),
        sa.Column("ended", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("labelled", sa.BigInteger()),
        sa.Column("agent", sa.Text()),
        sa.Column("task", sa.Text()),
        sa.Column("trial", sa.BigInteger()),
        sa.Column("api", sa.Text(), nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("errors", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("cost", sa.Double()),
        sa.Column("duration", sa.Double()),
        sa.Column("tail", sa.BigInteger()),
        sa.Column("tags", sa.Text()),
        sa.Column("tools", sa.LargeBinary()),
        sa.Column("parameters", sa.LargeBinary()),
        sa.Column("instruction", sa.Text()),
        sa.Column("known", sa.Text()),
        sa.Column("messages", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index(
        "conversations_agent",
        "conversations",
        ["agent", "at", "number"],
        sqlite_where=sa.text("agent IS NOT NULL"),
        postgresql_where=sa.text("agent IS NOT NULL"),
    )
    op.create_index("conversations_at", "conversations", ["at", "number"])
    op.create_index("conversations_id", "conversations", ["id"], unique=True)
    op.create_index("conversations_outcome", "conversations", ["outcome", "at", "number"])
    op.create_index("conversations_revision", "conversations", ["revision"])
    op.create_index(
        "conversations_task",
        "conversations",
        ["task", "at", "number"],
        sqlite_where=sa.text("task IS NOT NULL"),
        postgresql_where=sa.text("task IS NOT NULL"),
    )
    op.create_table(
        "early_labels",
        sa.Column("key", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("posted", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "hooks",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("at", sa.Double(), autoincrement=False, nullable=False),
        sa.Column("call", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("key", "at", "call"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "links",
        sa.Column("call", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("previous", sa.BigInteger()),
        sa.Column("previous_cost", sa.Double(), nullable=False),
        sa.Column("next", sa.BigInteger()),
        sa.Column("next_cost", sa.Double(), nullable=False),
        sa.Column("clues", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("call"),
    )
    op.create_table(
        "mined",
        sa.Column("suite", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("scenario", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("suite", "scenario"),
    )
    op.create_table(
        "state",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("last_conversation", sa.BigInteger(), nullable=False),
        sa.Column("last_call", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "tags",
        sa.Column("tag", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("conversation", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("tag", "conversation"),
    )
    op.create_index("tags_conversation", "tags", ["conversation"])
    op.execute("INSERT INTO state (number, revision, last_conversation, last_call) VALUES (1, 0, 0, 0)")
