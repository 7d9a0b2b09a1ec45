"""Putting the turns that the agent never saw back into its later requests."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from runback_proxy.messages import Message, Request, ToolCall, ToolResult
from runback_proxy.wire.normal import normal_form


@dataclass(frozen=True, slots=True)
class Episode:
    """One request of the agent, as the model lived it.

    `hidden` came between the request, whose last message had the normal form `cue`, and the replies that the
    agent was `shown`. When the last reply mixed live and sandboxed calls, `whole` is that reply uncut, and
    `results` answer its sandboxed calls.
    """

    cue: bytes
    hidden: tuple[Message, ...]
    shown: frozenset[bytes]
    whole: Message | None = None
    results: tuple[Message, ...] = ()


def cue_of(messages: Sequence[Message]) -> bytes:
    return next((normal_form(message) for message in reversed(messages) if message.role != "system"), b"")


class HiddenTurns:
    """The tool calls and results that the sandbox kept from the agent."""

    def __init__(self) -> None:
        self._episodes: dict[Hashable, Episode] = {}
        # Results that the provider's stored history still waits for, by response id or conversation id.
        self._owed: dict[str, tuple[Message, ...]] = {}

    def remember(self, key: Hashable, episode: Episode, held_as: str | None) -> None:
        """A second answer to one request takes the place of the first."""
        self._episodes[key] = episode
        if held_as and episode.results:
            self._owed[held_as] = episode.results

    def splice(self, request: Request) -> Request:
        """The request with its hidden turns, or the very same object when it lacks none."""
        messages: list[Message] = []
        # A call that offers no tools is a router's or a guardrail's, and APIs may refuse tool turns there.
        found = self._locate(request.messages) if request.tools else {}
        for position, message in enumerate(request.messages):
            whole = [message]
            for episode in found.get(position, ()):
                messages += episode.hidden
                if episode.whole and normal_form(message) in episode.shown:
                    whole = [episode.whole, *episode.results]
                elif episode.whole:
                    messages += (_without_live_calls(episode.whole, episode.results), *episode.results)
            messages += whole
        owed = self._owed.get(request.previous_response_id or "", ())
        owed += self._owed.pop(request.provider_conversation or "", ())
        start = int(bool(messages) and messages[0].role == "system")
        messages[start:start] = owed
        return (
            request if len(messages) == len(request.messages) else replace(request, messages=tuple(messages))
        )

    def _locate(self, messages: Sequence[Message]) -> dict[int, list[Episode]]:
        """The episodes that led up to each reply in a history.

        The newest are matched first, since agents trim a history at its start. An episode whose reply the
        agent has reworded or dropped is known by the message that came before it.
        """
        waiting = list(reversed(self._episodes.values()))
        replies = [i for i in reversed(range(len(messages))) if messages[i].role == "assistant"]
        found: dict[int, list[Episode]] = {position: [] for position in replies}
        cues = {position: cue_of(messages[:position]) for position in replies}
        for position in replies:
            said = normal_form(messages[position])
            if same := [episode for episode in waiting if said in episode.shown]:
                found[position].append(next((each for each in same if each.cue == cues[position]), same[0]))
                waiting.remove(found[position][0])
        for position, cue in cues.items():
            if all(episode.cue != cue for episode in found[position]) and (
                same := [episode for episode in waiting if episode.cue == cue]
            ):
                found[position].insert(0, max(same, key=lambda each: bool(each.hidden or each.results)))
                waiting.remove(found[position][0])
        return found


def _without_live_calls(mixed: Message, results: Sequence[Message]) -> Message:
    answered = {part.call_id for result in results for part in result.parts if isinstance(part, ToolResult)}
    return dropping(mixed, [call for call in mixed.tool_calls if call.id not in answered])


def dropping(reply: Message, calls: Sequence[ToolCall]) -> Message:
    return replace(reply, parts=tuple(part for part in reply.parts if part not in calls))
