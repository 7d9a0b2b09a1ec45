from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from runback_proxy import pricing
from runback_proxy.messages import Usage
from runback_proxy.pricing import price

WHEN = datetime(2025, 6, 1, tzinfo=UTC)


@pytest.mark.parametrize("usage", [Usage(1000, 200, 300, 100, 50), Usage(400_000, 9, 0, 0, 0)])
def test_every_listed_model_costs_what_the_library_says(monkeypatch, usage):
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    priced, uncached = 0, pricing._tariff.__wrapped__
    for model in (model for provider in get_snapshot().providers for model in provider.models):
        monkeypatch.setattr(pricing, "_find", lambda *_, model=model: model)
        monkeypatch.setattr(pricing, "_tariff", uncached)
        if (cost := price(model.id, usage, when=WHEN)) is not None:
            assert cost == pytest.approx(float(model.get_prices(WHEN).calc_price(counts)["total_price"])), (
                model.id
            )
            priced += 1
    assert priced > 500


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
    ],
)
def test_an_unknown_price_is_not_zero(model, usage):
    assert price(model, usage) is None
