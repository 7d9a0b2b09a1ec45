"""Each tool's format, chosen by how many of its results it gives back byte for byte."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_replay.basics.values import leaves, show
from runback_replay.mining.tools.examples import MOST_EXAMPLES
from runback_replay.mining.tools.texts import sentences
from runback_replay.mining.tools.texts.alignment import Sample
from runback_replay.mining.tools.texts.naming import Names
from runback_replay.mining.tools.texts.sentences import MOST
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import FILE
from runback_replay.worlds.learned.texts.result_format import LONGEST, ResultFormat
from runback_replay.worlds.learned.texts.template import Text, fixed
from runback_replay.worlds.learned.texts.yaml_text import Spelling

_TRIED = 12
# Where the results cannot tell, the first holds: it is the default of the commonest library.
_OPTIONS: dict[str, dict[str, tuple[Any, ...]]] = {
    "yaml": {"width": (80, 0, 120), "indent": (0, 2, 4), "escaped": (True, False)},
    "json": {"indent": (0, 2, 4, 1), "escaped": (False, True)},
    "python": {},
}
# The keys under which MCP and agent frameworks pass on a tool's text.
_TEXT_KEYS = ("text", "result", "content", "output")


def put_in_formats(
    conversations: Sequence[list[Recorded]], reads: Collection[str], given: Mapping[str, ResultFormat]
) -> dict[str, ResultFormat]:
    """Learn the formats that are not `given`, and give each action its tool's."""
    calls = distinct_calls(conversations)
    formats = _learned(calls, reads, given)
    strict = {tool for tool, result in formats.items() if _gives_objects(result, calls.get(tool, ()))}
    for actions in conversations:
        for index, action in enumerate(actions):
            if action.tool in formats:
                action = actions[index] = action.in_format(formats[action.tool])
            # A tool that answers with records refuses with a sentence, in whatever language.
            is_stray = action.tool in strict and isinstance(text := action.value, str)
            if is_stray and text and sentences.is_remark(Sample(str(text), action.arguments)):
                actions[index] = replace(action, refused=True)
    return formats


def distinct_calls(conversations: Sequence[Sequence[Recorded]]) -> dict[str, list[Recorded]]:
    """Each tool's newest distinct calls, refused or not, the oldest first."""
    found: dict[str, dict[tuple[str, str], Recorded]] = defaultdict(dict)
    for action in (action for actions in reversed(conversations) for action in reversed(actions)):
        if len(found[action.tool]) < MOST_EXAMPLES:
            found[action.tool].setdefault((action.call, action.content), action)
    return {tool: list(calls.values())[::-1] for tool, calls in found.items()}


def _gives_objects(result: ResultFormat, calls: Sequence[Recorded]) -> bool:
    values = [call.in_format(result).value for call in calls if not call.refused]
    return 3 * sum(isinstance(value, dict) for value in values) >= 2 * len(values) > 0


def _learned(
    calls: Mapping[str, Sequence[Recorded]], reads: Collection[str], given: Mapping[str, ResultFormat]
) -> dict[str, ResultFormat]:
    """`calls` are distinct, and include refusals. Only `reads` get a template of their own: what a write says
    is already explained by its `answer`. It may still answer in the format of a read.
    """
    names = Names(call for found in calls.values() for call in found)
    formats = dict(given)
    texts: dict[str, tuple[ResultFormat, list[Recorded]]] = {}
    for tool, found in calls.items():
        accepted = [call for call in found if not call.refused and 0 < len(call.content) <= LONGEST]
        frame = _envelope(accepted) or ResultFormat(after=_ending(accepted))
        bodies = "".join(frame.body(call.content) or "" for call in accepted)
        frame = _with(frame, crlf=0 < bodies.count("\r\n") == bodies.count("\n"))
        accepted = [call for call in accepted if not frame.quoted or not call.in_format(frame).refused]
        if tool in given:
            _check(tool, given[tool], accepted)
        structured = given.get(tool) or (_structured(frame, accepted) if accepted else None)
        if structured:
            formats[tool] = structured
        elif accepted and (
            frame.quoted or 2 * sum(isinstance(c.value, str) for c in accepted) > len(accepted)
        ):
            texts[tool] = frame, accepted
        for call in accepted[:50]:
            names.add(call.in_format(structured).value)
    # Labels name values best, so the tools that have most of them go first.
    for tool in sorted(texts.keys() & reads, key=lambda tool: (-_labels(texts[tool][1]), tool)):
        if made := _templated(texts[tool][0], calls[tool], names):
            formats[tool] = made
            for call in texts[tool][1]:
                names.add(made.read(call.content))
    for tool in sorted(texts.keys() - formats.keys()):
        records = (f for f in formats.values() if f.syntax == "text" and _gives_records(f, texts[tool][1]))
        frame = texts[tool][0]
        # An envelope is known to be one, and not a record with one field, from the tools that share it.
        is_wrapped = frame.quoted and any(f.quoted and f.before == frame.before for f in formats.values())
        if borrowed := next(records, frame if is_wrapped else None):
            formats[tool] = borrowed
    return {tool: given.get(tool) or _with_none(made, calls[tool]) for tool, made in formats.items()}


