"""The phrases with which agents say that a change has been made."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise

from runback_proxy.traffic import Conversation
from runback_replay.basics.verdict import Kind
from runback_replay.grading.figures import without_figures
from runback_replay.grading.shown import paragraphs, replies, statements
from runback_replay.grading.stances import assertions
from runback_replay.grading.words import UNSPACED, fold, words_in

_LEAST, _MOST_PHRASES = 3, 16
# With fewer conversations that changed nothing, a phrase may be missing from them by chance.
_ENOUGH = 10
_CLAUSE_END = re.compile(r"[.,:;!?\n*()]")
_SPACED_WORD = re.compile(rf"[^\W\d_{UNSPACED}]+(?:'[^\W\d_]+)?|\S")


def _may_claim(word: str) -> bool:
    """An agent can "confirm that" nothing has changed, too."""
    return (
        len(word) > 1 and not word.startswith(("confirm", "bestatig")) and word not in ("that", "dass", "que")
    )


def _phrases(text: str) -> set[str]:
    """Pairs of words, since "done" and "fait" alone mean too many things. Without spaces, of characters."""
    plain = fold(without_figures(text))
    clauses = (_SPACED_WORD.findall(clause) for clause in _CLAUSE_END.split(plain))
    pairs = {f"{a} {b}" for words in clauses for a, b in pairwise(words) if _may_claim(a) and _may_claim(b)}
    return pairs | {word for word in words_in(plain) if re.fullmatch("[\u3400-\u9fff]{2}", word)}


class Claims:
    """Counts by language. They grow with the ways in which agents put things, and not with the traffic."""

    def __init__(self) -> None:
        self._after: dict[str, Counter[str]] = defaultdict(Counter)
        self._unchanged: Counter[str] = Counter()
        self._elsewhere: set[int] = set()

    def observe(
        self, conversation: Conversation, kind: Callable[..., Kind], language: str, *, changed: bool
    ) -> None:
        writes = (a.asked_at for a in conversation.actions if kind(a.call.name, a.call.parsed()) == "write")
        last = max(writes, default=None) if changed else None
        self._unchanged[language] += not changed
        said = replies(conversation.messages, kind)
        earlier = [text for at, text in said.items() if last is None or at <= last]
        earlier += [message.text for message in conversation.messages if message.role == "user"]
        self._elsewhere.update(hash(phrase) for text in earlier for phrase in _phrases(text))
        for text in [text for at, text in said.items() if last is not None and at > last][:1]:
            self._after[language].update(
                _phrases(assertions("".join(paragraphs(statements(text))[:1]) or text))
            )

    def phrases(self, language: str) -> list[str]:
        """Those said just after a change, and never before one or without one."""
        after = self._after[language] if self._unchanged[language] >= _ENOUGH else Counter()
        found = (
            phrase for phrase in after if after[phrase] >= _LEAST and hash(phrase) not in self._elsewhere
        )
        return sorted(found, key=lambda phrase: (-after[phrase], phrase))[:_MOST_PHRASES]
