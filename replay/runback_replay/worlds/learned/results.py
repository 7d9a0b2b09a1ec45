"""Tool results as backends spell them: JSON, Python's repr or plain text, and accepted or refused."""

import ast
import json
import re
from functools import lru_cache
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.traffic import is_error_object, status_in
from runback_replay.basics.values import DEEPEST, is_shallow, leaves, text_keys
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.rules import Style
from runback_replay.worlds.learned.texts.result_format import ResultFormat

_ERROR_WORD = re.compile(
    r"\W*(\w*(error|exception)\b|err\b|fail(ed|ure)\b|sorry\b|oops\b|traceback\b|an error\b|[45]\d\d [A-Z])",
    re.I,
)
_SAYS_NO = re.compile(
    r"^\W*no\b|\b(not|cannot|unable|invalid|unknown|denied|refused|insufficient|already|exceeds?|must|failed"
    r"|ineligible|unavailable|unauthori[sz]ed|forbidden|no such|no longer|too (late|many|early))\b"
    r"|n['’]t\b|\bonly\b.*\b(can|may)\b|\bcan only\b"
    r"|\b(limit|maximum)\b.*\breached|\breached\b.*\b(limit|maximum)",
    re.I,
)
ABSENCE = re.compile(r"not found|(not|n't) exist|unknown|invalid|404|\bno \w|\bfind\b")
_FIRST_CLAUSE = re.compile(r"[.!;](?:\s|$)|\n")


def read(content: str, result: ResultFormat | None = None) -> Json:
    """The value in a result, given its tool's format if it has one. Other text stays as it was."""
    if result and (found := result.read(content)) is not None:
        return found
    if "$" in content and any(f"{key}{quote}" in content for key in templates.LIST_KEYS for quote in "\"'"):
        # No rule could spell such an object.
        return content
    value = jsontext.parse_or_text(content)
    if isinstance(value, str) and content.startswith(("{'", "['", "[{'", "[[{'")):
        try:
            plain: Any = text_keys(ast.literal_eval(content))
            value = plain
        except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
            return content
    brackets = content.count("[") + content.count("{")
    return content if isinstance(value, str) or (brackets > DEEPEST and not is_shallow(value)) else value


def write(value: Json, style: Style) -> str:
    if isinstance(value, str):
        return value
    if style == "python" and isinstance(value, (dict, list)):
        return repr(value)
    return jsontext.dumps(value) if style == "compact" else json.dumps(value, ensure_ascii=False)


def style_of(content: str) -> Style | None:
    if not content.startswith(("{", "[{")):
        return None
    return "python" if "{'" in content[:3] else "json" if '": ' in content[:80] else "compact"


def sounds_refused(content: str, arguments: JsonObject) -> bool:
    """Whether a result is worded as an error, in any of the ways that backends have."""
    if content.lstrip().startswith(("{", "[")):
        value = read(content) if len(content) < 2000 else None
        if not isinstance(value, str):
            return isinstance(value, dict) and _object_sounds_refused(value)
    if names_an_error(content):
        return True
    # The agent's own words may come back in an acknowledgement: "Noted: cannot log in".
    for _, leaf in leaves(arguments):
        if isinstance(leaf, str) and " " in leaf:
            content = content.replace(leaf, "")
    clause = _FIRST_CLAUSE.split(content, 1)[0]
    return len(content) < 400 and "success" not in clause.lower() and _SAYS_NO.search(clause) is not None


def names_an_error(content: str) -> bool:
    return _ERROR_WORD.match(content) is not None


def refuses_in_format(content: str, arguments: JsonObject, result: ResultFormat) -> bool:
    """`sounds_refused`, knowing the format: `Status: not shipped` and `No orders.` are no refusals."""
    value = result.read(content)
    if value is None or isinstance(value, str):
        return sounds_refused(content if value is None else value, arguments)
    if result.syntax != "text" or value == []:
        return isinstance(value, dict) and _object_sounds_refused(value)
    body = result.body(content) or ""
    # A template with few fields may fit a refusal by chance.
    is_telling = sum(leaf is not None for _, leaf in leaves(value)) >= 3
    return names_an_error(body) if is_telling else sounds_refused(body, arguments)


def _object_sounds_refused(value: dict[str, Json]) -> bool:
    if len(value) > 6:
        return False
    status = status_in(value, value.get("result"))
    return (
        is_error_object(value)
        or bool(value.get("errorCode") or value.get("error_code"))
        or value.get("isError") is True
        or (isinstance(status, int) and 400 <= status < 600)
        or (isinstance(status, str) and status.lower() in ("error", "fail", "failure"))
        or (value.keys() <= {"detail", "code", "message"} and any(_says_no(item) for item in value.values()))
    )


def _says_no(value: Json) -> bool:
    return isinstance(value, str) and sounds_refused(value.replace("_", " "), {})


def fits(template: Any, value: Json) -> bool:
    """Whether some filling of the template's holes gives the value."""
    if isinstance(template, dict):
        return isinstance(value, dict) and all(fits(item, value.get(key)) for key, item in template.items())
    if isinstance(template, str) and "${" in template:
        if not isinstance(value, str):
            return templates.HOLE.fullmatch(template) is not None
        return _has_pieces(value, _pieces(template))
    return bool(template == value)


@lru_cache(maxsize=1024)
def _pieces(template: str) -> list[str]:
    return templates.HOLE.split(template)[::2]


def _has_pieces(text: str, pieces: list[str]) -> bool:
    if len(pieces) == 1 or not text.startswith(pieces[0]):
        return pieces == [text]
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(pieces[-1])
