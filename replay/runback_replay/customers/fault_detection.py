"""Catching a simulated customer that strays. No check sees the verdict, so reruns favour neither side."""

import re

from runback_replay.customers.language import asked_in, asks_consent, identifiers, mentions, quote
from runback_replay.trials.protocols import CustomerFault

_AGENT_TALK = re.compile(
    r"^\W*(agent|assistant|support agent|representative)\W{0,2}:"
    r"|\bhow (can|may) i (help|assist) you\b|\banything else (that )?i can (help|assist) you\b"
    r"|\bi(['’]d| would|['’]ll| will|['’]m| am) (be )?(happy|glad|here) to (help|assist) you\b"
    r"|\bi(['’]ve| have) (\w+ly )?(cancell?ed|updated|processed|refunded|booked|issued|changed) your\b"
    r"|\b(provide|give|tell|share)( me)?( with)? your (order|user|account|booking|reservation|customer)"
    r" (id|number)\b|\bthank you for (contacting|reaching out to) us\b"
    r"|\bas an ai\b|\bi(['’]m| am) an? (ai|language model|virtual assistant)\b",
    re.IGNORECASE,
)
_ONLY_THANKS = re.compile(r"(thanks|thank you)( (so|very) much)?( for( \w+){1,3})?\W*", re.IGNORECASE)
_REPEATS = 3
# "Yes" may well be the right answer to several questions in a row.
_SHORT_REPEATS = 6
_SHORT_WORDS = 3


class Watch:
    """Checks each turn of one simulated customer against what it may know and do.

    `known` is all that the customer may know before the conversation starts.
    """

    def __init__(self, known: str) -> None:
        self._brief = known.lower()
        self._known = known
        self._heard: list[str] = []
        self._said: list[str] = []

    def check(self, heard: str, said: str, *, leaving: bool) -> None:
        """Raises `CustomerFault`."""
        self._known += f"\n{heard}"
        self._heard.append(_plain(heard))
        self._said.append(_plain(said))
        if not said and (not leaving or len(self._said) == 1):
            raise CustomerFault("said nothing", "")
        for value in identifiers(said):
            if not mentions(self._known, value):
                raise CustomerFault("made up an id", value)
        # A recorded customer may have talked like that too.
        if (talk := _AGENT_TALK.search(said)) and talk.group().lower() not in self._brief:
            raise CustomerFault("took the agent's role", quote(said))
        # An agent that rightly waits for a yes would fail.
        if not leaving and asks_consent(asked_in(heard)) and _ONLY_THANKS.fullmatch(said):
            raise CustomerFault("said neither yes nor no", quote(said))
        if not leaving and self._loops():
            raise CustomerFault("looped", quote(said))

    def _loops(self) -> bool:
        """When both sides repeat themselves, the one that began it is at fault."""
        said, heard = _repeats(self._said), _repeats(self._heard)
        limit = _SHORT_REPEATS if len(self._said[-1].split()) <= _SHORT_WORDS else _REPEATS
        return said >= limit and said > heard


def _repeats(texts: list[str]) -> int:
    """How many of the last texts are the same."""
    return next((count for count, text in enumerate(reversed(texts)) if text != texts[-1]), len(texts))


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))
