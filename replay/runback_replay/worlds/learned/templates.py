"""The values in tools.yaml: JSON in which `${...}` is an expression and `$each` builds a list."""

import re
from collections.abc import Iterator
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.grading.diff import UNKNOWN
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.expressions import Guess, Scope, Unknown

HOLE = re.compile(r"""\$\{((?:"(?:[^"\\]|\\.)*"|'[^']*'|[^}"'])*)\}""")
NOT_KNOWN = "${unknown}"
LIST_KEYS = ("$each", "$if", "$make")


def hole(expression: str) -> str:
    return "${" + expression + "}"


def literal(value: Json) -> Any:
    """The template that gives exactly this value, whatever text the traffic put in it."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return value.replace("${", '${"$"}{') if isinstance(value, str) else value


def fill(template: Any, scope: Scope) -> Any:
    """The template's value, with a `Guess` in each place that is not certain."""
    if isinstance(template, str):
        return _fill_text(template, Scope(scope.names)) if "${" in template else template
    if isinstance(template, list):
        return [fill(item, scope) for item in template]
    if not isinstance(template, dict):
        return template
    if "$make" in template:
        return _fill_list(template, Scope(scope.names))
    return {key: fill(item, scope) for key, item in template.items()}


def _fill_list(template: dict[str, Any], scope: Scope) -> Any:
    try:
        items = scope.value(str(template["$each"])) if "$each" in template else [None]
    except Unknown:
        return Guess([])
    if not isinstance(items, list):
        return Guess([])
    made = []
    for index, item in enumerate(items):
        inner = scope.with_names(item=item, index=index) if "$each" in template else scope
        wanted = inner.holds(str(template.get("$if", "true")))
        if wanted is not False:
            value = fill(template["$make"], inner)
            made.append(value if wanted else Guess(value))
    return Guess(made) if scope.doubted else made


def _fill_text(template: str, scope: Scope) -> Any:
    def value(expression: str) -> Any:
        try:
            return scope.value(expression)
        except Unknown:
            scope.doubted = True
            return None

    def text(match: re.Match[str]) -> str:
        found = value(match[1])
        scope.doubted |= has_guess(found)
        return (
            "unknown" if found is None else found if isinstance(found, str) else jsontext.dumps(shown(found))
        )

    whole = HOLE.fullmatch(template)
    result = value(whole[1]) if whole else HOLE.sub(text, template)
    if scope.doubted or scope.order_doubted:
        return Guess(result, order_only=not scope.doubted)
    return result


def holes(template: Any) -> Iterator[str]:
    """Every expression in a template."""
    if isinstance(template, str):
        yield from HOLE.findall(template)
    elif isinstance(template, dict):
        for key, item in template.items():
            yield from [str(item)] if key in ("$each", "$if") else holes(item)
    elif isinstance(template, list):
        for item in template:
            yield from holes(item)


def arguments_in(template: Any) -> set[str]:
    """The names of the arguments that a template uses."""
    return {name for expression in holes(template) for name in expressions.arguments_in(expression)}


def check(template: Any) -> Any:
    if isinstance(template, dict) and not template.keys().isdisjoint(LIST_KEYS):
        if "$make" not in template or not template.keys() <= set(LIST_KEYS):
            raise ValueError("a list is built with `$make`, and at most `$each` and `$if` beside it")
        for key in template.keys() - {"$make"}:
            expressions.parse(str(template[key]))
    if isinstance(template, (dict, list)):
        for item in template.values() if isinstance(template, dict) else template:
            check(item)
    elif isinstance(template, str):
        for expression in HOLE.findall(template):
            expressions.parse(expression)
    return template


def has_guess(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_guess, value.values()))
    return any(map(has_guess, value)) if isinstance(value, list) else isinstance(value, Guess)


def shown(value: Any, *, graded: bool = False) -> Json:
    """A copy as plain JSON: with the guesses in it for an agent, and with them marked for grading."""
    if isinstance(value, dict):
        return {key: shown(item, graded=graded) for key, item in value.items()}
    if isinstance(value, list):
        return [shown(item, graded=graded) for item in value]
    if isinstance(value, Guess):
        return UNKNOWN if graded and not value.order_only else shown(value.value, graded=graded)
    plain: Json = value
    return plain
