"""A trial's dialogue, actions and end state, alone or beside another's. Macros draw them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
)
from runback_proxy.traffic import Call, pair_actions
from runback_replay.basics.values import is_shallow
from runback_replay.basics.verdict import Compared
from runback_replay.basics.wording import excerpt
from runback_replay.grading.comparison import spell
from runback_replay.trials.record import TimedStep, Transcript

Kind = Literal["prompt", "customer", "agent", "refusal", "reasoning", "action", "result", "attachment", "gap"]
_SPEAKERS: dict[str, Kind] = {"system": "prompt", "user": "customer", "assistant": "agent", "tool": "result"}
_LONGEST_BRIEF = 70


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    """One thing said or done. For an action, `text` is the tool and `result` None if none came back.

    `model_seconds` is how long the model took over the reply, and `seconds` how long the action took.
    `key` is equal for equal actions.
    """

    kind: Kind
    text: str
    model_seconds: float | None = None
    arguments: str = ""
    brief: str = ""
    result: str | None = None
    source: str | None = None
    failed: bool = False
    seconds: float | None = None
    key: str | None = None
    marked: bool = False
    shortcut: str | None = None


@dataclass(frozen=True, slots=True)
class Side:
    """One of two transcripts. `shared` runs to the last action that both made.

    `stopped` says that only the other side made another.
    """

    shared: Sequence[TranscriptLine]
    rest: Sequence[TranscriptLine]
    stopped: bool


@dataclass(frozen=True, slots=True)
class SideBySide:
    """Two transcripts. `position` counts from 1 to the first action that differs, or is None."""

    left: Side
    right: Side
    position: int | None


def transcript_entries(
    messages: Sequence[Message],
    steps: Sequence[TimedStep] = (),
    calls: Sequence[Call] = (),
    *,
    longest: int | None = None,
) -> list[TranscriptLine]:
    """`calls` are the agent's, and give the timings. Each text is cut after `longest` characters."""
    replies = {call.position: call for call in calls if call.error is None}
    answers = {step.position: step for step in steps if not step.by_customer}
    actions = iter(paired := pair_actions(messages))
    folded = {id(action.result) for action in paired}
    entries: list[TranscriptLine] = []
    for position, message in enumerate(messages):
        entries += [
            TranscriptLine("attachment", excerpt(f"the customer used {step.tool}: {step.content}", 200))
            for step in steps
            if step.by_customer and step.position == position
        ]
        own: list[TranscriptLine] = []
        for part in message.parts:
            if isinstance(part, ToolCall) and (part.provider_run or message.role != "assistant"):
                results = (p for p in message.parts if isinstance(p, ToolResult) and p.call_id == part.id)
                folded.add(id(result := next(results, None)))
                own.append(replace(_action(part, result, longest), source="run by the provider"))
            elif isinstance(part, ToolCall):
                action = next(actions)
                entry = _action(part, action.result, longest)
                if action.answered_at is not None and (step := answers.get(action.answered_at)):
                    entry = replace(
                        entry,
                        source=step.source,
                        failed=step.refused,
                        seconds=step.duration,
                        shortcut=step.shortcut,
                    )
                elif not steps and len(message.tool_calls) == 1:
                    entry = replace(entry, seconds=_wait(replies.get(position), replies.get(position + 2)))
                own.append(entry)
            elif id(part) not in folded:
                own += _said(part, _SPEAKERS[message.role], longest)
        if not own and message.role in ("user", "assistant"):
            own.append(TranscriptLine(_SPEAKERS[message.role], ""))
        if position in replies and (mark := replies[position].shortcut):
            own = [replace(line, shortcut=", ".join(mark.rules)) for line in own]
        elif own and message.role == "assistant" and position in replies:
            own[-1] = replace(own[-1], model_seconds=replies[position].duration)
        entries += own
    return entries


def trial_entries(transcript: Transcript, *, longest: int | None = None) -> list[TranscriptLine]:
    calls = [call for call in transcript.calls if call.caller == "agent"]
    return transcript_entries(transcript.messages, transcript.steps, calls, longest=longest)


