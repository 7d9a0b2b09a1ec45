"""What was found out about a tool's kind."""

from typing import NamedTuple

from runback_replay.basics.verdict import Kind


class Finding(NamedTuple):
    """`doubt` says why a person should check the kind, and is empty where the evidence is good."""

    kind: Kind
    evidence: str
    doubt: str = ""
