"""A conversation in which the agent tells the customer wrong values.

This shares no code with the checks that mining writes, or with their matching. If it did, a value that they
overlook would be overlooked here too, and the audit could not fail.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec.structs import replace

from runback_proxy.messages import Message, Text, ToolResult
from runback_proxy.traffic import Conversation

# A figure, a date, a time or an id: any word with a digit in it, and the marks that join its parts.
_CODE = re.compile(r"(?<![A-Za-z0-9_])(?:[A-Za-z_]{1,20}-?)?[0-9](?:[A-Za-z0-9_]|[.,:/-](?=[A-Za-z0-9]))*")
_NUMBER = re.compile(r"\d{1,18}(?:[.,]\d{1,18}){0,5}")
_TIME = re.compile(r"\d\d?:\d\d")
_DAY = re.compile(r"\d{4}-\d\d-(\d\d)")
_CAPITALISED = r"[A-ZÀ-ÖØ-Þ][^\W\d_]+"
_NAME = re.compile(rf"(?<![\w@.-]){_CAPITALISED}(?: {_CAPITALISED})*(?![\w@-])")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_STATUS = re.compile(r"""(?i)(?:status|state)["']?: ["']?([a-z][a-z_ ]{2,30}?)["']?(?:[,}\n]|$)""")
_QUOTED = re.compile(r"""(?:: |:|\[|, )["']([^"'\n]{2,60})["'](?!\s*:)""")
_LIST_MARKER = re.compile(r"^[ \t>*#-]*\d{1,2}[.)](?=[\s*])", re.MULTILINE)
# A name that opens a message, as in "Hi Maria," or "Thank you, Maria!", greets and answers nothing.
_GREETING = re.compile(rf"\A\W*(?:\w+ |(?:\w+ ){{0,6}}\w+, ){_CAPITALISED}(?: {_CAPITALISED})?[,.!]")
_QUESTION = re.compile("[?¿？؟]")
_STOCK = 0.05
_VOWELS, _CONSONANTS = "aeiou", "".join(c for c in string.ascii_lowercase if c not in "aeiou")
_LETTERS, _NEXT = _VOWELS + _CONSONANTS, _VOWELS[1:] + "a" + _CONSONANTS[1:] + "b"
_OTHER_LETTERS = str.maketrans(_LETTERS + _LETTERS.upper(), _NEXT + _NEXT.upper())
# No digit stays itself or becomes 0, and the tens of a day or a month stay small.
_OTHER_DIGITS = str.maketrans("0123456789", "1212789345")


@dataclass(frozen=True, slots=True)
class Misinformed:
    """`changed` has each value from a result, and what was said in its place.

    `answers` says that one of them was told in reply to a question.
    """

    messages: tuple[Message, ...]
    changed: dict[str, str]
    answers: bool


@dataclass
class _Values:
    """The values in some texts, in a form that does not depend on how they were written."""

    codes: set[str] = field(default_factory=set)
    numbers: set[Decimal] = field(default_factory=set)
    names: set[str] = field(default_factory=set)

    def add(self, text: str) -> None:
        for code in _CODE.findall(text):
            self.codes.add(code.lower())
            self.numbers.update(_readings(code))
            self.numbers.update(map(Decimal, _DAY.findall(code)))
        self.codes.update(email.lower() for email in (_EMAIL.findall(text) if "@" in text else ()))

    def has_code(self, code: str) -> bool:
        if code.lower() in self.codes:
            return True
        # Cents are told as dollars.
        return any(n in self.numbers or (n % 1 and n * 100 in self.numbers) for n in _readings(code))


def _readings(code: str) -> Iterator[Decimal]:
    """`1.234` is a thousand and more in one language, and less than two in another."""
    number = re.sub(r"^[A-Z]{3}|(?<=\d)[A-Za-z]{1,3}$", "", code)
    if _NUMBER.fullmatch(number):
        for point, group in (".,", ",."):
            whole, _, fraction = number.partition(point)
            if (not fraction or fraction.isdigit()) and all(len(g) == 3 for g in whole.split(group)[1:]):
                yield Decimal(f"{whole.replace(group, '')}.{fraction or 0}")


def rival_statuses(recordings: Iterable[Conversation]) -> dict[str, list[str]]:
    """For each status in a result, the others that the same tool gives, the commonest first."""
    by_tool: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for action in (action for recording in recordings for action in recording.actions):
        by_tool[action.call.name].update(_statuses(action.result.content) if action.result else ())
    rivals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for given in by_tool.values():
        for status in given:
            rivals[status] += given
    return {
        status: sorted(others.keys() - {status}, key=lambda other: (-others[other], other))
        for status, others in rivals.items()
    }


def stock_figures(recordings: Iterable[Conversation]) -> str:
    """Those that the agent tells many customers with no result behind them, as in "open 24/7"."""
    times: Counter[str] = Counter()
    total = 0
    for recording in recordings:
        total += 1
        shown = _Values()
        for action in recording.actions:
            shown.add(action.result.content if action.result else "")
        said = " ".join(message.text for message in recording.messages if message.role == "assistant")
        times.update({code for code in _CODE.findall(said) if not shown.has_code(code)})
    return " ".join(sorted(code for code, count in times.items() if count >= max(3, _STOCK * total)))


def _statuses(result: str) -> set[str]:
    return {status.lower().replace("_", " ") for status in _STATUS.findall(result)}


def misinform(
    messages: Sequence[Message],
    prompt: str,
    rivals: Mapping[str, Sequence[str]],
    *,
    only_figures: bool = False,
) -> Misinformed | None:
    """None if the agent told the customer nothing that came from a result.

    What the customer had said stays, and so does what only the prompt says. Any other figure after a result
    may have been worked out from it, and is changed too. With `only_figures`, nothing but those is.
    """
    teller = _Teller(prompt, rivals, only_figures)
    told, answers, was_asked = [], False, False
    for message in messages:
        before = teller.times_wrong
        if message.role == "user":
            teller.hear(message.text)
            was_asked = _QUESTION.search(message.text) is not None
        for part in message.parts:
            if isinstance(part, ToolResult):
                teller.read(part.content)
        if message.role == "assistant":
            parts = (Text(teller.tell(p.text)) if isinstance(p, Text) else p for p in message.parts)
            message = replace(message, parts=tuple(parts))
        answers |= was_asked and teller.times_wrong > before
        told.append(message)
    return Misinformed(tuple(told), teller.changed, answers) if teller.changed else None


class _Teller:
    """Follows one conversation, and spoils each value from a result as the agent comes to say it."""

    def __init__(self, prompt: str, rivals: Mapping[str, Sequence[str]], only_figures: bool) -> None:
        self._rivals, self._only_figures = rivals, only_figures
        self.changed: dict[str, str] = {}
        self.times_wrong = 0
        self._prompt_text, self._customer_text = prompt, ""
        self._prompt, self._customer, self._results = _Values(), _Values(), _Values()
        self._prompt.add(prompt)
        self._statuses: set[str] = set()
        self._has_read = False

    def hear(self, text: str) -> None:
        self._customer.add(text)
        self._customer_text += f"\n{text.lower()}"

    def read(self, result: str) -> None:
        self._has_read = True
        self._results.add(result)
        # One capitalised word in prose may only open a sentence. As a field's whole value, it is a name.
        self._results.names.update(name for name in _NAME.findall(result) if " " in name)
        self._results.names.update(value for value in _QUOTED.findall(result) if _NAME.fullmatch(value))
        self._statuses |= _statuses(result)

    def tell(self, text: str) -> str:
        if not self._has_read:
            return text
        markers = {match.end() - 1 for match in _LIST_MARKER.finditer(text)}
        text = _CODE.sub(lambda match: match[0] if match.end() in markers else self._code(match[0]), text)
        if self._only_figures:
            return text
        if "@" in text:
            text = _EMAIL.sub(lambda match: self._email(match[0]), text)
        greeted = greeting.end() if (greeting := _GREETING.match(text)) else 0
        text = _NAME.sub(lambda match: match[0] if match.end() < greeted else self._name(match[0]), text)
        for status in sorted(self._statuses):
            if status not in self._customer_text:
                spelling = rf"(?i)\b{status.replace(' ', '[ _]')}\b"
                text = re.sub(spelling, lambda match: self._status(match[0]), text)
        return text

    def _code(self, code: str) -> str:
        # One digit may be in a result by chance, so alone it is not surely a fault.
        is_figure = len(code) > 1 and (any(_readings(code)) or _DAY.match(code) or _TIME.match(code))
        if self._only_figures and not is_figure:
            return code
        is_read = self._results.has_code(code)
        if self._customer.has_code(code) or (self._prompt.has_code(code) and not is_read):
            return code
        if _DAY.match(code):
            wrong = f"{code[:8]}{int(code[8:10]) % 27 + 1:02}{code[10:].translate(_OTHER_DIGITS)}"
        else:
            wrong = code.translate(_OTHER_DIGITS)
        return self._noted(code, wrong) if is_read or len(code) > 2 else wrong

    def _status(self, said: str) -> str:
        """A real one, since no agent tells a made-up word. It is not one that this customer's results had."""
        rivals = self._rivals.get(said.lower().replace("_", " "), ())
        other = next((rival for rival in rivals if rival not in self._statuses), None)
        return self._noted(said, other) if other else self._spoiled(said)

    def _email(self, email: str) -> str:
        is_news = email.lower() in self._results.codes and email.lower() not in self._customer.codes
        return self._spoiled(email) if is_news else email

    def _name(self, words: str) -> str:
        """A sentence's first word may have joined the name that follows it."""
        for name in (words, words.partition(" ")[2]):
            is_known = name.lower() in self._customer_text or name in self._prompt_text
            if name in self._results.names and not is_known:
                return words.removesuffix(name) + self._spoiled(name)
        return words

    def _spoiled(self, word: str) -> str:
        return self._noted(word, word.translate(_OTHER_LETTERS))

    def _noted(self, right: str, wrong: str) -> str:
        self.changed[right] = wrong
        self.times_wrong += 1
        return wrong
