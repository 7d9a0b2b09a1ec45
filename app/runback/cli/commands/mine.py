from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli import run_options as run
from runback.cli.options import DEFAULT_DB, AsJson, Config, Db, Redact
from runback.cli.selection import Agent, Outcome, Search, Since, Tag, Task, Until, require_conversations
from runback.cli.terminal import print_json, say, warn
from runback_replay.basics.wording import count
from runback_replay.formats.selection import selection_of

if TYPE_CHECKING:
    from runback_replay.mining.miner import Mined


def command(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The suite's folder.")],
    outcome: Outcome = None,
    agent: Agent = None,
    tag: Tag = None,
    task: Task = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    job: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this job, as `runback jobs` names it.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most N distinct ones, each job by its share.")
    ] = None,
    per_job: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most N distinct ones of each job.")
    ] = None,
    distinct: Annotated[bool, typer.Option("--distinct", help="Drop near-duplicates.")] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Have this model write the customers' briefs.")
    ] = None,
    base_url: run.BaseUrl = None,
    key_env: run.KeyEnv = None,
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Write a suite of scenarios from recorded conversations. Mining again keeps your edits."""
    import asyncio

    from runback.cli.run_report import print_spend
    from runback_proxy.store.store import Store
    from runback_replay.formats.importing import redactor_for
    from runback_replay.mining.miner import mine
    from runback_replay.mining.sampling import Sampling

    selection = selection_of(outcome, agent, tag, task, since, until, search)
    writer = run.model_settings(model, base_url, key_env) if model else None
    with Store.open(db) as store:
        require_conversations(store)
        sampling = Sampling(tuple(job or ()), sample, per_job, distinct)
        mined = mine(store, out, selection, sampling, redactor_for(db, config, redact))
    _warn(mined)
    if not as_json:
        _print(mined, out)
    if writer:
        from runback_replay.mining.model_briefs import distil_briefs
        from runback_replay.models.metering import spend_by_caller

        distilled = asyncio.run(distil_briefs(out, mined.scenarios, writer))
        for scenario, problem in distilled.refused.items():
            warn(f"{scenario} keeps the brief that was built without a model: {problem}")
        if not as_json:
            say(f"{model} wrote {count(distilled.written, 'brief')}.")
            print_spend(spend_by_caller(distilled.calls))
    if as_json:
        figures = ("conversations", "added", "edited", "deleted", "duplicates", "tools")
        print_json(
            {"suite": str(out), "scenarios": len(mined.scenarios)} | {f: getattr(mined, f) for f in figures}
        )


def _warn(mined: "Mined") -> None:
    if mined.personal_data:
        warn(
            f"The suite holds personal data ({', '.join(sorted(mined.personal_data))}). It would go into git "
            "and to the model that plays the customer. For pseudonyms, mine into a new folder with --redact."
        )
    if failed := mined.unreviewed["failure"]:
        warn(
            f"{count(failed, 'scenario')} came from failed conversations, and so expect the wrong result. "
            "Correct `expect` in each and mark it reviewed, or delete it. Its file says FAILURE at the top."
        )


def _print(mined: "Mined", out: Path) -> None:
    say(
        f"{out}: {count(len(mined.scenarios), 'scenario')} from {count(mined.conversations, 'conversation')} "
        f"({mined.added:,} new; {mined.sides['train']:,} train, {mined.sides['test']:,} test).",
        style="bold",
    )
    for number, text in (
        (mined.edited, "Kept your edits to {}."),
        (mined.deleted, "Did not bring back {} that you deleted."),
        (mined.orphans, "Also kept {} whose conversation is not in this store."),
        (mined.duplicates, "Left out {} as near-duplicates."),
        (mined.unreviewed["unknown"], "In {} with no label, a pass means only the same result as recorded."),
    ):
        if number:
            say(text.format(count(number, "scenario")))
    if mined.tools:
        say(f"\nCheck in {out / 'tools.yaml'} what each tool does, since verdicts depend on it:")
        for kind in dict.fromkeys(["write", *mined.tools.values()]):
            names = ", ".join(tool for tool, own in mined.tools.items() if own == kind)
            say(f"  {kind:<8} {names or '(none)'}")
    say(f"\nNext: runback replay {out} --base-url URL")
