"""What a call cost: at the team's own price, else as the provider reported, else at the list price.

The list is the one that ships with genai-prices, and nothing is fetched. A call that used something for which
there is no rate has no known cost, since the sum of the rest would be too low.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct

from runback_proxy import config
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# The upper bound keeps out TOML's `inf`.
_Dollars: TypeAlias = Annotated[float, Meta(ge=0, le=1e9)]
# The list's names for its fees, which are for a thousand uses.
_LISTED_FEES = {"web_search": "web_searches_kcount", "file_search": "storage_searches_kcount"}
# Anthropic bills tokens at 1.1 times the rate for inference kept in the US. The list does not have that.
_US_FACTOR = 1.1


class Price(Struct, frozen=True, omit_defaults=True):
    """US dollars per million tokens, and in `fees` for each one of `Usage.extras`.

    Without `cache_read`, cached tokens cost as much as fresh ones. Cache writes have no such default.
    """

    input: float
    output: float
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    fees: dict[str, _Dollars] = {}


class _PriceEntry(Price, frozen=True, forbid_unknown_fields=True):
    """As `runback.toml` has it, where a misspelt rate must not pass unseen."""

    input: _Dollars
    output: _Dollars


# By the model's name in lower case, with `@` and the tier after it for any tier but the standard one.
Prices: TypeAlias = dict[str, Price]


def read_prices(file: Path | None = None) -> Prices:
    """The `[prices]` table of `file`, or of `runback.toml` in this folder."""
    prices: Prices = {}
    for model, given in (config.read_table(file, "prices", dict[str, Any]) or {}).items():
        place = f'{file or config.DEFAULT_FILE}, table [prices], "{model}"'
        if isinstance(given, list) and len(given) == 2:
            given = {"input": given[0], "output": given[1]}
        try:
            entry = msgspec.convert(given, _PriceEntry)
        except msgspec.ValidationError as error:
            raise RunbackError(
                f"{place}: {error}. A price is dollars per million tokens, after the model's name in quotes: "
                '"gpt-4.1" = { input = 2, output = 8 }.'
            ) from None
        if model.lower() in prices:
            raise RunbackError(f"{place}: this model has two prices, since letter case does not count.")
        prices[model.lower()] = Price(*msgspec.structs.astuple(entry))
    return prices


def own_price(prices: Prices, models: Sequence[str | None], tier: str | None) -> Price | None:
    """The entry for the first of a call's names that has one."""
    for model in models:
        if model and (found := prices.get(f"{model.lower()}@{tier}" if tier else model.lower())):
            return found
    return None


def call_cost(
    models: Sequence[str | None],
    usage: Usage,
    own: Price | None = None,
    *,
    upstream: str | None = None,
    when: datetime | None = None,
) -> float | None:
    """US dollars, or None when unknown. `upstream` is a base URL.

    `models` are the call's names, the surest first: the model that answered, then the one asked for.
    """
    if own is not None:
        cost = _tokens_at(own, usage)
        if cost is not None and usage.extras:
            listed = _first_tariff(models, upstream, None, when)
            cost = _with_fees(cost, usage.extras, {**(listed.fees if listed else {}), **own.fees})
        return usage.reported_cost if cost is None else cost
    if usage.reported_cost is not None or usage.input_tokens is None:
        return usage.reported_cost
    tariff = _first_tariff(models, upstream, usage.tier, when)
    if tariff is None:
        return None
    for start, band in tariff.bands:
        if usage.input_tokens > start:
            cost = _tokens_at(band, usage)
            break
    else:
        cost = _calculate(tariff.prices, usage)
    if cost is None:
        return None
    cost *= tariff.factor
    return _with_fees(cost, usage.extras, tariff.fees) if usage.extras else cost


def _tokens_at(price: Price, usage: Usage) -> float | None:
    if usage.input_tokens is None or (usage.output_tokens is None and price.output):
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    fresh, for_an_hour = usage.input_tokens - read - written, usage.cache_write_1h_tokens or 0
    if fresh < 0 or for_an_hour > written:
        return None
    cost = fresh * price.input + (usage.output_tokens or 0) * price.output
    cost += read * (price.input if price.cache_read is None else price.cache_read)
    if written:
        for tokens, rate in ((written - for_an_hour, price.cache_write), (for_an_hour, price.cache_write_1h)):
            if tokens and rate is None:
                return None
            cost += tokens * (rate or 0)
    return cost / 1e6


def _with_fees(cost: float, extras: Mapping[str, int], fees: Mapping[str, float]) -> float | None:
    if extras.keys() - fees.keys():
        return None
    return cost + sum(number * fees[name] for name, number in extras.items())


