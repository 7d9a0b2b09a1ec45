"""A leaderboard file: one object whose `entries` are models with their scores and prices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json
from runback_proxy.messages import Verbatim
from runback_replay.formats.records import read_documents, reading

_Amount = Annotated[float, Meta(ge=0, le=1e12)]


class PublishedScore(Struct, kw_only=True):
    """Null is unknown. In an entry that we measured, `runback` holds what the shape has no field for."""

    rank: int | None = None
    model_id: str
    model_name: str | None = None
    organization_name: str | None = None
    organization_id: str | None = None
    benchmark_score: _Amount | None = None
    normalized_score: _Amount | None = None
    verified: bool | None = None
    self_reported: bool | None = None
    provider_id: str | None = None
    input_cost_per_million: _Amount | None = None
    output_cost_per_million: _Amount | None = None
    speed_rps: _Amount | None = None
    context_window: int | None = None
    release_date: str | None = None
    announcement_date: str | None = None
    multimodal: bool | None = None
    param_count: int | None = None
    is_new: bool | None = None
    runback: Verbatim | msgspec.UnsetType = msgspec.UNSET


class Leaderboard(Struct, kw_only=True):
    """A file of published scores."""

    benchmark_id: str | None = None
    benchmark_name: str | None = None
    benchmark_description: str | None = None
    max_score: _Amount | None = None
    categories: list[str] | None = None
    modality: str | None = None
    total_models: int | None = None
    entries: Sequence[PublishedScore]


def read_leaderboard(path: Path) -> Leaderboard:
    documents = list(read_documents(path))
    document = documents[0][1] if len(documents) == 1 else None
    if not isinstance(document, dict) or not isinstance(document.get("entries"), list):
        raise RunbackError(f"{path}: not a leaderboard: expected one object with a list of `entries`")
    entries = []
    for number, entry in enumerate(document["entries"], 1):
        with reading(f"{path}, entry {number}"):
            entries.append(msgspec.convert(_tidy(entry), PublishedScore, strict=False))
    with reading(str(path)):
        board = msgspec.convert(_tidy(document | {"entries": []}), Leaderboard, strict=False)
    return msgspec.structs.replace(board, entries=entries)


def _tidy(fields: Json) -> Json:
    """A sheet or a data frame that became JSON has padded cells, and its own ways of saying unknown."""
    if not isinstance(fields, dict):
        return fields
    values = {name: value.strip() if isinstance(value, str) else value for name, value in fields.items()}
    return {name: None if _is_unknown(value) else value for name, value in values.items()}


def _is_unknown(value: Json) -> bool:
    return isinstance(value, (str, float)) and str(value).lower() in ("", "-", "nan", "n/a", "na")
