"""The expressions in tools.yaml, such as `record.total - args.amount`.

They are spelled like Python, and `ast` parses them, but only what is listed here is ever carried out.
"""

import ast
import json
import keyword
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from runback_replay.basics.values import Place, is_number, same


class Unknown(Exception):
    """The expression needs something that the world does not have."""


@dataclass(frozen=True, slots=True)
class Guess:
    """A value in a record that the world is not sure of. It is shown to the agent, and never graded."""

    value: Any
    # A list whose items are certain, though their order is not, is graded all the same.
    order_only: bool = False


def _power(base: float, exponent: float) -> float:
    if abs(exponent) > 64:
        raise Unknown
    power: float = base**exponent
    return power


_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}


def _within(part: Any, whole: Any) -> bool:
    if isinstance(part, list):
        return all(_within(item, whole) for item in part)
    return str(part) in whole if isinstance(whole, (dict, str)) else any(same(part, item) for item in whole)


_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: same,
    ast.NotEq: lambda left, right: not same(left, right),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: _within,
    ast.NotIn: lambda part, whole: not _within(part, whole),
}
_CONSTANTS = {"null": None, "true": True, "false": False}
_SYNTAX = (
    *_ARITHMETIC,
    *_COMPARISONS,
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.List, ast.Call, ast.keyword, ast.Load),
    *(
        ast.BinOp,
        ast.UnaryOp,
        ast.USub,
        ast.UAdd,
        ast.Not,
        ast.BoolOp,
        ast.And,
        ast.Or,
        ast.Compare,
        ast.IfExp,
    ),
)
_SUMS = (*_ARITHMETIC, ast.Constant, ast.BinOp, ast.UnaryOp, ast.USub, ast.UAdd)
_LONGEST = 2000


@lru_cache(maxsize=8192)
def parse(text: str) -> ast.expr:
    try:
        if len(text) > _LONGEST:
            raise ValueError
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"cannot read the expression {text[:80]!r}") from None
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX):
            raise ValueError(f"the expression {text!r} has syntax that rules cannot use")
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _CALLABLE:
            raise ValueError(f"the expression {text!r} calls something other than {', '.join(_CALLABLE)}")
    return tree


@lru_cache(maxsize=8192)
def arguments_in(text: str) -> frozenset[str]:
    names = set()
    for node in ast.walk(parse(text)):
        match node:
            case ast.Attribute(ast.Name("args"), name) | ast.Subscript(ast.Name("args"), ast.Constant(name)):
                names.add(str(name))
    return frozenset(names)


def arithmetic(text: Any) -> int | float:
    """The value of a sum such as `(152 + 103) * 2`, which a model wrote."""
    if not isinstance(text, str) or not set(text) <= set("0123456789+-*/%(). \t"):
        raise Unknown
    try:
        plain = all(isinstance(node, _SUMS) for node in ast.walk(parse(text)))
    except ValueError:
        raise Unknown from None
    value = Scope({}).value(text) if plain else None
    if not is_number(value):
        raise Unknown
    return value


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "arithmetic": arithmetic,
    "counterpart": lambda value, olds, news: news[olds.index(value)],
    "float": float,
    "len": len,
    "lower": str.lower,
    "max": max,
    "min": min,
    "money": lambda number: f"{number:.2f}",
    "round": lambda number, digits=None: round(number, digits if digits is None else max(digits, -20)),
    "sorted": sorted,
    "str": str,
    "sum": sum,
    "upper": str.upper,
}
# `find`, `new_id` and `now` need a world, which puts them in the scope.
_CALLABLE = (*_FUNCTIONS, "either", "guess", "find", "new_id", "now")


def spell(root: str, place: Place) -> str:
    """The expression for a place within `root`."""
    for part in place:
        plain = (
            isinstance(part, str) and part.isascii() and part.isidentifier() and not keyword.iskeyword(part)
        )
        root += f".{part}" if plain else f"[{json.dumps(part)}]"
    return root


