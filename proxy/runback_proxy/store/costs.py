"""Stored calls at the team's own prices. They apply as calls are read, so a new price writes nothing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, case, cast, func, literal_column, select

from runback_proxy.messages import Usage
from runback_proxy.pricing import Prices, call_cost, own_price
from runback_proxy.store import tables
from runback_proxy.store.database import AnyRow, Query
from runback_proxy.store.rows import StoredCall, usage_of

_call = tables.calls.c
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
_WRITTEN = func.coalesce(_call.cache_write_tokens, 0)
_PLAIN = _call.billing.is_(None) & (
    _call.input_tokens >= func.coalesce(_call.cache_read_tokens, 0) + _WRITTEN
)
# Plain calls of one kind cost together what their summed tokens cost, so the database adds those up.
# Any other call with a usage is a group of its own.
_KIND = (
    *(_call.model, _call.response_model, _call.upstream, _call.billing),
    _call.error.is_not(None).label("failed"),
    _call.output_tokens.is_(None).label("no_output"),
    (_WRITTEN > 0).label("wrote"),
    case((_PLAIN, 0), (_call.input_tokens.is_(None), -1), else_=_call.number).label("alone"),
)


@dataclass
class Total:
    """`cost` is None when no call has one. It leaves out the `unpriced` calls that succeeded."""

    cost: float | None = None
    unpriced: int = 0


def cost_at(prices: Prices, call: StoredCall | AnyRow, usage: Usage) -> tuple[bool, float | None]:
    """Whether `prices` covers this call, and if so what it cost."""
    models = (call.response_model, call.model)
    own = own_price(prices, models, usage.tier)
    if own is None or usage.input_tokens is None:
        return False, None
    return True, call_cost(models, usage, own, upstream=call.upstream, when=call.at)


def grouped_by(key: ColumnElement[Any]) -> Query:
    """The query whose rows `totals` takes."""
    groups = (key.label("owner"), *_KIND)
    return select(
        *groups,
        *(cast(func.sum(_call[name]), BigInteger).label(name) for name in _COUNTS),
        func.min(_call.at).label("at"),
        func.sum(_call.cost).label("cost"),
        func.count().label("calls"),
        func.count(_call.cost).label("priced"),
    ).group_by(*(literal_column(group.name) for group in groups))


def totals(rows: Iterable[AnyRow], prices: Prices) -> dict[int, Total]:
    found: dict[int, Total] = defaultdict(Total)
    for row in rows:
        covered, cost = cost_at(prices, row, usage_of(row))
        cost, priced = (cost, 0 if cost is None else row.calls) if covered else (row.cost, row.priced)
        total = found[row.owner]
        total.unpriced += 0 if row.failed else row.calls - priced
        if cost is not None:
            total.cost = (total.cost or 0) + cost
    return dict(found)
