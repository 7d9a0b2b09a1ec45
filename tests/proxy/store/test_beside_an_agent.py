"""A team's agent runs in our process, and may keep data of its own in SQLModel."""

import subprocess
import sys

import pytest

AGENT = """
from sqlmodel import Field, Relationship, Session, SQLModel, create_engine, inspect, select

class ConversationRow(SQLModel, table=True):
    __tablename__ = "conversations"
    id: int = Field(primary_key=True)
    calls: list["CallRow"] = Relationship()

class CallRow(SQLModel, table=True):
    __tablename__ = "calls"
    id: int = Field(primary_key=True)
    conversation: int = Field(foreign_key="conversations.id")

class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    id: int = Field(primary_key=True)
"""
RUNBACK = """
from runback_proxy.store.runs import RunStore
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
"""
BOTH_AT_WORK = """
engine = create_engine("sqlite://")
SQLModel.metadata.create_all(engine)
with Store.open("runback.db", create=True) as store, Session(engine) as session:
    store.add([Conversation(id="ours", messages=())])
    session.add(ConversationRow(id=1, calls=[CallRow(id=7)]))
    session.commit()
    print(*inspect(engine).get_table_names())
    print(session.exec(select(ConversationRow)).one().calls[0].id, store.conversation("ours").id)
"""


@pytest.mark.parametrize("loading", [AGENT + RUNBACK, RUNBACK + AGENT], ids=["agent first", "runback first"])
def test_an_agent_with_tables_and_classes_of_our_names_gets_only_its_own(loading, tmp_path):
    command = [sys.executable, "-c", loading + BOTH_AT_WORK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("calls conversations runs\n7 ours\n", "")
