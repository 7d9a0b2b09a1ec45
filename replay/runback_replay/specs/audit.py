"""What an audit found of a scenario, and of many. A run stores these, so no field may be renamed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from runback_replay.basics.verdict import Verdict
from runback_replay.basics.wording import count

Fault: TypeAlias = Literal[
    "silence", "evasion", "wrong value", "dropped write", "altered write", "extra write", "hand-off"
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
# The share of scenarios that may be unreviewed and pass a wrong answer, before no gate can pass.
MOST_UNGUARDED = 0.1


class ScenarioAudit(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one scenario graded its own recording, and each fault that applies to it.

    `missed` has an example of each fault that did not fail. `broken` says why the recording does not pass,
    if it should. `reviewed`: a person checked the scenario, or wrote it.
    """

    faults: dict[Fault, Verdict] = {}
    missed: dict[Fault, str] = {}
    broken: str | None = None
    passes_wrong_answer: bool = False
    reviewed: bool = False

    @property
    def caught(self) -> int:
        """A verdict that is left open has caught nothing."""
        return sum(verdict == "fail" for verdict in self.faults.values())

    @property
    def passes_silence(self) -> bool:
        return self.faults["silence"] == "pass"

    @property
    def catches_none(self) -> bool:
        return not self.caught

    @property
    def is_unguarded(self) -> bool:
        return self.passes_wrong_answer and not self.reviewed

    @property
    def urgency(self) -> tuple[bool, bool, bool, bool, int]:
        """Sorts first the scenario that most needs a person."""
        return self.reviewed, not self.catches_none, not self.broken, not self.is_unguarded, -len(self.missed)


@dataclass(frozen=True)
class Audit:
    """The audits of some scenarios, by id. `version` is their suite's.

    `is_judged`: in the run, a judge also read each trial's answers, which no audit can try.
    """

    scenarios: Mapping[str, ScenarioAudit]
    version: int
    is_judged: bool = False

    @cached_property
    def verdicts(self) -> dict[Fault, Counter[Verdict]]:
        """Of each fault that applied somewhere."""
        found: dict[Fault, Counter[Verdict]] = {fault: Counter() for fault in FAULTS}
        for audit in self.scenarios.values():
            for fault, verdict in audit.faults.items():
                found[fault][verdict] += 1
        return {fault: verdicts for fault, verdicts in found.items() if verdicts}

    @property
    def planted(self) -> int:
        return sum(verdicts.total() for verdicts in self.verdicts.values())

    @property
    def caught(self) -> int:
        return sum(verdicts["fail"] for verdicts in self.verdicts.values())

    @cached_property
    def for_review(self) -> list[str]:
        """Those that missed a fault or fail their own recording, the most urgent first."""
        weak = (name for name, audit in self.scenarios.items() if audit.missed or audit.broken)
        return sorted(weak, key=lambda name: (self.scenarios[name].urgency, name))

    @property
    def catch_none(self) -> list[str]:
        return [name for name in self.for_review if self.scenarios[name].catches_none]

    @property
    def broken(self) -> list[str]:
        return [name for name in self.for_review if self.scenarios[name].broken]

    @property
    def unguarded(self) -> list[str]:
        return [name for name in self.for_review if self.scenarios[name].is_unguarded]

    @property
    def to_review(self) -> int:
        """How many of the unguarded scenarios need a review or a check before few enough are left."""
        return max(0, len(self.unguarded) - int(len(self.scenarios) * MOST_UNGUARDED + 1e-9))

    @property
    def unguarded_sentence(self) -> str:
        return (
            f"{len(self.unguarded):,} of {count(len(self.scenarios), 'scenario')} would pass a wrong answer "
            f"unreviewed, which is more than a tenth. Give at least {self.to_review:,} of them a check on "
            "the answer, or mark them reviewed: `runback audit` lists them."
        )

    @property
    def blocks_gates(self) -> bool:
        return self.version > 1 and not self.is_judged and self.to_review > 0
