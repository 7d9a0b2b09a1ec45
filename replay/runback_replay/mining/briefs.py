"""What a simulated customer is told, taken from the customer's own recorded turns."""

import re
from collections.abc import Sequence

from runback_proxy import jsontext
from runback_proxy.traffic import Conversation
from runback_replay.basics.values import leaves
from runback_replay.customers.language import (
    asked_in,
    asks_consent,
    identifiers,
    mentions,
    needs_answer,
    topic_words,
)
from runback_replay.customers.turns import RecordedTurn, learned_values, recorded_turns
from runback_replay.grading.words import sentences
from runback_replay.specs.scenario import Brief, Reaction


def _pattern(alternatives: str) -> re.Pattern[str]:
    return re.compile(alternatives.replace("'", "['’]"), re.IGNORECASE)


_PLEASANTRY = _pattern(
    r"^((hi|hello|hey|good (morning|afternoon|evening))( there)?|sure|of course|certainly|okay|ok|alright"
    r"|great|perfect|oh|well|ah|um|actually|got it|i see|i understand|understood|no problem"
    r"|thanks|thank you( (so|very) much)?)\s*([,.!:;—–-]+\s*|$)"
)
_EMPTY = _pattern(
    r"^((can|could|would) you (please )?(help|assist)( me)?( out)?( with (that|this|it))?( please)?"
    r"|(can|could|would) you (please )?(do|handle|sort|arrange) (that|this|it)( for me| out)?"
    r"|is (that|this|it) possible|(will|would) that work"
    r"|(thanks|thank you|i (really )?appreciate)\b((?!\b(but|also|please|now)\b)[^,?])*"
    r"|(no, )?that('s| is| will be) (all|it|everything)\b[^,]*|have a \w+ day|you too|good ?bye|bye"
    r"|(please )?let me know if you need\b.*)\W*$"
)
_CONSENT_WORDS = (
    "yes yeah yep confi proce go ahead corre right sound good works fine great perfe every all detai "
    "looks look agree okay ok now then change chang book booki"
)
_CONSENT = frozenset(_CONSENT_WORDS.split())
_REQUEST = _pattern(
    r"\bi(('d| would)( \w+)? like|( \w+)? (want|need)\b|('m| am) (looking|trying|hoping))"
    r"|\b(can|could|would) (you|i|we)\b|\?|^please\b"
)
_ANOTHER = _pattern(r"\b(also|another|as well|one more|additionally|while (we|you)'re at it)\b")
_PREFERENCE = _pattern(
    r"\b(if|unless|otherwise|instead|prefer\w*|rather|as long as|in that case|cheapest|only|use|go with"
    r"|^yes|let's|keep|(don't|do not) (want|need))\b"
)
_LIST_MARK = re.compile(r"^(\d{1,2}[.)]|[-*•])\s+")
_MANNERS = (
    ("frustrated", _pattern(r"frustrat|unacceptable|ridiculous|angry|upset|disappoint|annoy")),
    ("in a hurry", _pattern(r"\b(urgent\w*|asap|in a (hurry|rush)|as soon as possible)\b")),
    ("insistent", _pattern(r"\b(insist|an exception|supervisor|manager|reconsider)")),
    ("polite", _pattern(r"\b(please|thanks|thank you)\b")),
)
_SHORT_ANSWER_WORDS = 4
_QUESTION_LENGTH = 120


def build_brief(conversation: Conversation) -> Brief:
    """Sort the customer's sentences, less their pleasantries. No word comes from a tool's result."""
    turns = [turn for turn in recorded_turns(conversation) if not turn.silent]
    script = [turn.words for turn in turns]
    learned = learned_values(turns)
    private = _private_words(conversation, script)
    sorted_into: dict[str, list[str]] = {"goal": [], "facts": [], "preferences": []}
    reactions = []
    for turn in turns:
        opening = not sorted_into["goal"]
        if not (opening or turn.answered or needs_answer(turn.words)):
            continue
        for sentence in _substance(turn, private):
            if after := [value for value in learned if mentions(sentence, value)]:
                reactions.append(Reaction(after=after, says=sentence))
            else:
                sorted_into["goal" if opening else _section(sentence)].append(sentence)
    return Brief(
        goal=" ".join(dict.fromkeys(sorted_into["goal"])) or next(iter(script), ""),
        facts=list(dict.fromkeys(sorted_into["facts"])),
        preferences=list(dict.fromkeys(sorted_into["preferences"])),
        reactions=reactions,
        manner=_manner(script),
        script=script,
    )


def _substance(turn: RecordedTurn, private: set[str]) -> list[str]:
    kept = []
    for sentence in sentences(turn.words):
        sentence = _LIST_MARK.sub("", sentence)
        while match := _PLEASANTRY.match(sentence):
            sentence = sentence[match.end() :]
        if identifiers(sentence) or not (_EMPTY.match(sentence) or topic_words(sentence) <= _CONSENT):
            first = sentence.split()[0]
            kept.append(sentence[0].upper() + sentence[1:] if first.isalpha() else sentence)
    # "Blue" or "Yes" means nothing without its question, unless that only asked for a go-ahead.
    question = asked_in(turn.heard)
    answer = kept or sentences(turn.words)[:1]
    short = len(answer) == 1 and len(answer[0].split()) <= _SHORT_ANSWER_WORDS
    if short and 0 < len(question) <= _QUESTION_LENGTH and (kept or not asks_consent(question)):
        return [f'Asked "{_masked(question, private)}": {answer[0]}']
    return kept


def _private_words(conversation: Conversation, script: Sequence[str]) -> set[str]:
    """The words of the values that tools returned, less those that the customer used."""
    results = (
        jsontext.parse_or_text(action.result.content) for action in conversation.actions if action.result
    )
    values = " ".join(str(leaf) for result in results for _, leaf in leaves(result))
    return topic_words(values) - topic_words(" ".join(script))


def _masked(question: str, private: set[str]) -> str:
    """The agent's words, with a gap for each that may have come from a tool."""
    words = [
        "…" if topic_words(word) & private or re.search(r"[\d@]", word) else word for word in question.split()
    ]
    return re.sub("…( …)+", "…", " ".join(words))


def _section(sentence: str) -> str:
    if sentence.startswith('Asked "'):
        return "facts"
    if _REQUEST.search(sentence) and _ANOTHER.search(sentence):
        return "goal"
    return "preferences" if _PREFERENCE.search(sentence) or _REQUEST.search(sentence) else "facts"


def _manner(script: Sequence[str]) -> str | None:
    text = " ".join(script)
    traits = [name for name, pattern in _MANNERS if pattern.search(text)]
    words_a_turn = len(text.split()) / max(1, len(script))
    if text and not 8 <= words_a_turn <= 40:
        traits.append("brief" if words_a_turn < 8 else "talkative")
    return ", ".join(traits) or None
