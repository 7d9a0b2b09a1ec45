"""Results that are Python's `repr` of objects, such as `Order(id='A1', placed=datetime.date(2026, 3, 1))`."""

import ast
import datetime
import re
from collections.abc import Mapping
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics.values import DEEPEST, is_number
from runback_replay.worlds.learned.texts.yaml_text import Spelling

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
# What is not Python's syntax in a repr: an enum's member, and the bare fields that pydantic's `str` gives.
_NOT_SYNTAX = re.compile(
    rf"{_STRING}|['\"].*|<(?P<enum>\w+)\.(?P<member>\w+): (?P<value>{_STRING}|\d+)>|(?<!,) (?=\w+=)"
)
_BARE = re.compile(r"[A-Za-z_]\w*=")
_TIMES: dict[str, Any] = {
    f"datetime.{name}": getattr(datetime, name) for name in ("date", "datetime", "time")
}


def read(text: str, spellings: list[Spelling]) -> Json:
    """The value, with objects as their fields. Each field's class is added to `spellings`. Nothing is run."""
    source = _NOT_SYNTAX.sub(_as_syntax, text.strip())
    try:
        tree = ast.parse(f"fields({source})" if _BARE.match(source) else source, mode="eval")
        return _value(tree.body, ".", DEEPEST, spellings)
    except (SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        raise ValueError("not a repr") from None


def _as_syntax(match: re.Match[str]) -> str:
    if match["enum"]:
        case = "NAME" if match["member"].isupper() else "name"
        return f"enum('<{match['enum']}.{case}>', {match['value']})"
    return ", " if match[0] == " " else match[0]


def _value(node: ast.expr | None, name: str, levels: int, spellings: list[Spelling]) -> Json:
    def inner(child: ast.expr | None, field: str = name) -> Any:
        return _value(child, field, levels - 1, spellings)

    match node if levels else None:
        case ast.Constant(value) if value is None or isinstance(value, (str, bool)) or is_number(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(number)) if is_number(number):
            return -number
        case ast.List(items):
            return [inner(item) for item in items]
        case ast.Tuple(items):
            spellings.append((name, "tuple"))
            return [inner(item) for item in items]
        case ast.Dict(keys, values):
            return {(k := str(inner(key))): inner(item, k) for key, item in zip(keys, values, strict=True)}
        case ast.Call(ast.Name("enum"), [ast.Constant(str(kind)), member]):
            spellings.append((name, kind))
            return _value(member, name, levels - 1, spellings)
        case ast.Call(ast.Name(kind) | ast.Attribute(ast.Name("datetime"), kind) as called, given, named):
            kind = kind if isinstance(called, ast.Name) else f"datetime.{kind}"
            spellings.append((name, kind))
            if kind in _TIMES and all(word.arg == "tzinfo" and _is_utc(word.value) for word in named):
                zone = {"tzinfo": datetime.UTC} if named else {}
                return str(_TIMES[kind](*map(inner, given), **zone))
            if kind == "Decimal" and len(given) == 1:
                digits = str(inner(given[0]))
                spellings[-1] = name, f"Decimal.{len(digits.partition('.')[2])}f"
                amount: Json = inner(ast.Constant(float(digits)))
                return amount
            if len(given) == 1 and not named:
                return _value(given[0], name, levels - 1, spellings)
            if named and not given:
                return {str(word.arg): inner(word.value, str(word.arg)) for word in named}
    raise ValueError("not a repr")


def _is_utc(node: ast.expr) -> bool:
    return isinstance(node, ast.Attribute) and node.attr.lower() == "utc"


def write(value: Json, spelled: Mapping[str, str], name: str = ".") -> str:
    kind = spelled.get(name, "")
    if isinstance(value, dict):
        fields = {key: write(item, spelled, key) for key, item in value.items()}
        if not kind.isidentifier() or kind == "tuple":
            return "{" + ", ".join(f"{key!r}: {item}" for key, item in fields.items()) + "}"
        pairs = [f"{key}={item}" for key, item in fields.items()]
        return " ".join(pairs) if kind == "fields" else f"{kind}({', '.join(pairs)})"
    if isinstance(value, list):
        items = ", ".join(write(item, spelled, name) for item in value)
        is_tuple = kind == "tuple" and not any(isinstance(item, list) for item in value)
        return f"({items}{',' * (len(value) == 1)})" if is_tuple and (value or name != ".") else f"[{items}]"
    return repr(value) if value is None or kind in ("", "tuple") else _scalar(value, kind)


def _scalar(value: Any, kind: str) -> str:
    if enum := re.fullmatch(r"<(\w+)\.(name|NAME)>", kind):
        member = re.sub(r"\W", "_", str(value))
        return f"<{enum[1]}.{member.upper() if enum[2] == 'NAME' else member}: {value!r}>"
    if decimal := re.fullmatch(r"Decimal(\.\d\d?f)", kind):
        return f"Decimal('{format(value, decimal[1]) if is_number(value) else value}')"
    if kind not in _TIMES:
        return f"{kind}({value!r})"
    try:
        return repr(_TIMES[kind].fromisoformat(value))
    except (TypeError, ValueError):
        return repr(value)