def _check(tool: str, result: ResultFormat, accepted: Sequence[Recorded]) -> None:
    """A slip in a template would otherwise leave the tool with no records, and nothing would say so."""
    if accepted and all(result.read(call.content) is None for call in accepted):
        raise RunbackError(
            f"{FILE}: tools.{tool}.result fits none of the tool's recorded results, such as "
            f"{show(accepted[-1].content)}. Correct it, or remove it and it will be learned again."
        )


def _labels(calls: Sequence[Recorded]) -> int:
    return len(set(re.findall(r"[^\W\d]+\**[:：]", calls[0].content[:2000])))


def _gives_records(result: ResultFormat, calls: Sequence[Recorded]) -> bool:
    return _exact(result, calls) == len(calls) and isinstance(result.read(calls[0].content), dict)


def _with(result: ResultFormat, **keys: Any) -> ResultFormat:
    return ResultFormat(**{name: getattr(result, name) for name in ResultFormat.model_fields} | keys)


def _ending(calls: Sequence[Recorded]) -> str:
    endings = Counter(call.content[len(call.content.rstrip()) :] for call in calls)
    return max(endings, key=lambda ending: (endings[ending], ending), default="")


def _envelope(calls: Sequence[Recorded]) -> ResultFormat | None:
    """JSON that only carries a text, such as `{"type": "text", "text": "..."}`."""
    frames: Counter[tuple[str, str, bool]] = Counter()
    for call in calls[:_TRIED]:
        value = jsontext.parse_or_text(call.content)
        texts = [
            leaf
            for place, leaf in leaves(value)
            if isinstance(leaf, str) and leaf != call.content and (not place or place[-1] in _TEXT_KEYS)
        ]
        for escaped in (False, True) if len(texts) == 1 else ():
            before, found, after = call.content.rpartition(json.dumps(texts[0], ensure_ascii=escaped))
            frames[before, after, escaped] += bool(found)
    for (before, after, escaped), count in frames.most_common(1):
        if count == len(calls[:_TRIED]):
            return ResultFormat(before=fixed(before), after=fixed(after), quoted=True, escaped=escaped)
    return None


def _frames(frame: ResultFormat, calls: Sequence[Recorded]) -> Iterator[ResultFormat]:
    """The value alone, or after a line such as `Found 3 orders:`, or in a fenced block."""
    yield frame
    cuts = (
        r"(?s)([^{\[]{1,200}?)[{\[].*[}\]](.{0,200})",
        r"(?s)([^\n]* [^\n]*:\n+(?:```\w*\n)?|```\w*\n).*?(\n```\s*|\n?)",
    )
    for cut in () if frame.quoted else cuts:
        found: Counter[tuple[str, str]] = Counter()
        for call in calls[:_TRIED]:
            if len(call.content) <= 20_000 and (match := re.fullmatch(cut, call.content)):
                before = sentences.masked(Sample(match[1], call.arguments))
                found[re.sub(r"\b\d+\b", "{#count:d}", before, count=1), fixed(match[2])] += 1
        yield from (ResultFormat(before=before, after=after) for (before, after), _ in found.most_common(1))


def _structured(frame: ResultFormat, calls: Sequence[Recorded]) -> ResultFormat | None:
    for framed in _frames(frame, calls):
        for syntax in ("json", "python", "yaml"):
            result = _with(framed, syntax=syntax)
            spellings: list[Spelling] = []
            parsed = [(call, result.parse(call.content, spellings)) for call in calls[-60:]]
            fitting = [call for call, value in parsed if isinstance(value, (dict, list))]
            others = [c for c, value in parsed if not isinstance(value, (dict, list))]
            unexplained = [c for c in others if not sentences.is_remark(Sample(c.content, c.arguments))]
            if not fitting or len(fitting) < MOST * (len(fitting) + len(unexplained)):
                continue
            values = [value for _, value in parsed if isinstance(value, (dict, list))]
            if syntax == "yaml" and not _is_yaml(values):
                continue
            tried = sorted(fitting, key=lambda call: len(call.content))
            tried = [
                call for call in tried[:: len(tried) // _TRIED + 1] if len(call.content) < 5000
            ] or tried[:1]
            result = _fitted(result, tried, spellings)
            if syntax == "yaml" and 2 * _exact(result, tried) < len(tried) and not any(map(_nests, values)):
                continue
            # Plain JSON and plain reprs are read with no format, and written in the backend's `style`.
            is_plain = syntax != "yaml" and not (result.before or result.quoted or result.indent)
            return None if is_plain and not any(isinstance(c.value, str) for c in fitting) else result
    return None


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    yield from [value] if isinstance(value, dict) else []
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)


