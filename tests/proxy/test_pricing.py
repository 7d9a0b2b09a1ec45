from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from runback_proxy import pricing
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Usage
from runback_proxy.pricing import Price, call_cost, own_price, read_prices

WHEN = datetime(2025, 6, 1, tzinfo=UTC)
# The list has the rates of tiers only from October 2026.
LATER = datetime(2026, 12, 1, tzinfo=UTC)
MILLION = 1_000_000


def price(model, usage, **where):
    return call_cost([model], usage, **where)


@pytest.mark.parametrize(
    "usage",
    [
        Usage(1000, 200, 300, 100, 50),
        Usage(400_000, 9, 0, 0, 0),
        Usage(200_000, 9, 0, 0, 0),
        Usage(400_000, 9, 10, 900, 0, 500),
    ],
)
def test_every_listed_model_costs_what_the_library_says(monkeypatch, usage):
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_1h_tokens or 0,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    priced, uncached = 0, pricing._tariff.__wrapped__
    for model in (model for provider in get_snapshot().providers for model in provider.models):
        monkeypatch.setattr(pricing, "_find", lambda *_, model=model: (None, model))
        monkeypatch.setattr(pricing, "_tariff", uncached)
        if (cost := price(model.id, usage, when=WHEN)) is not None:
            assert cost == pytest.approx(float(model.get_prices(WHEN).calc_price(counts)["total_price"])), (
                model.id
            )
            priced += 1
    assert priced > (20 if usage.cache_write_1h_tokens else 500)


def test_a_model_is_found_behind_an_unknown_host_or_a_routers_prefix():
    usage = Usage(1_000_000, 0)
    assert price("gpt-4o", usage, upstream="http://gateway.internal/v1", when=WHEN) == 2.5
    assert price("openai/gpt-4o-2024-08-06", usage, when=WHEN) == 2.5
    assert price("text-embedding-3-small", Usage(1_000_000), when=WHEN) == 0.02


@pytest.mark.parametrize(
    ("model", "usage"),
    [
        ("our-own-model", Usage(10, 10)),
        (None, Usage(10, 10)),
        ("gpt-4o", Usage()),
        ("gpt-4o", Usage(10)),
        ("gpt-4o", Usage(10, 10, cache_read_tokens=11)),
        ("gpt-4o", Usage(10, 10, cache_write_tokens=5, cache_write_1h_tokens=5)),
        ("gpt-4o", Usage(10, 10, tier="scale")),
        ("gpt-4o", Usage(10, 10, tier="flex")),
        ("gpt-4o", Usage(10, 10, extras={"code_interpreter": 1})),
        ("gpt-4o", Usage(10, 10, extras={"input_audio_token": 5})),
        ("gpt-4o-search-preview", Usage(10, 10, extras={"web_search": 1})),
        ("claude-haiku-4-5", Usage(10, 10, tier="priority")),
    ],
)
def test_an_unknown_price_is_not_zero(model, usage):
    assert price(model, usage) is None


@pytest.mark.parametrize(
    ("model", "usage", "dollars"),
    [
        ("gpt-5", Usage(MILLION, MILLION, tier="priority"), 22.5),
        ("gpt-5", Usage(MILLION, MILLION, tier="flex"), 5.625),
        ("claude-haiku-4-5", Usage(MILLION, 0, tier="batch"), 0.5),
        ("claude-haiku-4-5", Usage(MILLION, 0, 0, MILLION, None, MILLION // 2), 1.625),
        ("claude-sonnet-4-6", Usage(MILLION, 0, tier="us", extras={"web_search": 2}), 3.32),
        ("gpt-4o", Usage(0, 0, extras={"web_search": 1, "file_search": 2}), 0.015),
        ("gpt-4o", Usage(MILLION, 0, reported_cost=7), 7),
        ("our-own-model", Usage(extras={"code_interpreter": 1}, reported_cost=7), 7),
    ],
)
def test_tiers_fees_and_reported_costs_count(model, usage, dollars):
    assert price(model, usage, when=LATER) == pytest.approx(dollars)


def test_a_tier_is_not_priced_before_its_rates_are_listed_or_at_a_reseller():
    usage = Usage(10, 10, tier="priority")
    assert price("gpt-5", usage, when=WHEN) is None
    assert price("gpt-5.2", usage, when=LATER, upstream="https://shop.openai.azure.com/openai/v1") is None


def test_a_teams_own_price_wins_where_it_covers_the_call():
    own = Price(1, 2, fees={"code_interpreter": 0.5})
    used = {"code_interpreter": 2, "web_search": 1}
    assert call_cost(["gpt-4o"], Usage(MILLION, MILLION, 10, reported_cost=9), own) == 3
    assert call_cost(["gpt-4o"], Usage(0, 0, extras=used), own) == 1.01
    assert call_cost(["ours"], Usage(0, 0, extras=used), own) is None
    assert call_cost(["gpt-4o"], Usage(10, 0, 0, 10), own) is None
    assert call_cost(["gpt-4o"], Usage(10, 0, 0, 10, reported_cost=9), own) == 9


def test_prices_are_found_by_either_name_in_any_case_and_by_tier(tmp_path):
    file = tmp_path / "runback.toml"
    file.write_text('[prices]\nOurs = [1, 2]\n"ours@flex" = { input = 0.5, output = 1, cache_read = 0 }')
    prices = read_prices(file)
    assert own_price(prices, ["ours-2026", "OURS"], None) == Price(1, 2)
    assert own_price(prices, [None, "ours"], "flex") == Price(0.5, 1, 0)
    assert own_price(prices, ["ours"], "priority") is None


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("gpt-4.1 = [1, 2]", "name in quotes"),
        ("m = { input = 1, output = 2, cached = 1 }", "unknown field `cached`"),
        ("m = { input = 1 }", "missing required field `output`"),
        ("m = [-1, 2]", ">= 0"),
        ("m = [1, inf]", "output"),
        ("m = [nan, 1]", "input"),
        ('m = "1,2"', "got `str`"),
        ("m = [1, 2]\nM = [1, 2]", "two prices"),
    ],
)
def test_a_bad_price_is_refused_with_its_place(tmp_path, entry, said):
    (tmp_path / "runback.toml").write_text(f"[prices]\n{entry}")
    with pytest.raises(RunbackError, match=rf"runback.toml, table \[prices\].*{said}"):
        read_prices(tmp_path / "runback.toml")
