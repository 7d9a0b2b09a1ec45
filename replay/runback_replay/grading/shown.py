"""What an agent was shown and what it said: the values in its results, and the words that were replies."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_proxy.messages import Message, ToolResult
from runback_proxy.traffic import Action
from runback_replay.basics.values import is_shallow, leaves
from runback_replay.basics.verdict import Kind
from runback_replay.grading.figures import figures_in
from runback_replay.grading.stances import yes_or_no
from runback_replay.grading.words import fold, is_ignorant, key_words, name_stems, sentences, stems

_THOUGHTS = re.compile(r"<(think|thinking|scratchpad|reasoning)>.*?(?:</\1>|$)", re.DOTALL)
_PIECES = re.compile(r"""[\n{}\[\]]|\\n|,\s(?=['"])|[,;|]\s+(?=[^\W\d][\w ]{0,30}:\s)""")
_COLON = re.compile(r"""['"]?:(?:\s+|$)""")
_TITLE = re.compile(r"\*\*[^*\n]*[^*.!\n]\*\*")
_LIST_NUMBER = re.compile(r"^[\s#*]*\d\d?[.)]\s", re.MULTILINE)
# Folded. "Hi Ann, it has shipped" is more than a greeting.
_GREETING = re.compile(
    r"\W*(?:thanks?|hi|hello|of course|great question|no problem|no worries|danke|vielen dank|hallo|merci"
    r"|bonjour|gracias|hola|claro|grazie|obrigad[oa]|bedankt)\b(?:(?:\W+\w+){0,3}\W*$"
    r"|\D{0,40}\b(?:found|verified|for \w+ing|patience|help|look|gefunden|retrouve|encontrado)\b\D{0,25}$)"
)
_NAME = re.compile(r"[A-Za-zÀ-ž'-]{1,30}(?: [A-Za-zÀ-ž'-]{1,30}){0,2}")
_LONGEST_KEY = 8
_PASTED = 80


@dataclass(frozen=True, slots=True)
class Cell:
    """One value in a result, with the tool that gave it and the name that it stood under."""

    tool: str
    key: str
    text: str


@lru_cache(2048)
def cells_in(tool: str, arguments: str, content: str) -> tuple[Cell, ...]:
    """From JSON, or from any text that puts a colon after a name, as YAML and Python's own spelling do.

    A key that the call asked for, or that has a digit, is a value: `{"Tea Room": 4.5}` has two.
    """

    def is_value(key: str) -> bool:
        return (
            bool(re.search(r"\d\d", key)) or re.search(rf'"{re.escape(key)}"(?!\s*:)', arguments) is not None
        )

    value = jsontext.parse_or_text(content)
    found: dict[Cell, None] = {}
    for place, leaf in leaves(value if is_shallow(value) else content):
        for keys, text in _split([part for part in place if isinstance(part, str)], leaf):
            names = [key for key in keys if not is_value(key)]
            found |= {Cell(tool, "", key): None for key in keys if key not in names}
            found[Cell(tool, names[-1] if names else "", text)] = None
    return tuple(found)


def _split(keys: list[str], leaf: Json) -> Iterator[tuple[list[str], str]]:
    if leaf is None or isinstance(leaf, bool):
        return
    # The lines of a list have the name that stood before its first line.
    inner: list[str] = []
    for piece in _PIECES.split(str(leaf)):
        *names, text = (part.strip(" \t\r'\"-,") for part in _COLON.split(piece))
        if any(len(name.split()) > _LONGEST_KEY for name in names):
            names, text = [], piece.strip()
        inner = names or inner
        if text:
            yield [*keys, *inner], text


def cells_of(action: Action) -> tuple[Cell, ...]:
    arguments = action.call.parsed()
    asked = jsontext.dumps(arguments) if is_shallow(arguments) else ""
    return cells_in(action.call.name, asked, action.result.content) if action.result else ()


def statements(reply: str) -> str:
    """The reply without its questions, its admissions of not knowing, and the numbers of its lists."""
    lines = (sentences(line) for line in _LIST_NUMBER.sub("", reply).splitlines())
    return "\n".join(" ".join(s for s in line if s[-1] not in "?？" and not is_ignorant(s)) for line in lines)


def own_names(cells: Iterable[Cell]) -> set[str]:
    """The stems of people's names, which a reply may have whatever it says."""
    named = (cell for cell in cells if _NAME.fullmatch(cell.text) and cell.text.istitle())
    return {
        word
        for cell in named
        if "name" in name_stems(cell.key) or " " in cell.text
        for word in stems(cell.text)
    }


def paragraphs(statements: str) -> list[str]:
    """Those with something in them, without headings and greetings.

    An agent answers in the first, and then recaps the record and adds tips. A title in bold, or a paragraph
    that ends in a colon, is joined to the next.
    """
    found: list[str] = []
    for block in re.split(r"\n\s*\n", statements):
        lines = (line for line in block.splitlines() if not line.lstrip().startswith("#"))
        text = "\n".join(
            " ".join(s for s in sentences(line) if not _GREETING.match(fold(s))) for line in lines
        ).strip()
        if found and (found[-1].rstrip("* ").endswith((":", "：")) or _TITLE.fullmatch(found[-1])):
            found[-1] += f"\n{text}" * bool(text)
        elif (
            len(text.split()) > 3
            or key_words(text)
            or figures_in(text)
            or yes_or_no(text)
            or text.endswith(":")
        ):
            found.append(text)
    return found


def replies(messages: Sequence[Message], kind: Callable[[str], Kind]) -> dict[int, str]:
    """What the agent told the customer, by the position of each message.

    Words that go with a look-up are the agent thinking aloud, and a backend's raw JSON pasted whole tells
    nothing. A turn that ends in a call of an `echo` tool gives that call's arguments as structured output.
    """
    results = (part.content for m in messages for part in m.parts if isinstance(part, ToolResult))
    raw = [result for result in results if len(result) >= _PASTED and result[0] in "[{"]
    spoken = [position for position, m in enumerate(messages) if m.role == "assistant" or m.text]
    found = {}
    for position, after in zip_longest(spoken, spoken[1:]):
        message = messages[position]
        # Some logs give a reply's words and its calls as two messages.
        wordless = [m for m in messages[position + 1 : position + 2] if not m.text]
        calls = [call for m in (message, *wordless) for call in m.tool_calls]
        if message.role != "assistant" or any(kind(call.name) == "read" for call in calls):
            continue
        text = _THOUGHTS.sub("", message.text)
        for result in raw if "{" in text or "[" in text else ():
            text = text.replace(result, "")
        if after is None or messages[after].role == "user":
            outputs = [call.parsed() for call in message.tool_calls if kind(call.name) == "echo"]
            text += "".join(f"\n{leaf}" for each in filter(is_shallow, outputs) for _, leaf in leaves(each))
        if text.strip():
            found[position] = text.strip()
    return found
