"""The words that people write for an outcome."""

from runback_proxy.traffic import Outcome

_WORDS: dict[Outcome, str] = {
    "success": "success successful succeeded pass passed ok good correct resolved yes y true 1 1.0 1,0 ✓ ✔",
    "failure": "failure failed fail unsuccessful bad wrong incorrect unresolved no n false 0 0.0 0,0 ✗ ✘",
    "unknown": "unknown unlabelled unlabeled ?",
}
_MEANINGS = {word: outcome for outcome, words in _WORDS.items() for word in words.split()}


def parse_outcome(word: str) -> Outcome:
    """Raises `ValueError` for a word that names no outcome."""
    try:
        return _MEANINGS[word.strip().casefold()]
    except KeyError:
        raise ValueError(
            f"{word!r} is not an outcome; write success, failure or unknown (or pass/fail, yes/no, 1/0)"
        ) from None
