"""Every attempt at a model call, with whom it was for, and their totals."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_proxy.traffic import Call

Caller: TypeAlias = Literal["agent", "customer", "judge", "world"]
CALLERS: tuple[Caller, ...] = ("agent", "customer", "judge", "world")


class MeteredCall(Call, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt. A refused one costs 0. `position` is how many messages the trial had when it began.

    `adjusted` says what had to change for the endpoint to take the call.
    """

    caller: Caller
    retry: bool = False
    adjusted: tuple[str, ...] = ()


class Spend(Struct, frozen=True, omit_defaults=True):
    """Totals over calls, retries included. `seconds` is the time spent waiting for their replies.

    Tokens and `known_cost` add up what is known. `unmetered` calls gave no usage, `unpriced` ones no cost.
    """

    calls: int = 0
    retries: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0
    seconds: float = 0.0
    unmetered: int = 0
    unpriced: int = 0

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))


def spend_by_caller(calls: Iterable[MeteredCall]) -> dict[Caller, Spend]:
    return add_spends({call.caller: _spend(call)} for call in calls)


def add_spends(spends: Iterable[dict[Caller, Spend]]) -> dict[Caller, Spend]:
    totals: dict[Caller, Spend] = {}
    for by_caller in spends:
        for caller, spend in by_caller.items():
            totals[caller] = totals[caller] + spend if caller in totals else spend
    return {caller: totals[caller] for caller in CALLERS if caller in totals}


def _spend(call: MeteredCall) -> Spend:
    return Spend(
        calls=1,
        retries=int(call.retry),
        input_tokens=call.usage.input_tokens or 0,
        output_tokens=call.usage.output_tokens or 0,
        known_cost=call.cost or 0.0,
        seconds=call.duration or 0.0,
        unmetered=int(call.cost != 0 and call.usage.input_tokens is None),
        unpriced=int(call.cost is None),
    )
