"""What a call cost, from the price list that ships with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from runback_proxy.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def price(
    model: str | None, usage: Usage, *, upstream: str | None = None, when: datetime | None = None
) -> float | None:
    """US dollars at list price, or None when the model or the usage is unknown. `upstream` is a base URL."""
    if not model or usage.input_tokens is None:
        return None
    listed = _find(model, upstream)
    if listed is None:
        return None
    prices = listed.get_prices(when or datetime.now(UTC))
    rates = {name: rate for name, rate in vars(prices).items() if rate is not None}
    if not rates.keys() & _RATES and rates:
        return None  # It is priced by something that we do not count, such as seconds of audio.
    if usage.output_tokens is None and "output_mtok" in rates:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    if read + written > usage.input_tokens:
        return None
    if not _is_flat(rates):
        return _calculate(prices, usage)
    # The library's general calculation takes a third of the time that recording a call may.
    fresh = float(rates.get("input_mtok", 0))
    return (
        (usage.input_tokens - read - written) * fresh
        + read * float(rates.get("cache_read_mtok", fresh))
        + written * float(rates.get("cache_write_mtok", fresh))
        + (usage.output_tokens or 0) * float(rates.get("output_mtok", 0))
    ) / 1e6


def _is_flat(rates: dict[str, object]) -> bool:
    return not any(
        hasattr(rate, "tiers") or "reasoning" in name or "text" in name or name.startswith("requests")
        for name, rate in rates.items()
    )


def _calculate(prices: "ModelPrice", usage: Usage) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=usage.cache_read_tokens or 0,
        cache_write_tokens=usage.cache_write_tokens or 0,
        output_reasoning_tokens=usage.reasoning_tokens or 0,
    )
    try:
        return float(prices.calc_price(counts)["total_price"])
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def _find(model: str, upstream: str | None) -> "ModelInfo | None":
    """The upstream's own price where it has one. Behind an unknown host, that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    maker, _, name = model.partition("/")
    attempts = [(model, None, upstream)] if upstream else []
    attempts += [(name, maker, None)] if name else []
    for reference, provider, url in (*attempts, (model, None, None), (model, "openai", None)):
        try:
            return get_snapshot().find_provider_model(reference, None, provider, url)[1]
        except LookupError:
            continue
    return None
