"""What calls cost, and the spending cap."""

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.pricing import price
from runback_replay.models.settings import ModelSettings


class CapReached(Exception):
    """The run has spent what it may. It stops, and can be resumed with a higher cap."""


def cost_of(settings: ModelSettings, model: str | None, usage: Usage) -> float | None:
    if settings.price is None:
        return price(model, usage, upstream=settings.base_url) if model else None
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return (usage.input_tokens * settings.price.input + usage.output_tokens * settings.price.output) / 1e6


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
                "Give it with --price or --customer-price, or run without --max-cost."
            )
        if self._spent >= self._cap:
            raise CapReached

    def charge(self, model: str | None, cost: float | None) -> None:
        """For a call that was answered."""
        if cost is None and self._cap is not None:
            raise RunbackError(
                f"A spending cap cannot be kept, because {model} does not report its token usage. "
                "Run without --max-cost."
            )
        self._spent += cost or 0.0
