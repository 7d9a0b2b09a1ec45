"""What the traffic shows about words: which are mere habit, ask for a change, or stand for a status."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from runback_replay.grading.shown import Cell
from runback_replay.grading.words import fold, key_words, name_stems, stems

_ENOUGH = 3
_MOST_STATUSES = 12
# A word in more of the conversations than this is the agent's manner.
_HABIT, _ENOUGH_FOR_HABITS = 0.5, 20


class Habits:
    """Counts of words, which grow with the vocabulary and not with the traffic."""

    def __init__(self) -> None:
        self._conversations = 0
        self._said: Counter[str] = Counter()
        self._opened: Counter[str] = Counter()
        self._opened_a_change: Counter[str] = Counter()
        self._named: dict[bool, set[str]] = {True: set(), False: set()}
        self._spelling: dict[str, str] = {}
        # By field and status: the conversations that showed it alone, under "", and the words said in them.
        self._with_status: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        self._not_statuses: set[str] = set()

    def observe(self, opening: str, said: str, cells: Iterable[Cell], *, changed: bool, asked: str) -> None:
        words = key_words(said)
        self._conversations += 1
        self._said.update(words.keys())
        self._opened.update(stems(opening))
        self._opened_a_change.update(stems(opening) if changed else ())
        if changed:
            return
        own = words.keys() - stems(asked)
        self._spelling |= {each: words[each] for each in own if each not in self._spelling}
        shown: dict[str, set[str]] = defaultdict(set)
        for cell in filter(is_status, cells):
            shown[cell.key].add(cell.text)
        for field in shown.keys() - self._not_statuses:
            statuses = self._with_status[field]
            for status in shown[field]:
                statuses[status].update(["", *own] if len(shown[field]) == 1 else ())
            if len(statuses) > _MOST_STATUSES:
                self._not_statuses.add(field)
                del self._with_status[field]

    def observe_tool(self, name: str, *, writes: bool) -> None:
        self._named[writes].update(word for word in name_stems(name) if len(word) > 3)

    def is_habit(self, stem: str) -> bool:
        return self._conversations >= _ENOUGH_FOR_HABITS and self._said[stem] > _HABIT * self._conversations

    def asks_for_a_change(self, opening: str) -> bool:
        """Whether it has a word that only writes are named with, or that nearly always came before one."""
        return not stems(opening).isdisjoint(self._named[True] - self._named[False]) or any(
            self._opened_a_change[word] >= max(_ENOUGH, 0.7 * self._opened[word])
            for word in key_words(opening)
        )

    def words_for(self, cell: Cell) -> list[str]:
        """The words, in any language, that agents often said for this status and never for another."""
        statuses = self._with_status.get(cell.key, {})
        own = statuses.get(cell.text, Counter())
        others = [words for status, words in statuses.items() if status != cell.text]
        if sum(words[""] for words in others) < _ENOUGH:
            return []
        often = (
            word for word, count in own.most_common(60) if word and count >= max(_ENOUGH, 0.05 * own[""])
        )
        return [self._spelling[word] for word in often if not any(words[word] for words in others)][:12]

    def rivals(self, cell: Cell) -> list[str]:
        """The field's other statuses, but for those that agents also say of this one."""
        statuses = self._with_status.get(cell.key, {})
        own: Collection[str] = statuses.get(cell.text, ())
        return sorted(s for s in statuses if s != cell.text and not stems(s) <= {*own, *stems(cell.text)})


def is_status(cell: Cell) -> bool:
    """One of a few fixed words, as far as one value can show."""
    plain = cell.text.replace("_", "").replace(" ", "")
    named = "stat" in fold(cell.key)
    return bool(cell.key) and plain.isalpha() and len(cell.text.split()) <= 2 and (named or plain.islower())
