"""What a call cost, from the price list that ships with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache
from operator import mul
from typing import TYPE_CHECKING, NamedTuple

from runback_proxy.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


def price(
    model: str | None, usage: Usage, *, upstream: str | None = None, when: datetime | None = None
) -> float | None:
    """US dollars at list price, or None when the model or the usage is unknown. `upstream` is a base URL."""
    if not model or usage.input_tokens is None:
        return None
    tariff = _tariff(model, upstream, int((when or datetime.now(UTC)).timestamp() // 60))
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    if tariff is None or read + written > usage.input_tokens:
        return None
    if usage.output_tokens is None and tariff.prices.output_mtok is not None:
        return None
    if tariff.flat is None:
        return _calculate(tariff.prices, usage)
    counts = (usage.input_tokens - read - written, read, written, usage.output_tokens or 0)
    return float(sum(map(mul, counts, tariff.flat))) / 1e6


class _Tariff(NamedTuple):
    """`flat` has the dollars for a million fresh, read, written and output tokens, if that is all.

    The library's general calculation would take a third of the time that recording a call may.
    """

    prices: "ModelPrice"
    flat: tuple[float, ...] | None


@lru_cache(maxsize=256)
def _tariff(model: str, upstream: str | None, minute: int) -> _Tariff | None:
    """By the minute, since some prices depend on the time of day."""
    listed = _find(model, upstream)
    if listed is None:
        return None
    prices = listed.get_prices(datetime.fromtimestamp(minute * 60, UTC))
    rates = {name: rate for name, rate in vars(prices).items() if rate is not None}
    if rates and not rates.keys() & {"input_mtok", "output_mtok"}:
        return None  # It is priced by something that we do not count, such as seconds of audio.
    for name, rate in rates.items():
        if hasattr(rate, "tiers") or any(word in name for word in ("reasoning", "text", "requests")):
            return _Tariff(prices, None)
    fresh = rates.get("input_mtok", 0)
    cached = (rates.get(name, fresh) for name in ("cache_read_mtok", "cache_write_mtok"))
    return _Tariff(prices, tuple(map(float, (fresh, *cached, rates.get("output_mtok", 0)))))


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
    attempts: list[tuple[str, str | None, str | None]] = [(model, None, upstream)] if upstream else []
    attempts += [(name, maker, None)] if name else []
    for reference, provider, url in (*attempts, (model, None, None), (model, "openai", None)):
        try:
            return get_snapshot().find_provider_model(reference, None, provider, url)[1]
        except LookupError:
            continue
    return None
