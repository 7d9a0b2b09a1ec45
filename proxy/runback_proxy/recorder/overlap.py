"""Whether a history that was cut or rewritten still shows which call it continues."""

from runback_proxy.recorder.clues import MARK, Clues, Rank
from runback_proxy.store.contents import ASSISTANT, TOOL, USER

# Any two customers may hear "Anything else?". These many characters in common are no longer chance.
_DISTINCTIVE = 60
_UNMISTAKABLE = 200
_LONG_OVERLAP = 6


def judge(earlier: Clues, later: Clues) -> Rank | None:
    """`earlier` gave the last reply in the history of `later`. How well does the rest agree, if at all?"""
    if earlier.name and earlier.name == later.name:
        return Rank.TRIMMED
    if earlier.wants and earlier.key(Rank.SAME_WORDS) == later.key(Rank.SAME_WORDS):
        return None  # They have the same history, so they stand side by side.
    history = _marks(later.trail)[: later.heard]
    before = _marks(earlier.trail)
    before = [*before, history[-1]] if earlier.answered else before[: earlier.heard]
    shared = 0
    while shared < min(len(history), len(before)) and history[-1 - shared] == before[-1 - shared]:
        shared += 1
    foreign = [mark for mark in history if mark not in before]
    weight = sum(mark[1] for mark in history if mark in before)
    if all(mark[0] == TOOL for mark in foreign):
        # Messages were dropped, or old tool results blanked. One short reply alone may be a canned greeting.
        return Rank.TRIMMED if len(history) - len(foreign) > 1 or weight >= _DISTINCTIVE else None
    if shared >= _LONG_OVERLAP:
        return Rank.REWRITTEN
    if weight >= _DISTINCTIVE and USER in {mark[0] for mark in history} - {mark[0] for mark in foreign}:
        return Rank.REWRITTEN  # The customer's words are all the same, and the agent rewrote its own.
    replies = sum(mark[0] == ASSISTANT for mark in foreign)
    shorter = later.history < (earlier.length + 1 if earlier.answered else earlier.history)
    if len(foreign) <= 2 and later.history <= earlier.length + 1:
        # A summary stands for the earlier messages, perhaps with a reply that acknowledges it. If nothing
        # got shorter, it either replaced the last summary or is another customer's opening.
        if shorter and (weight >= _DISTINCTIVE or shared > len(foreign)):
            return Rank.REWRITTEN
        if shared > 2 and len(foreign) == 1:
            return Rank.REWRITTEN
    # Every reply is the same, and what the agent had added to the customer's words is gone.
    return Rank.REWRITTEN if not replies and weight >= _UNMISTAKABLE else None


def _marks(trail: bytes) -> list[bytes]:
    return [trail[start : start + MARK] for start in range(0, len(trail), MARK)]
