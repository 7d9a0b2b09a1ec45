"""Replacing the briefs of mined scenarios with ones that a model wrote."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from runback_proxy.textfile import write_text
from runback_replay import yamlfile
from runback_replay.customers.distil import distil_brief
from runback_replay.models.client import ModelClient
from runback_replay.models.metering import MeteredCall
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.scenarios import layout
from runback_replay.scenarios.ledger import Ledger


@dataclass
class Distilled:
    """`refused` says, by scenario, why the model's brief was not used."""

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
            write_text(path, yamlfile.edit(path, {("customer",): brief.model_dump(exclude_defaults=True)}))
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
