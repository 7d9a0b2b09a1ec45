"""Reading a conversation's words without a model. Ids and stop tokens are found in any language."""

import re

from runback_replay.grading.words import sentences

_ASKING = re.compile(
    r"[?？؟¿\u037e]|か。"
    r"|\b(please|kindly) (provide|confirm|tell|share|give|specify|send|choose|select|reply|let me)\b"
    r"|\bi(['’]ll| will)? need (your|the|to know)\b|\blet me know (which|what|your|how|whether)\b",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"anything else|something else|any (other|further|more) (questions?|assistance|help|requests?)"
    r"|further (assistance|help)|(assist|help) you further|how (else )?(can|may) i (help|assist)",
    re.IGNORECASE,
)
_CONFIRMATION = re.compile(
    r"\b(confirm|proceed|go ahead|are you sure|yes/no|shall i|should i"
    r"|(reply|type|say) (with )?\W{0,3}yes)\b",
    re.IGNORECASE,
)
_VAGUE = re.compile(
    r"\b(tell me (a \w+ )?more|more (details?|information|context|specific)|elaborate|rephrase)\b",
    re.IGNORECASE,
)
_FILLER_WORDS = (
    "a an and any are as at be but by can could d do does for from have hello help hi how i if in is it "
    "its kindly know let like ll m may me my need of on or our please provide s share so tell thank "
    "thanks that the this to us want was we what which will with would you your give first sure"
)
_FILLER = frozenset(_FILLER_WORDS.split())
# Thai, Lao, Khmer, katakana and Han. Hiragana is left out, since it mostly spells grammar and politeness.
_SPACELESS = "\u0e00-\u0eff\u1780-\u17ff\u30a0-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_SPACELESS}]+)|((?:[^\W_{_SPACELESS}\u3040-\u309f]|[\u0900-\u0dff])+)")
_TOKEN = re.compile(
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|[$€£]?[A-Za-z0-9]+(?:[_.,:/-][A-Za-z0-9]+)*", re.ASCII
)
# Dates, times, amounts and measures have digits too, but a customer may put them in their own words.
_QUANTITY = re.compile(
    r"[$€£].*|[\d,]+\.\d\d?|\d{1,3}(,\d{3})+|\d{1,4}[-/.]\d{1,2}([-/.]\d{1,4})?|\d{1,4}"
    r"|[\d:.,/-]+-?(st|nd|rd|th|s|x|[ap]\.?m|[a-z]{1,2}|[a-z]{3,}(-[a-z]+)*)|[\d:-]*:[\d:-]*|\d+x\d+",
    re.IGNORECASE,
)
_LONGEST_ID = 100
# A short number or a run of capitals is an id only where it is called one.
_LABELLED = re.compile(
    r"(?:#|\b(?i:id|number|order|account|code|reservation|booking)(?: is)?:? )(\d{3,4}|[A-Z]{5,12})(?![\w-])"
)
_CAPITALS = re.compile(r"\b[A-Z]{5,12}\b")
_FIGURE = re.compile(
    r"[$€£]\s?(\d[\d,]*\d(?:\.\d+)?)|(?<![\w.,:/-])((?!19\d\d|20\d\d)\d{3,4}|\d+\.\d\d)(?![\w:/-])"
)
STOP = "###STOP###"
_STOP_TOKEN = re.compile(r"#{2,}\s?(?:STOP|TRANSFER|OUT[-_ ]OF[-_ ]SCOPE)\s?#{2,}", re.IGNORECASE)
_FAREWELL = re.compile(
    r"\b(thanks?|bye|goodbye|appreciate|that(['’]s| is| will be) (all|it|everything)|nothing else|you too"
    r"|take care|have a \w+ (day|one))\b",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    r"\?|\b(yes|yeah|yep|sure|please|confirm|confirmed|proceed|go ahead|go for it|do (it|that|so)|let['’]s"
    r"|i agree|i accept|i['’]ll (take|go with)|i want|i['’]d like|sounds good|that works|correct)\b",
    re.IGNORECASE,
)


