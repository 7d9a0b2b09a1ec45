"""A tool's `result` in tools.yaml: how it spells its results, where that is not plain JSON."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics.values import is_shallow
from runback_replay.basics.yamlfile import Section
from runback_replay.worlds.learned.texts import python_text, template, yaml_text
from runback_replay.worlds.learned.texts.template import Reader, Text
from runback_replay.worlds.learned.texts.yaml_text import Spelling

LONGEST = 200_000
_ONLY_FOR = {"text": ["text"], "indent": ["json", "yaml"], "width": ["yaml"], "spelled": ["yaml", "python"]}


class ResultFormat(Section):
    """`before` and `after` are the text around the value. With `quoted`, it is a JSON string between them.

    `none` is what the tool says in place of an empty list. `spelled` has the quotes or the class of a field.
    """

    syntax: Literal["json", "yaml", "python", "text"] = "text"
    text: Text = "{.:lines}"
    none: str | None = None
    before: str = ""
    after: str = ""
    quoted: bool = False
    indent: Annotated[int, Field(ge=0, le=8)] = 0
    width: Annotated[int, Field(ge=0)] = 80
    escaped: bool = False
    crlf: bool = False
    spelled: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _syntax_alone(cls, given: Any) -> Any:
        given = {"syntax": given} if isinstance(given, str) else given
        has_syntax = isinstance(given, dict) and "syntax" in given
        return given | {"syntax": str(given["syntax"]).lower()} if has_syntax else given

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        template.check(self.text)
        if template.fields([self.none or "", self.before, self.after]):
            raise ValueError("`none`, `before` and `after` can hold only {#count} and {args.NAME}")
        for key, syntaxes in _ONLY_FOR.items():
            if self.syntax not in syntaxes and getattr(self, key) != ResultFormat.model_fields[key].default:
                raise ValueError(f"`{key}` needs `syntax: {'` or `'.join(syntaxes)}`")
        for name, how in self.spelled.items():
            if self.syntax == "yaml" and not yaml_text.is_spelling(how):
                known = "plain, single, double, block, folded, flow, or decimals such as .2f"
                raise ValueError(f"`spelled` has {how!r} for {name}, and YAML has {known}")
        return self

    @property
    def arguments(self) -> set[str]:
        """Those that its templates repeat."""
        texts: list[Text] = [self.text, self.none or "", self.before, self.after]
        return {name for text in texts for name in template.arguments_in(text)}

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def _key(self) -> str:
        return repr(self)

    @cached_property
    def _readers(self) -> tuple[Reader, Reader | None]:
        return Reader(self.text), None if self.none is None else Reader(self.none)

    @cached_property
    def _frame(self) -> Reader:
        return Reader(self.before + "{.:lines}" + self.after.rstrip())

    def read(self, content: str) -> Json:
        """The value in a result, or None where the result is not in this format."""
        return _cached(self, content) if len(content) <= LONGEST else None

    def body(self, content: str) -> str | None:
        """What is between `before` and `after`."""
        if self.before or self.after.strip():
            try:
                inner = str(self._frame.read(content.rstrip() if self.after.strip() else content))
            except ValueError:
                return None
        else:
            inner = content
        inner = inner.removesuffix(self.after) if self.after.isspace() else inner
        text = jsontext.parse_or_text(inner) if self.quoted else inner
        if not isinstance(text, str) or (self.quoted and not inner.startswith('"')):
            return None
        return text.replace("\r\n", "\n") if self.crlf else text

    def parse(self, content: str, spellings: list[Spelling]) -> Json:
        """`read`, which also notes how the fields were spelled."""
        body = self.body(content)
        reader, none = self._readers
        with suppress(ValueError):
            if none and none.read(body if self.quoted and body else content) == {}:
                return []
        if body is None:
            return None
        with suppress(ValueError):
            if self.syntax == "text":
                return reader.read(body)
            if self.syntax == "yaml":
                value = yaml_text.read(body + "\n" * self.after.startswith("\n"), spellings)
            else:
                value = python_text.read(body, spellings) if self.syntax == "python" else jsontext.loads(body)
            if isinstance(value, (dict, list)) and is_shallow(value) and not self._is_remark(value):
                return value
        return body if self.quoted else None

    def _is_remark(self, value: Json) -> bool:
        """`Sorry: we are closed` is YAML only by chance."""
        if self.syntax != "yaml" or not isinstance(value, dict) or len(value) != 1:
            return False
        return not isinstance(next(iter(value.values())), (dict, list))

    def write(self, value: Json, arguments: Mapping[str, Json]) -> str | None:
        """The result that has this value, or None where the format cannot spell it."""
        if value == [] and self.none is not None and not self.quoted:
            return template.write(self.none, {}, arguments)
        try:
            body = self._body_of(value, arguments)
        except ValueError:
            return None
        body = body.replace("\n", "\r\n") if self.crlf else body
        count = len(value) if isinstance(value, list) else 0
        before, after = (template.around(text, count, arguments) for text in (self.before, self.after))
        return before + (json.dumps(body, ensure_ascii=self.escaped) if self.quoted else body) + after

    def _body_of(self, value: Json, arguments: Mapping[str, Json]) -> str:
        if value == [] and self.none is not None:
            return template.write(self.none, {}, arguments)
        if not isinstance(value, (dict, list)):
            if self.quoted and isinstance(value, str):
                return value
            raise ValueError("text is its own spelling")
        if self.syntax == "text":
            return template.write(self.text, value, arguments)
        if self.syntax == "python":
            return python_text.write(value, self.spelled)
        if self.syntax == "json":
            return json.dumps(value, indent=self.indent or None, ensure_ascii=self.escaped)
        text = yaml_text.write(
            value, self.spelled, indent=self.indent, width=self.width, escaped=self.escaped
        )
        return text if self.quoted else text.removesuffix("\n")


@lru_cache(maxsize=4096)
def _cached(result: ResultFormat, content: str) -> Json:
    """Mining asks for each value many times. Nothing changes a value in place, so they can share one."""
    if any(key in content for key in ("$each", "$if", "$make")):
        # No rule could spell an object with such a key.
        return None
    return result.parse(content, [])
