"""The words of a text in any language: folded, cut to stems, and without those that carry no meaning."""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache

from stop_words import LANGUAGE_MAPPING, get_stop_words
from unicode_rbnf import RbnfEngine

# Chinese and Japanese have no spaces, so each pair of their characters stands for a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W\d_{UNSPACED}]+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_STEM, _SMALL_WORD = 5, 4
_SENTENCE_END = re.compile(
    r"(?<=[^\d\s][.!?])\s+|(?<=\s[!?])\s+|(?<=\w\w[.!?])\s+(?=[A-Z])|(?<=[。！？])|\s*\n\s*"
)
# Japanese writes its grammar in hiragana.
_GRAMMAR = re.compile("[\u3040-\u309f]")
# These two are folded.
_COURTESIES = frozenset(
    """sorry apologies apologize apologise unfortunately afraid unable assist assistance happy glad welcome
    hello morning leider entschuldigung gern gerne hallo desole malheureusement bonjour siento lamentablemente
    hola purtroppo spiace infelizmente desculpe helaas""".split()
)
_IGNORANCE = re.compile(
    r"""\b(?:(?:do not|don't) (?:know|have (?:\w+ ){0,2}(?:information|details|answer))|no idea|not sure
    |weiss ich (?:\w+ )?nicht|ich weiss (?:\w+ ){0,2}nicht|keine (?:angaben|ahnung|informationen)|ne sais pas
    |no (?:lo )?se(?= [cqds][ouai]|\W*$)|non (?:lo )?so|nao sei|weet (?:ik |het )?niet)\b
    |[わ分]かりません|わかりかね|不知道|不清楚""".replace("\n    ", "")
)


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def is_ignorant(sentence: str) -> bool:
    """Whether it says "I don't know". Whatever words it borrows from the question, it answers nothing."""
    return _IGNORANCE.search(fold(sentence)) is not None


def fold(text: str) -> str:
    """Without letter case, accents or typographic variants."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return re.sub("[\u2010-\u2015]", "-", unicodedata.normalize("NFC", plain)).replace("’", "'")


def words_in(text: str) -> list[str]:
    return [pair or word for pair, word in _WORD.findall(fold(text))]


def stem(word: str) -> str:
    """Enough of a folded word to match "refund" with "refunded", and "fee" with "fees"."""
    return (word.removesuffix("s") if len(word) > 3 else word)[:_STEM]


def stems(text: str) -> set[str]:
    return set(map(stem, words_in(text)))


def name_stems(name: str) -> list[str]:
    """Of a field or a tool, in order."""
    return list(map(stem, words_in(_CAMEL.sub(" ", name))))


def key_words(text: str, language: str | None = None) -> dict[str, str]:
    """The words that say what a text is about, in order, by their stems."""
    empty = _stop_words()[language or language_of(text)]
    found: dict[str, str] = {}
    for word in words_in(text):
        is_empty = word in empty or word in _COURTESIES or _GRAMMAR.search(word)
        if not is_empty and (len(word) > 2 or not word.isascii()):
            found.setdefault(stem(word), word)
    return found


def language_of(text: str) -> str:
    """The language whose small words the text uses most. A word that several have says less."""
    votes: Counter[str] = Counter()
    # A long word in one language's list, such as Spanish "total", may be an ordinary word in another.
    for word in (word for word in words_in(text[:2000]) if len(word) <= _SMALL_WORD):
        languages = _languages_by_word().get(word, ())
        votes.update(dict.fromkeys(languages, 60 // max(len(languages), 1)))
    return max(votes, key=lambda language: (votes[language], language == "en"), default="en")


@lru_cache(1024)
def spelled(number: int, language: str) -> frozenset[str]:
    """A number in words, in each of its genders and cases."""
    if language not in RbnfEngine.get_supported_languages():
        return frozenset()
    return frozenset(map(fold, _speller(language).format_number(number).text_by_ruleset.values()))


_speller = cache(RbnfEngine.for_language)


@cache
def _stop_words() -> dict[str, frozenset[str]]:
    return {code: frozenset(words_in(" ".join(get_stop_words(code)))) for code in LANGUAGE_MAPPING}


@cache
def _languages_by_word() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for language, words in _stop_words().items():
        for word in words:
            found.setdefault(word, []).append(language)
    return found