class _Tariff(NamedTuple):
    """A listed price. `bands` has the rates above each length of input, the longest first.

    It is empty where the library's general calculation is needed, which is far slower.
    """

    prices: "ModelPrice"
    bands: tuple[tuple[int, Price], ...]
    fees: dict[str, float]
    factor: float


def _first_tariff(
    models: Sequence[str | None], upstream: str | None, tier: str | None, when: datetime | None
) -> _Tariff | None:
    minute = int((when or datetime.now(UTC)).timestamp() // 60)
    for model in models:
        if model and (tariff := _tariff(model, upstream, tier, minute)):
            return tariff
    return None


@lru_cache(maxsize=256)
def _tariff(model: str, upstream: str | None, tier: str | None, minute: int) -> _Tariff | None:
    """By the minute, since some prices depend on the time of day."""
    found = _find(model, upstream)
    if found is None:
        return None
    (provider, listed), when = found, datetime.fromtimestamp(minute * 60, UTC)
    prices, factor = listed.get_prices(when), 1.0
    if tier and tier.rpartition("+")[2] == "us":
        tier, factor = tier.rpartition("+")[0], _US_FACTOR
    if tier:
        standard = prices
        prices = listed.get_prices(when, dict.fromkeys(("service_tier", "speed", "processing"), tier))
        # The library gives the standard rates for a tier that it lacks. A reseller's tiers are its own.
        if prices == standard or not any(listed is each for each in provider.models):
            return None
    rates = {name: rate for name, rate in vars(prices).items() if rate is not None}
    if rates and not rates.keys() & {"input_mtok", "output_mtok"}:
        return None  # It is priced by something that we do not count, such as seconds of audio.
    plain = {name: float(rate) for name, rate in rates.items() if not hasattr(rate, "tiers")}
    fees = {name: plain[key] / 1000 for name, key in _LISTED_FEES.items() if key in plain}
    for side in ("input", "output"):
        # Audio tokens are among the others, so what is left to pay is the difference.
        if plain.keys() >= {f"{side}_audio_mtok", f"{side}_mtok"}:
            fees[f"{side}_audio_token"] = (plain[f"{side}_audio_mtok"] - plain[f"{side}_mtok"]) / 1e6
    if any(word in name for name in rates for word in ("reasoning", "text", "requests")):
        return _Tariff(prices, (), fees, factor)
    starts = {-1, *(step.start for rate in rates.values() for step in getattr(rate, "tiers", ()))}
    return _Tariff(prices, tuple((n, _band(rates, n)) for n in sorted(starts, reverse=True)), fees, factor)


def _band(rates: Mapping[str, Any], start: int) -> Price:
    """The rates for a call of more than `start` input tokens. A long call pays them on all its tokens."""
    at: dict[str, float] = {}
    for name, rate in rates.items():
        reached = [step.price for step in getattr(rate, "tiers", ()) if step.start <= start]
        at[name.removesuffix("_mtok")] = float(reached[-1] if reached else getattr(rate, "base", rate))
    fresh = at.get("input", 0)
    cached = (at.get("cache_read"), at.get("cache_write", fresh), at.get("cache_write_1h"))
    return Price(fresh, at.get("output", 0), *cached)


def _calculate(prices: "ModelPrice", usage: Usage) -> float | None:
    import genai_prices

    if usage.output_tokens is None and prices.output_mtok is not None:
        return None
    if usage.cache_write_1h_tokens and prices.cache_write_1h_mtok is None:
        return None
    if (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0) > (usage.input_tokens or 0):
        return None
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens or 0,
        cache_read_tokens=usage.cache_read_tokens or 0,
        cache_write_tokens=usage.cache_write_tokens or 0,
        cache_write_1h_tokens=usage.cache_write_1h_tokens or 0,
        output_reasoning_tokens=usage.reasoning_tokens or 0,
    )
    try:
        return float(prices.calc_price(counts)["total_price"])
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def _find(model: str, upstream: str | None) -> "tuple[Provider, ModelInfo] | None":
    """The upstream's own price where it has one. Behind an unknown host, that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    maker, _, name = model.partition("/")
    attempts: list[tuple[str, str | None, str | None]] = [(model, None, upstream)] if upstream else []
    attempts += [(name, maker, None)] if name else []
    for reference, provider, url in (*attempts, (model, None, None), (model, "openai", None)):
        try:
            return get_snapshot().find_provider_model(reference, None, provider, url)
        except LookupError:
            continue
    return None