def constant(value: object) -> str:
    """The expression for a text, a number, a flag or null."""
    return json.dumps(value, ensure_ascii=False)


class Lookup:
    """Something that answers `[key]` by itself: a collection, or the rows that `find` matched."""

    def __init__(self, get: Callable[[Any], Any]) -> None:
        self.get = get


class Scope:
    """The names that an expression can use. `doubted` is set once a guess has gone into a value."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self.doubted = False
        self.order_doubted = False

    def with_names(self, **names: Any) -> "Scope":
        return Scope({**self.names, **names})

    def value(self, text: str) -> Any:
        try:
            found = self._whole(parse(text))
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise Unknown from None
        return found

    def holds(self, text: str) -> bool | None:
        """None when the world cannot tell."""
        scope = Scope(self.names)
        try:
            verdict = bool(scope.value(text))
        except Unknown:
            return None
        return None if scope.doubted else verdict

    def _whole(self, node: ast.expr) -> Any:
        value = self._sure(self._evaluate(node))
        if isinstance(value, Lookup) or callable(value) or isinstance(value, (bytes, complex, type(...))):
            raise Unknown
        return value

    def _sure(self, value: Any) -> Any:
        while isinstance(value, Guess):
            self.doubted, value = True, value.value
        return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return _CONSTANTS[name] if name in _CONSTANTS else self.names[name]
            case ast.Attribute(holder, name):
                return self._member(self._evaluate(holder), name)
            case ast.Subscript(holder, key):
                return self._member(self._evaluate(holder), self._whole(key))
            case ast.List(items):
                return [self._whole(item) for item in items]
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(name, arguments, keywords)
            case ast.IfExp(test, yes, no):
                return self._evaluate(yes if self._whole(test) else no)
        return self._operate(node)

    def _operate(self, node: ast.expr) -> Any:
        match node:
            case ast.BinOp(left, sign, right):
                return self._number(
                    _ARITHMETIC[type(sign)](*(self._number(self._whole(x)) for x in (left, right)))
                )
            case ast.UnaryOp(ast.Not(), operand):
                return not self._whole(operand)
            case ast.UnaryOp(sign, operand):
                return self._number(self._whole(operand)) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BoolOp(joint, parts):
                return (all if isinstance(joint, ast.And) else any)(self._whole(part) for part in parts)
            case ast.Compare(left, signs, others):
                values = [self._whole(part) for part in (left, *others)]
                return all(_COMPARISONS[type(sign)](*values[i : i + 2]) for i, sign in enumerate(signs))
        raise Unknown

    @staticmethod
    def _number(value: Any) -> int | float:
        if not is_number(value):
            raise Unknown
        return value

    def _member(self, holder: Any, key: Any) -> Any:
        holder = self._sure(holder)
        if isinstance(holder, Lookup):
            return holder.get(key)
        if isinstance(holder, dict):
            return holder[str(key)]
        if not isinstance(holder, list):
            raise Unknown
        # A field of a list is that field of each item.
        return (
            holder[key] if isinstance(key, int) else [self._sure(self._member(item, key)) for item in holder]
        )

    def _call(self, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
        if name == "either":
            return self._either(arguments)
        values = [self._whole(argument) for argument in arguments]
        if name == "guess":
            return Guess(values[0])
        function = _FUNCTIONS.get(name) or self.names[name]
        return function(*values, **{str(word.arg): self._whole(word.value) for word in keywords})

    def _either(self, rivals: list[ast.expr]) -> Any:
        """The traffic fits all of these, so the value is sure only where they agree."""
        values = []
        for rival in rivals:
            try:
                values.append(self._whole(rival))
            except (Unknown, LookupError, TypeError):
                self.doubted = True
        if all(same(values[0], other) for other in values):
            return values[0]
        if all(isinstance(other, list) and sorted(other) == sorted(values[0]) for other in values):
            self.order_doubted = True
            return values[0]
        return Guess(values[0])
