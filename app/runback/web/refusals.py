"""Marking the actions that the backend refused, by the test that decides a conversation's job."""

from collections.abc import Sequence
from dataclasses import replace

from runback_proxy.traffic import Conversation
from runback_replay.reports.transcripts import TranscriptLine
from runback_replay.worlds.learned.recorded import is_refused
from runback_replay.worlds.learned.rules import Rules


def with_refusals(
    entries: Sequence[TranscriptLine], conversation: Conversation, rules: Rules
) -> list[TranscriptLine]:
    """`entries` are the conversation's own. Those that the provider ran have a source, and are no actions."""
    refused = (is_refused(action, rules) for action in conversation.actions)
    return [
        replace(entry, failed=next(refused)) if entry.kind == "action" and entry.source is None else entry
        for entry in entries
    ]
