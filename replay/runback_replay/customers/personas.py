"""Manners that a simulated customer can take on in place of the recorded one. None touches the goal."""

from runback_proxy.errors import RunbackError

RECORDED = "recorded"
_PERSONAS = {
    "terse": "Write as few words as you can, with no greetings and no thanks. Answer only what was asked.",
    "impatient": (
        "You are short of time and let it show. Push for a quick result and grumble at repeated questions, "
        "but stay until the job is done."
    ),
    "vague": (
        "Open with a loose description of what you want and leave out the details. "
        "Give each one, exactly, when the agent asks for it."
    ),
}


def manner_of(persona: str, recorded: str | None) -> str | None:
    if persona == RECORDED:
        return recorded
    if persona not in _PERSONAS:
        raise RunbackError(
            f"There is no persona {persona!r}. Choose from {', '.join([*_PERSONAS, RECORDED])}."
        )
    return _PERSONAS[persona]
