"""How a customer ends a conversation."""

import re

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
