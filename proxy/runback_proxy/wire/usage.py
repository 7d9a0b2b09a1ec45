"""What a reply says that it used, in the many spellings of providers and gateways."""

from runback_proxy.messages import Usage, Verbatim
from runback_proxy.wire.fields import count

# `auto` is a request's setting, which some replies echo. `on_demand` is Groq's word.
_STANDARD_TIERS = frozenset({"default", "auto", "standard", "on_demand", ""})
_TICKS_A_DOLLAR = 1e10
_NOTHING: Verbatim = {}

# Each is looked for in the details of the input, and then beside the totals.
_READ = ("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
_WRITTEN = (
    "cache_write_tokens",
    "cached_write_tokens",
    "cache_creation_tokens",
    "cache_creation_input_tokens",
)
_BY_LIFETIME = ("cache_creation", "cache_creation_token_details")
_SEARCHES = {
    ("server_tool_use", "web_search_requests"): "web_search",
    ("server_tool_use_details", "web_search_requests"): "web_search",
    ("num_search_queries",): "web_search",
    ("num_sources_used",): "search_source",
}
_COSTS = ("cost", "cost_in_usd_ticks", "estimated_cost")
# Most replies have none of these, and one test of a set is far cheaper than looking for each.
_UNCOMMON = frozenset({*_READ[1:], *_WRITTEN[1:], *_BY_LIFETIME, *(path[0] for path in _SEARCHES), *_COSTS})
_UNCOMMON_BESIDE_TOTALS = _UNCOMMON | {_READ[0], _WRITTEN[0], "reasoning_tokens"}


def decode_openai(
    usage: object, names: tuple[str, str, str, str], tier: object, extras: dict[str, int]
) -> Usage:
    """The usage of Chat Completions or Responses. `extras` are those that the rest of the reply shows.

    `names` are the API's keys for the input and output counts, and for the details of each.
    """
    if not isinstance(usage, dict):
        return Usage()
    given, made = count(usage.get(names[0])), count(usage.get(names[1]))
    inputs, outputs = _object(usage.get(names[2])), _object(usage.get(names[3]))
    read, written = count(inputs.get(_READ[0])), count(inputs.get(_WRITTEN[0]))
    reasoning, for_an_hour, cost = count(outputs.get("reasoning_tokens")), None, None
    if not (_UNCOMMON_BESIDE_TOTALS.isdisjoint(usage) and _UNCOMMON.isdisjoint(inputs)):
        places = (inputs, usage)
        read, written = _largest(places, _READ), _largest(places, _WRITTEN)
        lifetimes = tuple(_object(place.get(key)) for place in places for key in _BY_LIFETIME)
        for_an_hour = _largest(lifetimes, ("ephemeral_1h_input_tokens",)) or None
        reasoning, cost = _largest((outputs, usage), ("reasoning_tokens",)), reported_cost(usage)
        extras = extras | {name: n for path, name in _SEARCHES.items() if (n := count(usage, *path))}
    if inputs.get("audio_tokens") or outputs.get("audio_tokens"):
        sides = {"input_audio_token": inputs, "output_audio_token": outputs}
        extras = extras | {name: n for name, side in sides.items() if (n := count(side, "audio_tokens"))}
    if given is not None:
        # Some servers count reasoning, or the cache, beside the count that should include it.
        surplus = (count(usage.get("total_tokens")) or 0) - given - (made or 0)
        if surplus > 0 and surplus != reasoning and surplus in (written, (read or 0) + (written or 0)):
            given = count(given + surplus)
        elif surplus > 0:
            made, reasoning = (made or 0) + surplus, reasoning or (None if made is None else surplus)
        elif reasoning and made is not None and reasoning > made and cost is None:
            made = count(made + reasoning)
    return Usage(given, made, read, written, reasoning, for_an_hour, tier_of(tier), extras or None, cost)


def tier_of(named: object) -> str | None:
    """None for the standard tier."""
    if not isinstance(named, str) or (tier := named.lower()) in _STANDARD_TIERS:
        return None
    return tier[:40]


def reported_cost(usage: object) -> float | None:
    """Dollars, in the spelling of OpenRouter and gateways like it, Perplexity, xAI or DeepInfra."""
    if not isinstance(usage, dict) or usage.keys().isdisjoint(_COSTS):
        return None
    cost = usage.get("cost")
    if isinstance(cost, dict):
        cost = cost.get("total_cost") if str(cost.get("currency", "USD")).upper() == "USD" else None
    cost = _amount(cost)
    if usage.get("is_byok"):
        # With the team's own key, `cost` is only the router's fee, and the provider bills the rest.
        rest = _amount(_object(usage.get("cost_details")).get("upstream_inference_cost"))
        return (cost or 0) + rest if rest else None
    # Gateways write 0 for a model whose price they lack. Only a router that did the billing means it.
    if cost or (cost == 0 and usage.get("is_byok") is False):
        return cost
    ticks = _amount(usage.get("cost_in_usd_ticks"))
    return ticks / _TICKS_A_DOLLAR if ticks else _amount(usage.get("estimated_cost")) or None


def _amount(value: object) -> float | None:
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 1e15:
        return float(value)
    return None


def _object(value: object) -> Verbatim:
    return value if isinstance(value, dict) else _NOTHING


def _largest(places: tuple[Verbatim, ...], keys: tuple[str, ...]) -> int | None:
    """Not the first, since a gateway may leave the usual field at 0 and fill in its own."""
    counts = [count(place[key]) for place in places for key in keys if key in place]
    return max((n for n in counts if n is not None), default=None)
