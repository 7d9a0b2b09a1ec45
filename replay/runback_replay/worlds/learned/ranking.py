"""Ranking texts for a query in any language, by SQLite's BM25 over pieces of words."""

import math
import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from runback_replay.basics.values import UNSPACED

_RUN = re.compile(rf"([{UNSPACED}\uac00-\ud7af]+)")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
# Pieces of four letters match across endings and inside compounds, with no stemmer for each language.
_PIECE = 4
_START = "ˆ"
_MOST_WORDS = 40
_LONGEST = 20_000


@dataclass(frozen=True, slots=True)
class Match:
    """`coverage` is the share of the query's telling words that the text has."""

    index: int
    score: float
    coverage: float


def words_of(text: str) -> list[str]:
    """Without case or accents. In a script with no spaces, each pair of characters counts as a word."""
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text[:_LONGEST])))
    gaps = {ord(char): " " for char in set(plain) if unicodedata.category(char)[0] not in "LMN"}
    found: list[str] = []
    for index, part in enumerate(_RUN.split(plain.casefold().translate(gaps))):
        found += (list(map("".join, pairwise(part))) or [part]) if index % 2 else part.split()
    return found


def _pieces(word: str) -> list[str]:
    marked = _START + word[:40]
    return [marked[at : at + _PIECE] for at in range(max(len(marked) - _PIECE + 1, 1))]


def _indexed(text: str) -> str:
    return " ".join(piece for word in words_of(text) for piece in _pieces(word))


def _stem(word: str) -> str:
    """The query for a word with any ending, and for a long one inside a compound too."""
    pieces = _pieces(word[: max(4, min(len(word) - 2, 7))])
    return '"' + " ".join(pieces[len(pieces) > 2 :]) + '"'


def _telling(word: str) -> float:
    """In every language, the words that say least are the shortest."""
    return (
        1.0 if len(word) > 4 or _RUN.match(word) or re.search(r"\d", word) else 0.15 * max(len(word) - 1, 0.3)
    )


class Ranker:
    """Each text comes with the queries that are known to find it."""

    def __init__(self, texts: Iterable[tuple[str, str]]) -> None:
        # Trials share a ranker, and a sandbox answers them on a thread of its own.
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._lock = threading.Lock()
        self._db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, queries, tokenize=ascii)")
        self._size = self._insert(texts, 0)
        self._db.commit()

    def __del__(self) -> None:
        self._db.close()

    def _insert(self, texts: Iterable[tuple[str, str]], first: int) -> int:
        rows = [(n, _indexed(text), _indexed(queries)) for n, (text, queries) in enumerate(texts, first)]
        self._db.executemany("INSERT INTO texts (rowid, text, queries) VALUES (?, ?, ?)", rows)
        return first + len(rows)

    def rank(self, query: str, more: Sequence[tuple[str, str]]) -> list[Match]:
        """The best first. `more` are ranked this once, with indexes after those of the other texts."""
        words = list(dict.fromkeys(words_of(query)))[:_MOST_WORDS]
        if not words:
            return []
        anything = " OR ".join(f'"{piece}"' for piece in dict.fromkeys(p for w in words for p in _pieces(w)))
        select = "SELECT rowid, -bm25(texts) FROM texts WHERE texts MATCH ?"
        with self._lock:
            try:
                size = self._insert(more, self._size)
                scores = self._db.execute(select, (anything,)).fetchall()
                hits = [{row for row, _ in self._db.execute(select, (_stem(word),))} for word in words]
            finally:
                self._db.rollback()
        weights = [
            _telling(word) * math.log(1 + size / max(len(rows), 1))
            for word, rows in zip(words, hits, strict=True)
        ]
        matches = [
            Match(
                row,
                score,
                sum(w for w, rows in zip(weights, hits, strict=True) if row in rows) / sum(weights),
            )
            for row, score in scores
        ]
        return sorted(matches, key=lambda match: (-match.score * match.coverage, match.index))
