"""A file of gaps for a team to fill in, and what is done to any answer before a suite keeps it."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, ToolResult, ToolSpec
from runback_proxy.redaction.redactor import Redactor, find_personal_data
from runback_proxy.textfile import write_text
from runback_proxy.traffic import Conversation
from runback_replay.basics import yamlfile
from runback_replay.basics.values import field_name, is_shallow, leaves
from runback_replay.basics.wording import count, excerpt
from runback_replay.gaps.finding import Gap
from runback_replay.suites.suite import Suite
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.search.pages import page_of
from runback_replay.worlds.learned.supplied import AnswersFile, SuppliedAnswer

_HEADER = """\
Under each `result`, put what your backend gives for that call: its text, or a YAML or JSON value.
Give it as things stood when the scenario began, plus any writes listed under `after`. Leave the rest null.
An answer holds for its `scenarios`. Copy the entry if they need different ones.
Then run: runback gaps {run} --answers {path}"""
_LONGEST_GUESS = 200
_SECRET_KEY = r"(?:api[_-]?key|authorization|passw(?:or)?d|secret|(?:access|auth|refresh|session)[_-]?token)"
_SECRETS = [
    re.compile(rf"""(?i)({_SECRET_KEY}["']\s*:\s*["'])(?:[^"'\\]|\\.)+"""),
    re.compile(rf"""(?i)([?&](?:\w{{0,20}}{_SECRET_KEY}|token|sig|signature)=)[^\s&"'\\]+"""),
    re.compile(r"(://)[^\s/:@\"']{1,200}:[^\s/@\"']{1,200}(?=@)"),
    re.compile(r"\b(Bearer )[\w.~+/=-]{16,}"),
]


def write_template(path: Path, gaps: Sequence[Gap], run: str) -> int:
    """Gives the number of entries. A write cannot be answered, since it also has to change the state."""
    entries = [_entry(gap) for gap in gaps if gap.kind in ("read", "compute")]
    write_text(
        path, yamlfile.dump({"version": 2, "answers": entries}, header=_HEADER.format(run=run, path=path))
    )
    return len(entries)


def _entry(gap: Gap) -> dict[str, object]:
    said = "had no answer" if gap.guess is None else f"guessed {excerpt(gap.guess, _LONGEST_GUESS)}"
    return {
        "tool": gap.tool,
        "arguments": gap.arguments,
        **({"after": list(gap.after)} if gap.after else {}),
        "scenarios": gap.scenarios,
        "note": f"{count(len(gap.left_open), 'trial')} left open. The world {' '.join(said.split())}",
        "result": None,
    }


def read_answers(path: Path, suite: Suite) -> list[SuppliedAnswer]:
    """The entries that were filled in. One that could never be used is an error."""
    answers = yamlfile.load(path, AnswersFile).answers
    rules = suite.backend.rules
    specs = {tool.name: tool for s in suite.scenarios for tool in suite.setup(s).tools}
    tools = {*rules.tools, *specs}
    earlier: dict[tuple[object, ...], object] = {}
    scenarios = {scenario.id for scenario in suite.scenarios}
    for index, answer in enumerate(answers):
        problems = [
            ("scenarios", f"{suite.folder} has no scenario {name}.{_nearest(name, scenarios)}")
            for name in answer.scenarios
            if name not in scenarios
        ]
        if answer.tool not in tools:
            problems.append(("tool", f"the suite has no such tool.{_nearest(answer.tool, tools)}"))
        elif (kind := rules.kind(answer.tool, answer.arguments)) not in ("read", "compute"):
            problems.append(("tool", f"only a read can be answered here, and this is a {kind}"))
        if not is_shallow([answer.arguments, answer.result]):
            problems.append(("result", "this is nested too deeply"))
        elif answer.result is not None:
            problems += [("arguments", cause) for cause in _unknown_arguments(answer, specs.get(answer.tool))]
            problems += [("result", cause) for cause in _misshapen(answer, rules)]
            places = ((answer.call, *answer.after, name) for name in answer.scenarios or [""])
            if any(earlier.setdefault(place, answer.result) != answer.result for place in places):
                problems.append(("result", "an earlier entry gives another result for the same call"))
        for key, cause in problems if answer.result is not None else ():
            raise yamlfile.mistake(path, ("answers", index, key), cause)
    filled = [answer for answer in answers if answer.result is not None]
    if not filled:
        raise RunbackError(f"No `result` in {path} is filled in.")
    return filled


def _unknown_arguments(answer: SuppliedAnswer, spec: ToolSpec | None) -> Iterator[str]:
    known = (spec.parameters or {}).get("properties") if spec else None
    if isinstance(known, dict) and known:
        for name in sorted(answer.arguments.keys() - known.keys()):
            yield f"{answer.tool} has no argument {name}.{_nearest(name, {*known})}"


def _misshapen(answer: SuppliedAnswer, rules: Rules) -> Iterator[str]:
    """An answer is trusted as the backend's own, so one that it could not have given must not get in."""
    tool, action = rules.tool(answer.tool), answer.action(rules)
    given = () if isinstance(answer.result, str) else leaves(answer.result)
    lost = [
        place for place, leaf in given if isinstance(leaf, str) and leaf.split("\n")[0] not in action.content
    ]
    if tool.result and tool.result.syntax == "text" and lost:
        yield f"{answer.tool}'s template has no `{field_name(lost[0])}`. Give the result as its text"
    elif not action.refused:
        has_records = tool.search or tool.several or tool.place is not None
        is_no_page = tool.search and not tool.search.of and not page_of(tool.search, action, tool.defaults)
        if is_no_page or (has_records and not tool.search and isinstance(action.value, str)):
            yield f"this is not in the form of {answer.tool}'s results. For an error, add `refused: true`"


def _nearest(name: str, known: set[str]) -> str:
    return "".join(f" Did you mean {near}?" for near in get_close_matches(name, sorted(known), 1))


def as_kept(answer: SuppliedAnswer, suite: Suite, redactor: Redactor | None) -> SuppliedAnswer:
    """With its result as text, without credentials, and with pseudonyms if the suite has them.

    The arguments came from a trial, and so hold nothing that the suite does not.
    """
    rules = suite.backend.rules
    answer = answer.model_copy(update={"tool": rules.name_of(answer.tool, answer.arguments)})
    text = answer.action(rules).content
    for secret in _SECRETS:
        text = secret.sub(r"\1REMOVED", text)
    if redactor:
        [message] = redactor.messages([Message("tool", (ToolResult("", text),))])
        text = "".join(part.content for part in message.parts if isinstance(part, ToolResult))
    return answer.model_copy(update={"result": text})


def personal_data_in(answers: Sequence[SuppliedAnswer]) -> list[str]:
    messages = tuple(Message("tool", (ToolResult("", str(answer.result)),)) for answer in answers)
    return sorted(find_personal_data(Conversation(id="", messages=messages)))
