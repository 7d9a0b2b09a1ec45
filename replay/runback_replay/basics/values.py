"""What a JSON value looks like: an id, a time, a number, or the same as another."""

import math
import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import TypeAlias, TypeGuard

from runback_proxy import jsontext
from runback_proxy.jsontext import Json

Place: TypeAlias = tuple[str | int, ...]

DEEPEST = 40
# The characters of scripts that put no space between words, for a class in a pattern.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?|\d\d?:\d\d.*|\d\d?/\d\d?/\d{2,4}")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")
_ID = re.compile(r"(?=\S*[\d@])\S{2,80}|[A-Z]{5,12}")
_ID_IN_TEXT = re.compile(r"(?<![\w-])(?=[\w-]{0,80}\d)[\w-]{2,80}|\b[A-Z]{5,12}\b")
_TIME_OR_AMOUNT = re.compile(rf"{TIMESTAMP.pattern}|\d{{4}}-\d\d-\d\d|\b\d{{1,20}}\.\d+")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ID_WORDS = frozenset(
    ["id", "ids", "uuid", "key", "ref", "reference", "number", "no", "code", "token", "sku"]
)


def words(name: str) -> list[str]:
    """The words of a name, in snake, camel or any other case."""
    return [word.lower() for word in _WORD.findall(name)]


def is_number(value: object) -> TypeGuard[int | float]:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 1e300


def is_timestamp(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and TIMESTAMP.fullmatch(value) is not None


@lru_cache(maxsize=4096)
def names_an_id(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:])


def is_id(value: object, name: str = "") -> bool:
    """Whether the value picks out one thing. A number or a plain word needs a name that says so."""
    if isinstance(value, str):
        if _ID.fullmatch(value):
            return not _DATE_OR_TIME.fullmatch(value)
        return 0 < len(value) <= 80 and " " not in value and names_an_id(name)
    return isinstance(value, int) and not isinstance(value, bool) and names_an_id(name)


def is_shallow(value: object, levels: int = DEEPEST) -> bool:
    """Values are walked by recursion, which a model's arguments must not be able to exhaust."""
    if not isinstance(value, (dict, list)):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(is_shallow(item, levels - 1) for item in items)


def ids_in_text(text: str) -> list[str]:
    """The words of a text that could be ids, in order. Times and amounts are not."""
    return list(_ids_in_text(text))


# Every trial of a scenario meets much the same results.
@lru_cache(maxsize=256)
def _ids_in_text(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_ID_IN_TEXT.findall(_TIME_OR_AMOUNT.sub(" ", text))))


def leaves(value: Json, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    """Every value that is neither an object nor a list, with its place."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, (*place, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*place, index))
    else:
        yield place, value


def field_name(place: Place) -> str:
    """The name that a value stands under, list positions aside."""
    return next((part for part in reversed(place) if isinstance(part, str)), "")


def same(left: object, right: object) -> bool:
    """Equality as a backend means it: 25 is 25.0, rounding noise is nothing, and true is not 1."""
    if left is right or isinstance(left, str):
        return left is right or left == right
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, bool) or isinstance(right, bool):
        return left is right
    if is_number(left) and is_number(right) and (isinstance(left, float) or isinstance(right, float)):
        return math.isclose(left, right, rel_tol=1e-13, abs_tol=1e-9)
    return left == right or (left != left and right != right)


def rough_key(value: object) -> Hashable:
    """Equal for values that are the `same`, and for few others, so that they can be looked up.

    It misses only the rounding noise in a number of more than twelve digits.
    """
    if isinstance(value, dict):
        return frozenset((key, rough_key(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(rough_key, value))
    if isinstance(value, float | int):
        # The offset puts the steps of rounding where no amount lies.
        return round(value + 0.1234321, 4 if abs(value) < 1e7 else 0) if is_number(value) else None
    return value if isinstance(value, str) else None


def text_keys(value: object) -> object:
    """YAML reads `1001:` as a number, while the keys of JSON are always text."""
    if isinstance(value, dict):
        return {str(key): text_keys(item) for key, item in value.items()}
    if isinstance(value, list):
        return [text_keys(item) for item in value]
    if value is None or isinstance(value, (str, int, float)):
        return value
    raise ValueError(f"JSON has no {type(value).__name__}")


def show(value: Json, limit: int = 160) -> str:
    text = jsontext.dumps(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"