def _nests(value: Any) -> bool:
    return any(
        isinstance(item, (dict, list)) for item in (value.values() if isinstance(value, dict) else value)
    )


def _is_names(value: Any) -> bool:
    """A list of longer items may have a template, which finds the fields in each."""
    return isinstance(value, list) and all(re.fullmatch(r"[\w.@#'+-]+( [\w.'-]+)?", str(x)) for x in value)


def _is_yaml(values: Sequence[Any]) -> bool:
    """Much prose parses as YAML. A program's has objects with the same few keys, spelled as names in code."""
    if all(map(_is_names, values)):
        return any(values)
    objects = [found for value in values for found in _objects(value) if len(found) > 1]
    counts = Counter(key for found in objects for key in found)
    named = sum(count for key, count in counts.items() if re.fullmatch(r"[a-z_][\w-]*", key))
    repeated = sum(count for count in counts.values() if count >= min(len(objects), 2))
    # `Found 2 orders:` is a line above the value.
    headed = any(isinstance(value, dict) and len(value) == 1 and " " in next(iter(value)) for value in values)
    return bool(objects) and not headed and min(named, repeated) >= MOST * counts.total()


def _exact(result: ResultFormat, calls: Sequence[Recorded]) -> int:
    values = [(call, result.read(call.content)) for call in calls]
    return sum(isinstance(v, (dict, list)) and result.write(v, c.arguments) == c.content for c, v in values)


def _fitted(result: ResultFormat, calls: Sequence[Recorded], spellings: Sequence[Spelling]) -> ResultFormat:
    """With the options that give most results back, and only the spellings that make a difference."""
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for name, how in spellings:
        seen[name][how] += 1
    spelled = {
        name: "block" if "block" in counts else counts.most_common(1)[0][0]
        for name, counts in seen.items()
        if len(counts) == 1 or "block" in counts or result.syntax == "python"
    }
    options = _OPTIONS[result.syntax]
    best, most = result, -1
    for chosen in product(*options.values()):
        other = _with(result, spelled=spelled, **dict(zip(options, chosen, strict=True)))
        if most < len(calls) and (exact := _exact(other, calls)) > most:
            best, most = other, exact
    for name in list(spelled)[:40] if result.syntax == "yaml" else ():
        other = _with(best, spelled={key: how for key, how in best.spelled.items() if key != name})
        values = [(best.read(call.content), call.arguments) for call in calls]
        best = other if all(other.write(*each) == best.write(*each) for each in values) else best
    # Only PyYAML escapes accents unasked, and it neither indents a list nor leaves a long line whole.
    if result.syntax == "yaml" and (best.indent or not best.width):
        other = _with(best, escaped=False)
        best = other if _exact(other, calls) == most else best
    return best


def _samples(frame: ResultFormat, calls: Sequence[Recorded]) -> list[Sample]:
    bodies = {body: call for call in calls if (body := frame.body(call.content))}
    return [Sample(body, call.arguments) for body, call in bodies.items()]


def _templated(frame: ResultFormat, calls: Sequence[Recorded], names: Names) -> ResultFormat | None:
    """A record whose first line has a `not` in it sounds like a refusal, and has to fit all the same."""
    doubted = [
        sample
        for sample in _samples(frame, [call for call in calls if not call.is_error])
        if not results.sounds_refused(sample.text, sample.arguments)
        or not (results.names_an_error(sample.text) or sentences.is_remark(sample))
    ]
    text: Text | None = sentences.learn(doubted, names)
    return None if text is None else _with(frame, text=text)


def _with_none(result: ResultFormat, calls: Sequence[Recorded]) -> ResultFormat:
    values = [(call, result.read(call.content)) for call in calls if not call.is_error]
    found = [value for _, value in values if isinstance(value, (dict, list))]
    if not found or not all(isinstance(value, list) and value for value in found):
        return result
    frame = result if result.quoted else ResultFormat()
    others = _samples(frame, [call for call, value in values if not isinstance(value, list)])
    none = sentences.none_of([sample for sample in others if not results.names_an_error(sample.text)])
    return result if none is None else _with(result, none=none)
