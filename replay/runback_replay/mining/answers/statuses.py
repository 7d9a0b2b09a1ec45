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
    """One tool's field. `said` counts conversations by word, and `with_status` those that showed a status.

    `instead` has the words that were said where the status itself was not.
    """

    def __init__(self) -> None:
        self.statuses: set[str] = set()
        self.conversations = 0
        self.shown: Counter[str] = Counter()
        self.said: Counter[str] = Counter()
        self.with_status: dict[str, Counter[str]] = defaultdict(Counter)
        self.instead: dict[str, set[str]] = defaultdict(set)

    def words_for(self, status: str) -> list[str]:
        share = self.shown[status] / max(self.conversations, 1)
        needed = math.log(_CHANCE, share) if 0 < share < 1 else math.inf
        often = (pair for pair in self.with_status[status].most_common() if pair[0] in self.instead[status])
        return [word for word, count in often if count >= max(needed, 2, 0.95 * self.said[word])]


class Statuses:
    """Counts that grow with the vocabulary, and not with the traffic."""

    def __init__(self) -> None:
        self._fields: dict[tuple[str, str], _Field] = defaultdict(_Field)
        self._spelling: dict[str, str] = {}

    def observe_cells(self, cells: Iterable[Cell]) -> None:
        """Which statuses there are. Any conversation can show that."""
        for cell in filter(is_status, cells):
            if len((field := self._fields[cell.tool, cell.key]).statuses) <= _MOST_STATUSES:
                field.statuses.add(cell.text)

    def observe_words(self, cells: Iterable[Cell], words: Mapping[str, str]) -> None:
        """`words` are the agent's own, by stem, in a conversation that only asked a question."""
        self._spelling.update(words)
        shown: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cell in filter(is_status, cells):
            shown[cell.tool, cell.key].add(cell.text)
        for name, statuses in shown.items():
            if len((field := self._fields[name]).statuses) <= _MOST_STATUSES:
                field.conversations += 1
                field.shown.update(statuses)
                field.said.update(words.keys())
                for status in statuses:
                    field.with_status[status].update(words.keys())
                    field.instead[status].update(() if stems(status) <= words.keys() else words)

    def words_for(self, cell: Cell) -> list[str]:
        """Those that agents said with this status too often for chance, and hardly ever without it."""
        found = (word for field in self._like(cell) for word in field.words_for(cell.text))
        return [self._spelling[word] for word in dict.fromkeys(found)][:_MOST_WORDS]

    def rivals(self, cell: Cell) -> list[str]:
        """The field's other statuses and their words, but for what agents also say of this one."""
        fields = self._like(cell)
        others = sorted({status for field in fields for status in field.statuses} - {cell.text})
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
            if key == cell.key and len(field.statuses) <= _MOST_STATUSES
            if field is own or len(field.statuses & own.statuses) > 1
        ]


def is_status(cell: Cell) -> bool:
    plain = cell.text.replace("_", "").replace(" ", "")
    return bool(cell.tool) and "stat" in fold(cell.key) and plain.isalpha() and len(cell.text.split()) <= 3
