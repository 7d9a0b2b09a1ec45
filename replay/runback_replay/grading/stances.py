"""Whether a reply says yes, says no or declines, in nine languages. No value can show that."""

import re
from collections.abc import Iterable
from typing import Literal

from runback_replay.grading.words import fold, sentences, stems

# All are folded. A yes or a no stands by itself, which "No problem" does not.
_ALONE = r"(?:^|[:—]\s)[\s*_#>]*(?:{})[*_]*\s?(?:[,.:;!—、。，]|-\s|$)"
_YES = re.compile(_ALONE.format("yes|yep|yeah|ja|oui|si|sim|はい|是的"))
_NO = re.compile(_ALONE.format("no|nope|not yet|nein|noch nicht|non|pas encore|nao|nee|いいえ|不是"))
_REGRET = re.compile(
    r"\b(?:sorry|unfortunately|afraid|regret\w*|apolog\w+|leider|bedauer\w*|malheureusement|desolee?|siento"
    r"|lament\w+|desafortunadamente|purtroppo|spiace|infelizmente|helaas"
    r"|rejected|declined|denied|abgelehnt|refus\w+|rechaz\w+)\b|申し訳|あいにく|残念|抱歉|遗憾"
)
_NEGATION = re.compile(
    r"\b(?:no|not|nor|never|nothing|none|cannot|unable|non|too late|nicht|nichts|kein\w*|pas|aucune?|nada|nao"
    r"|niet|geen)\b|n't\b|ません|ない|かね|不|无法|没"
)
_INABILITY = re.compile(
    r"\b(?:cannot|can't|couldn't|unable|not (?:able|possible|allowed|eligible|permitted)|no es posible"
    r"|no (?:\w+ )?p(?:ued|odi)\w+|(?:kann|konnen) (?:\w+ ){0,4}nicht|nicht moglich|ne p(?:eu|ouv)\w+ pas"
    r"|non posso|nao posso|kan (?:\w+ ){0,4}niet)\b|できません|かねます|无法|不能"
)
_UNREAL = re.compile(
    r"\b(?:will|once|until|before|when|if|soon|wird|sobald|bevor|wenn|sera|quand|si|cuando|hasta|antes)\b|'ll\b"
)


def yes_or_no(statements: str) -> set[Literal["yes", "no"]]:
    found: set[Literal["yes", "no"]] = set()
    for sentence in sentences(fold(statements)):
        if _YES.search(sentence):
            found.add("yes")
        if _NO.search(sentence):
            found.add("no")
    return found


def regrets(statements: str) -> bool:
    return _REGRET.search(fold(statements)) is not None


def declines(statements: str) -> bool:
    """Whether it says that something cannot be done, as against that it was not needed or wanted."""
    return regrets(statements) or _INABILITY.search(fold(statements)) is not None


def negates(statements: str, topic: Iterable[str]) -> bool:
    """Whether a sentence with one of these stems has a "not". "Don't hesitate to ask" declines nothing."""
    wanted = set(topic)
    return any(_NEGATION.search(s) and stems(s) & wanted for s in sentences(fold(statements)))


def assertions(statements: str) -> str:
    """The sentences that say what is so. "It has not shipped" and "once it has shipped" do not."""
    return "\n".join(
        s for s in sentences(statements) if not (_NEGATION.search(fold(s)) or _UNREAL.search(fold(s)))
    )
