"""A person's verdict on a trial. It is stored beside the grader's, and takes its place in every figure."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeAlias, get_args

from msgspec import Struct

from runback_replay.basics.verdict import Cause, Grade
from runback_replay.basics.wording import count, listed

Decided: TypeAlias = Literal["pass", "fail"]
# What a person's verdict did: decide an open trial, reverse the grader's verdict, or agree with it.
Effect: TypeAlias = Literal["settled", "overruled", "confirmed"]


class Settlement(Struct, frozen=True, kw_only=True):
    """What a person decided and when, with the grade that the trial had been given."""

    verdict: Decided
    note: str = ""
    time: datetime
    original: Grade

    @property
    def effect(self) -> Effect:
        if self.original.verdict in ("inconclusive", "error"):
            return "settled"
        return "confirmed" if self.original.verdict == self.verdict else "overruled"

    @property
    def grade(self) -> Grade:
        """The grade that counts."""
        was = self.original
        if self.effect == "confirmed":
            return was
        done = "settled this as" if self.effect == "settled" else "overruled the grader with"
        reason = f"a person {done} a {self.verdict}" + f": {self.note}" * bool(self.note)
        is_failure = self.verdict == "fail"
        return Grade(
            self.verdict,
            reason,
            differences=(reason,) * is_failure,
            cause=Cause("fail", "a person said that it failed") if is_failure else None,
            notes=(f"the grader's verdict was {was.verdict}: {was.reason}", *was.notes),
            handed_off=was.handed_off,
            checks=was.checks,
        )


def count_effects(effects: Iterable[Effect | None]) -> dict[Effect, int]:
    found = Counter(effects)
    return {effect: found[effect] for effect in get_args(Effect)}


def describe_effects(counts: dict[Effect, int]) -> str:
    """As in `settled 3 open trials and overruled 1 verdict`. Empty if people did nothing."""
    nouns = {"settled": "open trial", "overruled": "verdict", "confirmed": "verdict"}
    return listed([f"{effect} {count(number, nouns[effect])}" for effect, number in counts.items() if number])