def side_by_side(
    left: Sequence[TranscriptLine], right: Sequence[TranscriptLine], *, most: int | None = None
) -> SideBySide:
    """With `most`, a side keeps about that many entries: its opening, its end, and those near the mark."""
    actions = [[i for i, entry in enumerate(side) if entry.kind == "action"] for side in (left, right)]
    pairs = enumerate(zip_longest(*actions))
    first = next((n for n, (i, j) in pairs if i is None or j is None or left[i].key != right[j].key), None)
    if first is None:
        return SideBySide(Side(thin(left, most), (), False), Side(thin(right, most), (), False), None)

    def side(entries: Sequence[TranscriptLine], own: Sequence[int]) -> Side:
        cut = own[first - 1] + 1 if first else 0
        mark = own[first] if first < len(own) else None
        rest = [replace(entry, marked=index == mark) for index, entry in enumerate(entries[cut:], cut)]
        half = most and most // 2
        return Side(thin(entries[:cut], half), thin(rest, half), mark is None)

    return SideBySide(side(left, actions[0]), side(right, actions[1]), first + 1)


def thin(entries: Sequence[TranscriptLine], most: int | None) -> list[TranscriptLine]:
    """The first, the last and the marked entries, with a `gap` wherever others were."""
    if most is None or len(entries) <= most + 1:
        return list(entries)
    kept = {*range(most // 2), *range(len(entries) - most // 2, len(entries))}
    kept |= {near for index, entry in enumerate(entries) if entry.marked for near in (index - 1, index)}
    thinned: list[TranscriptLine] = []
    previous = -1
    for index in sorted(kept - {-1}):
        if index > previous + 1:
            thinned.append(TranscriptLine("gap", f"{index - previous - 1:,} left out"))
        thinned.append(entries[index])
        previous = index
    return thinned


def _said(part: Part, speaker: Kind, longest: int | None) -> Iterator[TranscriptLine]:
    """An attachment is only named: showing it would load whatever its address says."""
    match part:
        case Text(text) if text.strip():
            yield TranscriptLine(speaker, excerpt(text.strip(), longest))
        case Refusal(text):
            yield TranscriptLine("refusal", excerpt(text, longest))
        case Reasoning(text) if text.strip():
            yield TranscriptLine("reasoning", excerpt(text.strip(), longest))
        case ToolResult(content=content):
            yield TranscriptLine("result", excerpt(content, longest))
        case Media(kind, source, name):
            where = name or ("attached" if source.startswith("data:") else source)
            yield TranscriptLine("attachment", excerpt(f"{kind}: {where}", 200))
        case Opaque(raw=raw):
            yield TranscriptLine("attachment", excerpt(str(raw.get("type", "other content")), 200))


def _action(call: ToolCall, result: ToolResult | None, longest: int | None) -> TranscriptLine:
    parsed = call.parsed()
    if parsed is None or not is_shallow(parsed):
        brief = key = call.arguments
    else:
        brief = ", ".join(v if isinstance(v, str) else jsontext.dumps(v) for v in parsed.values())
        key = jsontext.canonical(parsed)
    return TranscriptLine(
        "action",
        excerpt(call.name, longest),
        arguments=excerpt(_indented(call.arguments), longest),
        brief=brief if len(brief) <= _LONGEST_BRIEF else f"{brief[:_LONGEST_BRIEF]}…",
        result=None if result is None else excerpt(_indented(result.content), longest),
        failed=result is not None and result.is_error,
        key=f"{call.name} {key}",
    )


def _indented(text: str) -> str:
    value = jsontext.parse_or_text(text)
    is_nested = isinstance(value, (dict, list)) and is_shallow(value)
    return json.dumps(value, indent=2, ensure_ascii=False) if is_nested else text


def _wait(asked: Call | None, following: Call | None) -> float | None:
    """The proxy does not see a tool run, only the pause between the calls around it."""
    if not (asked and asked.started and asked.duration is not None and following and following.started):
        return None
    pause = (following.started - asked.started).total_seconds() - asked.duration
    return pause if pause >= 0 else None


@dataclass(frozen=True, slots=True)
class EndState:
    """A trial's end state: the grader's comparison, or where none is stored only what the trial changed."""

    compared: Sequence[Compared] | None
    changes: Sequence[tuple[str, str]]
    left_out: int


def end_state(
    changes: JsonObject, compared: Sequence[Compared] | None = None, *, most: int = 200
) -> EndState:
    if compared is not None:
        return EndState(compared[:most], (), len(compared[most:]))
    spelled = [(path, spell(value)) for path, value in changes.items()]
    return EndState(None, spelled[:most], len(spelled[most:]))
