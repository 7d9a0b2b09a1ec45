"""The words, in any language, in which agents tell a status."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from runback_replay.grading.shown import Cell
from runback_replay.grading.words import fold, stems

_MOST_STATUSES, _MOST_WORDS = 12, 12
# How likely it may be that a word was said only with one status by chance.
_CHANCE = 0.02


class _Field:
    """One tool's field. `said` counts conversations by word, and `with_status` those that showed a status."""

    def __init__(self) -> None:
        self.conversations = 0
        self.shown: Counter[str] = Counter()
        self.said: Counter[str] = Counter()
        self.with_status: dict[str, Counter[str]] = defaultdict(Counter)

    def words_for(self, status: str) -> list[str]:
        share = self.shown[status] / self.conversations
        needed = math.log(_CHANCE, share) if 0 < share < 1 else math.inf
        often = self.with_status[status].most_common()
        return [word for word, count in often if count >= max(needed, 2, 0.95 * self.said[word])]


class Statuses:
    """Counts that grow with the vocabulary, and not with the traffic."""

    def __init__(self) -> None:
        self._fields: dict[tuple[str, str], _Field] = defaultdict(_Field)
        self._spelling: dict[str, str] = {}

    def observe(self, cells: Iterable[Cell], words: Mapping[str, str]) -> None:
        """`words` are the agent's own, by stem, in a conversation that changed nothing."""
        self._spelling.update(words)
        shown: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cell in filter(is_status, cells):
            shown[cell.tool, cell.key].add(cell.text)
        for name, statuses in shown.items():
            if len((field := self._fields[name]).shown) <= _MOST_STATUSES:
                field.conversations += 1
                field.shown.update(statuses)
                field.said.update(words.keys())
                for status in statuses:
                    field.with_status[status].update(words.keys())

    def words_for(self, cell: Cell) -> list[str]:
        """Those that agents said with this status too often for chance, and hardly ever without it."""
        found = (word for field in self._like(cell) for word in field.words_for(cell.text))
        return [self._spelling[word] for word in dict.fromkeys(found)][:_MOST_WORDS]

    def rivals(self, cell: Cell) -> list[str]:
        """The field's other statuses and their words, but for what agents also say of this one."""
        fields = self._like(cell)
        others = sorted({status for field in fields for status in field.shown} - {cell.text})
        words = (w for status in others for w in self.words_for(Cell(cell.tool, cell.key, status)))
        # In a list of several records, this status may have stood beside the one that was told.
        own = {
            word
            for field in fields
            for word, count in field.with_status[cell.text].items()
            if all(count > field.with_status[status][word] for status in others)
        }
        return [
            rival for rival in dict.fromkeys([*others, *words]) if not stems(rival) <= own | stems(cell.text)
        ]

    def _like(self, cell: Cell) -> list[_Field]:
        """The cell's own field, and any of that name in another tool's results that has the same statuses."""
        own = self._fields.get((cell.tool, cell.key), _Field())
        return [
            field
            for (_, key), field in self._fields.items()
            if key == cell.key and len(field.shown) <= _MOST_STATUSES
            if field is own or len(field.shown.keys() & own.shown.keys()) > 1
        ]


def is_status(cell: Cell) -> bool:
    plain = cell.text.replace("_", "").replace(" ", "")
    return bool(cell.tool) and "stat" in fold(cell.key) and plain.isalpha() and len(cell.text.split()) <= 3
