"""How a customer ends a conversation."""

import re

from runback_replay.customers.wording import asked_in, identifiers

STOP = "###STOP###"
_TOKEN = re.compile(r"#{2,}\s?(?:STOP|TRANSFER|OUT[-_ ]OF[-_ ]SCOPE)\s?#{2,}", re.IGNORECASE)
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


def split_stop(text: str) -> tuple[str, bool]:
    """The words without any stop token, and whether there was one."""
    words, tokens = _TOKEN.subn("", text)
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