def asked_in(reply: str) -> str:
    """The sentences in which an agent asks for something. "Anything else?" asks for nothing."""
    return " ".join(s for s in sentences(reply) if _ASKING.search(s) and not _COURTESY.search(s))


def is_courteous(reply: str) -> bool:
    """Whether an agent offers more help, as it does when it has finished."""
    return _COURTESY.search(reply) is not None


def is_specific(question: str) -> bool:
    """Whether a question asks for something in particular, as "Could you tell me more?" does not."""
    return bool(question) and not _VAGUE.search(question)


def only_asks(reply: str) -> bool:
    """Whether a reply is nothing but questions, and so cannot have been the answer to one."""
    return all(_ASKING.search(s) and not _COURTESY.search(s) for s in sentences(reply) or [""])


def asks_consent(question: str) -> bool:
    return _CONFIRMATION.search(question) is not None


def topic_words(text: str) -> set[str]:
    """Cut to five letters, which is stemming enough to match "cancel" with "cancellation"."""
    words = re.findall(r"[^\W_]+", text.lower())
    return {word[:5] if word.isascii() else word for word in words if word not in _FILLER}


def fragments(text: str) -> set[str]:
    """Pieces of words, by which two texts in any one language can be compared without knowing its grammar.

    Four letters find "mail" in "E-Mail-Adresse" and in "email". A script with no spaces is cut into pairs.
    """
    found: set[str] = set()
    for spaceless, word in _WORD.findall(text.casefold()):
        if word not in _FILLER:
            run, size = (spaceless, 2) if spaceless else (word, 4)
            found.update(run[start : start + size] for start in range(max(1, len(run) - size + 1)))
    return {piece for piece in found if len(piece) > 2 or not piece.isascii()}


def identifiers(text: str) -> list[str]:
    """What looks like an id: an email address, a long number, or letters mixed with digits."""
    found = _LABELLED.findall(text)
    for token in _TOKEN.findall(text):
        if len(token) > _LONGEST_ID:
            continue
        code = token.isupper() and len(token) >= 5 and token.isalnum()
        if "@" in token or (
            len(token) >= 3 and re.search(r"\d", token) and (code or not _QUANTITY.fullmatch(token))
        ):
            found.append(token)
    return list(dict.fromkeys(found))


def figures(text: str) -> list[str]:
    """Lesser values: amounts, short numbers such as the end of a card's, and codes of letters alone."""
    return [match.group(1) or match.group(2) for match in _FIGURE.finditer(text)] + _CAPITALS.findall(text)


def mentions(text: str, value: str) -> bool:
    """Whether the text has this value on its own, whatever its case and punctuation: `#W-123` is `w123`."""
    runs = re.findall(r"[^\W\d_]+|\d+", value.lower().replace(",", ""))
    if not runs:
        return False
    text = text.lower().replace(",", "")
    if not all(run in text for run in runs):
        return False
    before = r"(?<!\d)" if runs[0].isdigit() else r"(?<![a-z])"
    after = r"(?!\d)" if runs[-1].isdigit() else r"(?![a-z])"
    return re.search(before + r"[\W_]{0,2}".join(map(re.escape, runs)) + after, text) is not None


def quote(text: str, length: int = 100) -> str:
    line = " ".join(text.split())
    return f'"{line}"' if len(line) <= length else f'"{line[: length - 1]}…"'


def split_stop(text: str) -> tuple[str, bool]:
    """The words without any stop token, and whether there was one."""
    words, tokens = _STOP_TOKEN.subn("", text)
    return words.strip(), tokens > 0


def needs_answer(last_words: str) -> bool:
    """Whether the agent should get to finish. Anything but a plain farewell may be a confirmation."""
    if not any(character.isalnum() for character in last_words):
        return False
    return bool(_REQUEST.search(last_words)) or not _FAREWELL.search(last_words)


def only_farewells(said_before: str, heard: str, said: str) -> bool:
    """Whether a customer who wrote no stop token has finished all the same.

    One farewell is not enough, since "That's all" also answers "Any other items?". It takes two, with no
    question from the agent between them.
    """
    return not asked_in(heard) and all(
        _FAREWELL.search(words) and not needs_answer(words) and not identifiers(words)
        for words in (said_before, said)
    )
