"""One conversation as the stand-in sees it: its random draws, what it has understood, and how it speaks."""

import hashlib
import json
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from benchmarks.helpdesk.accounts import PLANS
from benchmarks.helpdesk.language import LANGUAGES, Language, find, has

T = TypeVar("T")
# A step yields words or a tool call, and is sent the customer's reply or the tool's result.
Steps = Generator[str | tuple[str, dict], str, T]

_EMAIL = re.compile(r"[\w.+-]+@[\w.-]*\w", re.ASCII)
_ASKS = 3


@dataclass(frozen=True)
class Habits:
    """`slips` is a model's rate of mistakes on any job, and `breaks` the jobs that it never gets right.

    `often` names the harmless choices that it makes three times as often as other models.
    """

    slips: float = 0.125
    breaks: tuple[str, ...] = ()
    mute: bool = False
    often: tuple[str, ...] = ()


class Stuck(Exception):
    """A tool or the customer did not give what the job needs."""


class Session:
    def __init__(self, draws: str, habits: Habits, today: str, opening: str) -> None:
        self._draws, self.habits, self.today, self.heard = draws, habits, today, opening
        self.language, self.job, self.request = _understand(opening)
        self.account: dict = {}
        self.slips = self.job in habits.breaks or self.chance("slip", habits.slips)

    def chance(self, what: str, rate: float) -> bool:
        return self._draw(what) < rate * (3 if what in self.habits.often else 1)

    def pick(self, what: str, choices: Sequence[T]) -> T:
        return choices[int(self._draw(what) * len(choices))]

    def _draw(self, what: str) -> float:
        """Each choice has its own draw, so a world that answers otherwise does not change the later ones."""
        return (
            int.from_bytes(hashlib.blake2s(f"{self._draws} {what}".encode(), digest_size=4).digest()) / 2**32
        )

    def words(self, phrase: str, **values: object) -> str:
        return self.pick(phrase, self.language.agent[phrase]).format(**values)

    def amount(self, minor_units: int) -> str:
        return self.language.amount(minor_units, self.pick("amounts", self.language.amount_styles))

    def date(self, day: str) -> str:
        return self.language.date(day, self.pick("dates", self.language.date_styles))

    def say(self, *sentences: str) -> Steps[str]:
        reply = yield self.language.join(*sentences)
        self.heard += f"\n{reply}"
        return reply

    def call(self, tool: str, **arguments: object) -> Steps[Any]:
        """The result, or None if it is an error. Arguments that are None are left out."""
        text = yield tool, {name: value for name, value in arguments.items() if value is not None}
        try:
            result = json.loads(text)
        except ValueError:
            return None if text.lower().startswith("error") else text
        return None if isinstance(result, dict) and "error" in result else result

    def need(self, tool: str, **arguments: object) -> Steps[Any]:
        result = yield from self.call(tool, **arguments)
        if result is None:
            raise Stuck
        return result

    def detail(self, name: str) -> Any:
        """What the customer has said of it so far, or None."""
        language, heard = self.language, self.heard
        match name:
            case "email":
                found = [email for email in _EMAIL.findall(heard) if email != self.request.get("accountant")]
            case "month":
                found = [month for month in language.months.values() if has(heard, month)]
            case "plan":
                found = [plan for plan in PLANS if plan.title() in heard]
            case "topic":
                found = [topic for topic in language.topics.values() if topic in heard]
            case "code":
                found = re.findall(r"E-\d{4}", heard)
            case _:
                found = [when for when in ("now", "period_end") if find(language.customer[when], heard)]
        return found[0] if found else None

    def ask(self, *details: str) -> Steps[None]:
        """Ask for those that the customer has not given: one by one in either order, or all at once."""
        ordered = details[::-1] if self.chance("order of questions", 0.3) else details
        for _ in range(_ASKS):
            missing = [name for name in ordered if self.detail(name) is None]
            if not missing:
                return
            now = missing if self.chance("ask together", 0.35) else missing[:1]
            yield from self.say(*(self.words(f"ask_{name}") for name in now))
        if any(self.detail(name) is None for name in details):
            raise Stuck

    def consent(self, offer: str, rate: float = 1) -> Steps[bool]:
        """Whether to go on. `rate` is how often a model asks, where the policy leaves that to it."""
        if not self.chance("ask consent", rate):
            return True
        questions = [self.language.join(offer, self.words("consent"))]
        if self.chance("ask twice", 0.08):
            questions.append(self.words("consent_again"))
        for question in questions:
            reply = yield from self.say(question)
            if self._agrees(reply) is None:
                reply = yield from self.say(self.words("consent"))
            if self._agrees(reply) is None:
                raise Stuck
            if not self._agrees(reply):
                return False
        return True

    def _agrees(self, reply: str) -> bool | None:
        """Any model takes a plain "yes" or "OK" for consent, whatever the language of the rest."""
        if find(self.language.customer["no"], reply):
            return False
        return bool(find(self.language.customer["yes"], reply) or re.match(r"(?i)(yes|ok)\b", reply)) or None


@cache
def _understand(opening: str) -> tuple[Language, str | None, dict[str, str]]:
    """The language, the job, and what stood in the gaps of the request."""
    for language in LANGUAGES.values():
        for job, phrases in language.requests.items():
            if request := find(phrases, opening):
                return language, job, request.groupdict()
        for name, article in language.articles.items():
            if find(article["questions"], opening):
                return language, "how_to", {"article": name}
    return LANGUAGES["en"], None, {}
