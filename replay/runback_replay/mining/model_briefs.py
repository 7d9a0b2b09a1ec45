"""Briefs written by a model, and checked against what each customer could have known."""

import asyncio
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from runback_proxy.messages import Message, Request, ToolResult
from runback_proxy.textfile import write_text
from runback_proxy.traffic import Conversation
from runback_replay.basics import yamlfile
from runback_replay.customers.language import figures, identifiers, mentions
from runback_replay.customers.turns import learned_values, recorded_turns
from runback_replay.mining.briefs import build_brief
from runback_replay.models.client import ModelClient, ModelError
from runback_replay.models.metering import MeteredCall
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.specs.scenario import Brief
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.staging import writing

_ATTEMPTS = 2
_PROMPT = """\
Below is a chat between a customer and a support agent. Write a brief from which someone could play this \
customer against a different agent and want the same things.

Use only what the customer wanted and knew before the chat began. Leave out whatever they learned from the \
agent: ids, prices, options, the state of their account, and how it ended. Where they picked an option, give \
what they picked it by, such as "the cheapest". Copy the customer's own ids, names and numbers exactly.

Answer with one JSON object and nothing else:
{"goal": "all that they came for, in the first person", "facts": ["each thing that they know"], \
"preferences": ["each preference, condition or fallback"], "manner": "a few words on how they write"}"""


class _Draft(BaseModel):
    """A brief as a model wrote it, before it is checked."""

    goal: str
    facts: list[str] = []
    preferences: list[str] = []
    manner: str | None = None


async def distil_brief(
    conversation: Conversation,
    client: ModelClient,
    model: ModelSettings,
    meter: Callable[[MeteredCall], None] | None = None,
) -> tuple[Brief, str | None]:
    """The model's brief and None; or the brief built without it, and why the model's was not used.

    The model is never shown a tool's result. A brief that fails the check is sent back once.
    """
    plain = build_brief(conversation)
    turns = recorded_turns(conversation)
    chat = "\n".join(
        f"Agent: {t.seen.strip()}\n" * bool(t.seen.strip()) + f"Customer: {t.words}" for t in turns
    )
    messages: tuple[Message, ...] = (Message.of("system", _PROMPT), Message.of("user", chat))
    for _ in range(_ATTEMPTS):
        request = Request(model.api, None, messages)
        try:
            reply = await client.ask(model, request, caller="customer", meter=meter)
        except ModelError as error:
            return plain, str(error)
        text = reply.choices[0].text
        try:
            draft = _Draft.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
        except ValidationError:
            problem: str | None = "it is not the JSON object that was asked for"
        else:
            problem = _problem(draft, conversation)
            if problem is None:
                return Brief(**draft.model_dump(), reactions=plain.reactions, script=plain.script), None
        again = Message.of("user", f"That brief cannot be used: {problem}. Write it again.")
        messages += (Message.of("assistant", text or "(nothing)"), again)
    return plain, problem


def _problem(draft: _Draft, conversation: Conversation) -> str | None:
    if not draft.goal.strip():
        return "it has no goal"
    turns = recorded_turns(conversation)
    said = "\n".join(turn.words for turn in turns)
    learned = learned_values(turns)
    written = "\n".join([draft.goal, *draft.facts, *draft.preferences, draft.manner or ""])
    results = [
        part for message in conversation.messages for part in message.parts if isinstance(part, ToolResult)
    ]
    # Names, streets and products: capitalised text that a tool returned.
    names = [
        name for result in results for name in re.findall(r'"([A-Z][^"\\]{3,60})"(?!\s*:)', result.content)
    ]
    suspects = [*identifiers(written), *figures(written), *(name for name in names if name in written)]
    leaks = [value for value in suspects if not mentions(said, value)]
    leaks += [value for value in learned if mentions(written, value)]
    if leaks:
        return f"the customer did not know {', '.join(dict.fromkeys(leaks))} beforehand"
    lost = [value for value in identifiers(said) if value not in learned and not mentions(written, value)]
    return f"it leaves out {', '.join(lost)}, which the customer gave" if lost else None


@dataclass
class Distilled:
    """What came of having a model write the briefs.

    `refused` says, by scenario, why the model's brief was not used.
    """

    written: int = 0
    refused: dict[str, str] = field(default_factory=dict)
    calls: list[MeteredCall] = field(default_factory=list)


async def distil_briefs(folder: Path, scenarios: Collection[str], model: ModelSettings) -> Distilled:
    """A brief goes in as a person's edit would, so mining again neither undoes it nor pays for it twice."""
    ledger, distilled = Ledger(folder), Distilled()
    waiting = (name for name in scenarios if ("customer",) not in _edited_sections(ledger, name))

    async def work(client: ModelClient) -> None:
        for name in waiting:
            recording = layout.load_recording(folder / layout.recording_file(name)).conversation
            brief, problem = await distil_brief(recording, client, model, distilled.calls.append)
            if problem:
                distilled.refused[name] = problem
                continue
            path = folder / layout.scenario_file(name)
            with writing(folder):
                # While the model wrote, somebody may have edited the brief, or mined again.
                if ("customer",) not in _edited_sections(Ledger(folder), name) and path.exists():
                    customer = brief.model_dump(exclude_defaults=True)
                    write_text(path, yamlfile.edit(path, {("customer",): customer}))
                    distilled.written += 1

    try:
        async with ModelClient() as client, asyncio.TaskGroup() as group:
            for _ in range(Limits().concurrency):
                group.create_task(work(client))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return distilled


def _edited_sections(ledger: Ledger, scenario: str) -> set[tuple[str, ...]]:
    return {keys[:1] for keys in ledger.edits(layout.scenario_file(scenario), depth=2)}
