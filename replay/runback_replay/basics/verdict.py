"""What grading is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message, Verbatim
from runback_replay.basics.world import Source

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive", "error"]
VERDICTS: tuple[Verdict, ...] = ("pass", "fail", "inconclusive", "error")
FailureType: TypeAlias = Literal[
    "missing action", "wrong argument", "unintended action", "value not told", "step limit"
]
Kind: TypeAlias = Literal["read", "write", "handoff", "routing", "compute", "echo"]
# A call that only shows what a write would do goes by the tool's name with this after it, and is a read.
PREVIEW = " (preview)"


@dataclass(frozen=True, slots=True)
class ToolTraits:
    """What grading knows about the tools. `ignore` and `unordered` hold for every scenario.

    `marks` has the fixed values that each write leaves in the state, such as a status.
    """

    kind: Callable[[str], Kind]
    free_text: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    unordered: Sequence[str] = ()
    marks: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Step(Struct, frozen=True, omit_defaults=True):
    """One action of a trial, with the world's answer."""

    tool: str
    arguments: Verbatim
    content: str
    source: Source
    refused: bool = False
    made_up: bool = False

    @property
    def is_unsure(self) -> bool:
        """Whether the world lacked or guessed the answer, other than to an id that the agent made up."""
        return self.source in ("unknown", "guessed") and not self.made_up


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a finished trial is graded on. `start` and `end` are the world's snapshots."""

    start: JsonObject
    end: JsonObject
    steps: Sequence[Step]
    messages: Sequence[Message]


class Cause(Struct, frozen=True, omit_defaults=True):
    """Why a trial got its `verdict`, with ids and values left out. Equal causes are counted together.

    `kind` says what went wrong with the `tool` or the `field`. Without either, it is the whole phrase.
    """

    verdict: Verdict
    kind: str
    tool: str | None = None
    field: str | None = None


# Of one path in an end state. An `allowed` difference is one such as a generated id, or a free argument.
Standing: TypeAlias = Literal["differs", "unsure", "holds", "allowed", "ignored"]


class Compared(Struct, frozen=True):
    """One path of an end state, with what the grader expected and found there, spelled for people."""

    path: str
    expected: str
    got: str
    standing: Standing


class Grade(Struct, frozen=True, omit_defaults=True):
    """The verdict on one trial, with why.

    `reason` is one line. `differences` lists all that failed, and `notes` what only differed.
    """

    verdict: Verdict
    reason: str
    failure: FailureType | None = None
    differences: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    handed_off: bool = False
    # A benchmark's own named checks, and whether each held.
    checks: dict[str, bool] = {}
    # As the grader saw it. `grading.causes.of_grade` also knows what overruled that.
    cause: Cause | None = None
    # None where no state was compared path by path. A stored trial has this in its transcript instead.
    compared: tuple[Compared, ...] | None = None
