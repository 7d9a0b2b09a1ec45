"""Counting model calls: each attempt with whom it was for, what it cost, the totals, and the spending cap."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.pricing import call_cost, own_price
from runback_proxy.traffic import Call
from runback_replay.models.settings import ModelSettings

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


class CapReached(Exception):
    """The run has spent what it may. It stops, and can be resumed with a higher cap."""


def cost_of(
    settings: ModelSettings, model: str | None, usage: Usage, *, answered_by: str | None = None
) -> float | None:
    models = (answered_by, model)
    own = own_price(settings.prices, models, usage.tier)
    if flat := settings.price:
        # `--price` is for every token, however it was cached and on whatever tier.
        own = replace(flat, cache_write=flat.input, cache_write_1h=flat.input, fees=own.fees if own else {})
    return call_cost(models, usage, own, upstream=settings.base_url)


class Budget:
    """No call starts once `cap` is spent. Those under way finish, so the total can pass it a little."""

    def __init__(self, cap: float | None, spent: float = 0.0) -> None:
        self._cap = cap
        self._spent = spent

    def admit(self, settings: ModelSettings, model: str | None) -> None:
        if self._cap is None:
            return
        if cost_of(settings, model, Usage(1, 1)) is None:
            raise RunbackError(
                f"A spending cap cannot be kept, because the price of {model} is unknown. "
                "Give it under [prices] in runback.toml or with --price or --customer-price, "
                "or run without --max-cost."
            )
        if self._spent >= self._cap:
            raise CapReached

    def charge(self, model: str | None, cost: float | None) -> None:
        """For a call that was answered."""
        if cost is None and self._cap is not None:
            raise RunbackError(
                f"A spending cap cannot be kept, because {model} does not report its token usage, or used "
                "a tier, a cache or a tool that has no price. Add that to [prices] in runback.toml, "
                "or run without --max-cost."
            )
        self._spent += cost or 0.0
