"""The agents seen in traffic, written to a suite's `agents/` and `prompts/`."""

import re
import sys
from collections.abc import Container
from itertools import count

import msgspec

from runback_proxy import jsontext
from runback_proxy.messages import Verbatim
from runback_proxy.traffic import Conversation
from runback_replay.mining.prompts import Sighting, find_templates, sight
from runback_replay.mining.survey import words_of
from runback_replay.specs.request_pattern import system_prompt
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger, digest

# These identify one request or customer, and say nothing of how the agent behaves.
_PER_REQUEST = frozenset(
    {"user", "metadata", "safety_identifier", "prompt_cache_key", "seed", "store", "stream_options"}
)
_HEADER = "The agent as it was recorded. `runback replay` rebuilds it from this file and its prompt."


def slug(text: str, *, otherwise: str) -> str:
    """The text as a file name."""
    return "-".join(re.findall(r"[a-z0-9]+", words_of(text)))[:60].strip("-") or otherwise


class Setups:
    """The distinct agents in the traffic.

    `observe` all the traffic, then `settle`, then `write` for each scenario's conversation.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._sightings: list[Sighting] = []
        self._labels: dict[str, str] = {}
        self._contexts: dict[str, tuple[str, dict[str, str]]] = {}
        self._templates = dict(ledger.templates)
        self._written: set[str] = set()
        self._unstored: set[str] = set()

    def observe(self, conversation: Conversation) -> None:
        if prompt := system_prompt(conversation):
            self._sightings.append(sight(conversation, sys.intern(prompt)))
            self._labels[conversation.id] = _label(conversation)

    def settle(self) -> None:
        """Templates that the suite already has come first, so that its placeholders keep their names."""
        known = sorted(self._templates, key=lambda name: -sum(map(len, self._templates[name].fixed)))
        new = [sighting for sighting in self._sightings if not any(self._fit(sighting, n) for n in known)]
        for template, sightings in find_templates(new):
            name = _unused(self._labels[sightings[0].conversation], self._templates)
            self._templates[name] = template
            for sighting in sightings:
                self._fit(sighting, name)

    def _fit(self, sighting: Sighting, name: str) -> bool:
        context = self._templates[name].context(sighting.prompt)
        if context is not None:
            self._contexts[sighting.conversation] = (name, context)
        return context is not None

    def write(self, conversation: Conversation) -> tuple[str, dict[str, str]]:
        """Write the conversation's agent if it is new; give its name, and the context of the prompt."""
        ledger = self._ledger
        prompt, context = self._contexts.get(conversation.id, (None, {}))
        document: Verbatim = {
            "version": 1,
            "model": conversation.model,
            "api": conversation.api,
            "prompt": prompt,
            "parameters": {k: v for k, v in conversation.parameters.items() if k not in _PER_REQUEST},
            "tools": msgspec.to_builtins(conversation.tools),
        }
        key = digest(jsontext.dumps([conversation.agent, document]))
        if key not in ledger.agents:
            ledger.agents[key] = _unused(_label(conversation), ledger.agents.values())
        name = ledger.agents[key]
        # One call that asked the provider not to keep it is enough for the agent's replays to ask the same.
        if conversation.parameters.get("store") is False and name not in self._unstored:
            self._unstored.add(name)
            self._written.discard(name)
            document["parameters"]["store"] = False
        if name not in self._written:
            self._written.add(name)
            ledger.write_yaml(layout.agent_file(name), document, _HEADER)
            if prompt is not None:
                ledger.templates[prompt] = self._templates[prompt]
                ledger.write_text(layout.prompt_file(prompt), self._templates[prompt].text)
        return name, context


def _label(conversation: Conversation) -> str:
    return slug(conversation.agent or "", otherwise="default")


def _unused(stem: str, taken: Container[str]) -> str:
    return next(name for i in count(1) if (name := stem if i == 1 else f"{stem}-{i}") not in taken)
