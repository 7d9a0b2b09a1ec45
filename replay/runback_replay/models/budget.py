"""What calls cost, and the spending cap."""

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.pricing import call_cost, own_price
from runback_replay.models.settings import ModelSettings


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
