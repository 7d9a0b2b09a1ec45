"""Ids and timestamps that a backend made up during a trial, which no two trials share."""

import re
from functools import cache, cached_property, lru_cache

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_replay.basics.values import Place, field_name, is_id, is_timestamp, names_an_id, words
from runback_replay.basics.verdict import Evidence, ToolTraits
from runback_replay.grading.diff import ABSENT, UNKNOWN, Differ, Difference

_CLOCK_WORDS = frozenset(["at", "on", "timestamp", "ts", "created", "updated", "modified"])


def mentions(text: str, value: object) -> bool:
    word = str(value)
    return word in text and _as_word(word).search(text) is not None


@lru_cache(4096)
def _as_word(word: str) -> re.Pattern[str]:
    """It starts with the word, and looks behind afterwards, which makes a search far quicker."""
    return re.compile(rf"{re.escape(word)}(?<!\w{re.escape(word)})(?!\w)")


class Generated:
    """A value is generated if it was not there at the start, and no read and no argument had it first."""

    def __init__(self, evidence: Evidence, traits: ToolTraits) -> None:
        self._evidence = evidence
        self._traits = traits
        self._is_new = cache(self._find_if_new)

    @cached_property
    def _start(self) -> str:
        return jsontext.dumps(self._evidence.start)

    @cached_property
    def _asked(self) -> list[str]:
        return [jsontext.dumps(step.arguments) for step in self._evidence.steps]

    def _find_if_new(self, value: str) -> bool:
        if mentions(self._start, value):
            return False
        for step, asked in zip(self._evidence.steps, self._asked, strict=True):
            if value in asked and mentions(asked, value):
                return False
            if value in step.content and mentions(step.content, value):
                return self._traits.kind(step.tool) == "write"
        return True

    def excuses(self, difference: Difference) -> bool:
        expected, got, name = difference.expected, difference.got, field_name(difference.place)
        if not _CLOCK_WORDS.isdisjoint(words(name)[-1:]) and is_timestamp(got):
            # A time that the agent chose may have been put together from a day and an hour.
            chosen = any(got[:10] in asked for asked in self._asked)
            made = not _CLOCK_WORDS.isdisjoint(words(name)[:1])
            return (made or not chosen) and (is_timestamp(expected) or (made and expected in (None, ABSENT)))
        return (
            names_an_id(name)
            and all(value not in (ABSENT, UNKNOWN) and is_id(value, name) for value in (expected, got))
            and self._is_new(str(got))
            and not mentions(self._start, expected)
            and not mentions(self._read, expected)
        )

    @cached_property
    def _read(self) -> str:
        return "\n".join(s.content for s in self._evidence.steps if self._traits.kind(s.tool) == "read")

    def renames(
        self, start: Json, expected: Json, got: Json, how: Differ, place: Place = ()
    ) -> dict[str, str]:
        """For each record that was created under a generated key, the key that the expectation gave it."""
        if not (isinstance(expected, dict) and isinstance(got, dict)) or expected == got:
            return {}
        before = start if isinstance(start, dict) else {}

        def created(side: dict[str, Json]) -> dict[str | int, Json]:
            new = {key: item for key, item in side.items() if key not in before and isinstance(item, dict)}
            return {
                key: item for key, item in new.items() if is_id(key) or key.isdigit() or key in item.values()
            }

        made: dict[str | int, Json] = {
            key: item for key, item in created(got).items() if self._is_new(str(key))
        }
        wanted = {key: item for key, item in created(expected).items() if key in made or key not in got}
        found = {str(new): str(old) for old, new in how.pair(wanted, made, place).items() if new != old}
        for key in expected.keys() & got.keys():
            found |= self.renames(before.get(key), expected[key], got[key], how, (*place, key))
        return found


def renamed(value: Json, names: dict[str, str]) -> Json:
    if isinstance(value, dict):
        # A record that is one too many keeps a key of its own, even when another takes the one it had.
        taken = {names[key] for key in value if key in names}
        return {
            names.get(key, f"{key} (another)" if key in taken else key): renamed(item, names)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [renamed(item, names) for item in value]
    return names.get(value, value) if isinstance(value, str) else value
