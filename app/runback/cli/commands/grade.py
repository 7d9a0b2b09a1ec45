from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import AsJson, Config
from runback.cli.terminal import print_json, say, warn
from runback.cli.world_options import Bind, World, world_settings
from runback_replay.basics.wording import count

if TYPE_CHECKING:
    from runback_replay.grading.reissue import Pairing, Reissued
    from runback_replay.specs.scenario_set import ScenarioSet


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The suite.")],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Conversations, in any format that `import` reads.")
    ],
    world: World = None,
    bind: Bind = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Grade a file of conversations, by re-issuing their actions in each scenario of the same task."""
    import asyncio

    from runback_replay.formats.reader import read_conversations
    from runback_replay.grading.reissue import pair_by_task
    from runback_replay.suites.suite import load_suite

    suite = load_suite(folder, world_settings(world, bind, config=config))
    pairing = pair_by_task(suite, read_conversations(file), str(file))
    if pairing.warning:
        warn(pairing.warning)
    if pairing.unpaired:
        warn(f"{count(pairing.unpaired, 'conversation')} left out, as no scenario has the same task.")
    asyncio.run(_grade(suite, pairing, as_json))


async def _grade(suite: "ScenarioSet", pairing: "Pairing", as_json: bool) -> None:
    from runback_replay.basics.verdict import VERDICTS
    from runback_replay.grading.reissue import reissue_all

    verdicts: Counter[str] = Counter()
    async for done in reissue_all(suite, pairing):
        verdicts[done.grade.verdict] += 1
        if as_json:
            print_json(_line(done))
        elif done.grade.verdict != "pass":
            trial = (
                done.conversation.id
                if done.conversation.trial is None
                else f"trial {done.conversation.trial}"
            )
            say(f"{done.grade.verdict:<13}{done.scenario.id} (task {done.scenario.task}), {trial}")
            say(f"{'':<13}{done.grade.reason}", style="dim")
    if as_json:
        return
    tally = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if verdicts[verdict])
    say(
        "\n" * (verdicts["pass"] < verdicts.total()) + f"{count(verdicts.total(), 'pair')}: {tally}.",
        style="bold",
    )
    if not all(scenario.source.trusted for scenario, _ in pairing.pairs):
        say("Against an unlabelled recording, a pass means only the same result as recorded.")


def _line(done: "Reissued") -> dict[str, object]:
    scenario, grade = done.scenario, done.grade
    return {
        "scenario": scenario.id,
        "task": scenario.task,
        "trial": done.conversation.trial,
        "verdict": grade.verdict,
        "reason": grade.reason,
        "failure": grade.failure,
        "differences": grade.differences,
        "notes": grade.notes,
        "conversation": done.conversation.id,
        "trusted": scenario.source.trusted,
        "cluster": scenario.cluster,
        "job": scenario.job,
        "handed_off": grade.handed_off,
    }
