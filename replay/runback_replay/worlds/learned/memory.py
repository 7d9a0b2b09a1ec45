"""The answers that conversations share: those that every conversation that asked was given alike."""

from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Verbatim
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rows import ReadRows
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.tape import Address, Record, records_in

FILE = "learned/answers.jsonl"
_HEADING = '{"version":1}'


class Shared(Struct, frozen=True, omit_defaults=True):
    """`before` is the digest of the record that a write met. A `doubted` answer may be out of date."""

    tool: str
    arguments: Verbatim
    content: str
    refused: bool = False
    before: str = ""
    doubted: bool = False

    @property
    def action(self) -> Recorded:
        return Recorded(self.tool, self.arguments, self.content, self.refused)


def dump(answers: Iterable[Shared]) -> str:
    return "".join(f"{line}\n" for line in (_HEADING, *map(jsontext.dumps, answers)))


def parse(text: str, name: object) -> list[Shared]:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines or "".join(lines[0][1].split()) != _HEADING:
        raise RunbackError(f"{name} is damaged, or needs a newer Runback. `runback mine` writes it again.")
    answers = []
    for number, line in lines[1:]:
        try:
            answers.append(msgspec.convert(jsontext.loads(line), Shared))
        except ValueError as error:
            raise RunbackError(f"{name}, line {number}: {error}. `runback mine` writes it again.") from None
    return answers


class Memory:
    def __init__(self, rules: Rules, answers: list[Shared]) -> None:
        self._rules = rules
        self._answers = answers

    @cached_property
    def _by_call(self) -> dict[tuple[str, str], Shared]:
        return {(answer.action.call, answer.before): answer for answer in self._answers}

    def answer(self, call: str, before: str = "") -> Shared | None:
        return self._by_call.get((call, before))

    def is_sure(self, answer: Shared) -> bool:
        return not (answer.doubted or self._rules.tool(answer.tool).varies)

    @cached_property
    def _reads(self) -> list[Shared]:
        return [a for a in self._answers if not a.refused and self._rules.kind(a.tool) == "read"]

    @cached_property
    def records(self) -> dict[Address, tuple[Record, bool]]:
        """Each record, and whether it is sure. One that two tools gave differently is left out."""
        found: dict[Address, tuple[Record, bool]] = {}
        disputed = set()
        for answer in self._reads:
            for address, record, whole in records_in(self._rules, answer.action):
                if whole and found.setdefault(address, (record, self.is_sure(answer)))[0] != record:
                    disputed.add(address)
        return {address: record for address, record in found.items() if address not in disputed}

    @cached_property
    def rows(self) -> ReadRows:
        return ReadRows([answer.action for answer in self._reads if self.is_sure(answer)])

    def examples(self, tool: str, most: int) -> list[Recorded]:
        return [answer.action for answer in self._answers if answer.tool == tool][:most]
