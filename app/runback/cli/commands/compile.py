"""`runback compile`: learn the steps that need no model."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback.cli.flags import AsJson, Config, Db
from runback.cli.terminal import print_json, print_table, say, warn
from runback_proxy.errors import RunbackError
from runback_replay.api.options import DEFAULT_DB, SelectionOptions
from runback_replay.basics.wording import count, dollars, listed, percent, seconds
from runback_replay.formats.selection import require_conversations, selection_of

if TYPE_CHECKING:
    from runback_replay.compiling.compiler import Compiled
    from runback_replay.compiling.playback import Saving, Tally


def compile_(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The shortcuts file to write or bring up to date.")
    ],
    split: Annotated[
        Literal["train", "all"],
        typer.Option(
            case_sensitive=False, help="The side to learn from. A pilot needs the test side unseen."
        ),
    ] = "train",
    precision: Annotated[
        float,
        typer.Option(metavar="SHARE", help="Keep a rule if the agent made this share of its held-out calls."),
    ] = 0.6,
    suite: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A suite, whose tools.yaml then says which tools write."),
    ] = None,
    *,
    only: SelectionOptions,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Learn shortcuts: rules that take an agent's repeated steps without the model. Keeps your edits."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.recorder.privacy import redactor_for
    from runback_proxy.store.store import Store
    from runback_replay.compiling.compiler import compile_shortcuts

    if not 0 < precision <= 1:
        raise RunbackError(f"--precision is a share above 0 and at most 1, such as 0.8, not {precision:g}.")
    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        done = compile_shortcuts(
            store,
            out,
            split=split,
            selection=selection_of(**only),
            suite=suite,
            precision=precision,
            redactor=redactor_for(db, config, False),
        )
    if done.serial:
        warn(
            "A rule may make several calls in one reply, which the recorded model never did. If your agent's "
            f"code takes only one, set `parallel: false` for the agent {listed(done.serial)} in {out}."
        )
    if as_json:
        print_json({"file": str(out), "split": split, **_as_json(done)})
    else:
        _print(done, out, split)


def _as_json(done: "Compiled") -> dict[str, object]:
    saved = done.saved
    return {
        "conversations": done.conversations,
        "left_out": {
            "failures": done.failures,
            "older": done.beyond_limit,
            "shortcut_calls": done.shortcut_calls,
        },
        "rules": {
            name: {"kind": rule.kind, "enabled": rule.enabled, "edited": name in saved.edited}
            | rule.evidence.model_dump()
            for name, rule in saved.shortcuts.rules.items()
        },
        "deleted": saved.deleted,
        "rejected": done.rejected,
        "savings": _tally_json(done.switched_on),
        "savings_with_all_rules": _tally_json(done.all_rules),
    }


def _tally_json(tally: "Tally") -> dict[str, object]:
    lookups, needless = tally.of_kind("lookup")
    measures = {"tokens": (tally.tokens, None), "dollars": (tally.dollars, 6), "seconds": (tally.seconds, 3)}
    return {
        "calls": {"saved": tally.saved, "of": tally.calls, "with_words": tally.with_words},
        "lookups": {"made": lookups, "needless": needless},
        **{
            name: {
                "net": None if own.net is None else round(own.net, digits),
                "of": round(own.total, digits) if own.known else None,
                "unknown_calls": own.unknown,
            }
            for name, (own, digits) in measures.items()
        },
    }


def _print(done: "Compiled", out: Path, split: str) -> None:
    saved, rules = done.saved, done.saved.shortcuts.rules
    side = "the train side" if split == "train" else "both sides"
    source = f"{count(done.conversations, 'conversation')} of {side}"
    say(f"Wrote {count(len(rules), 'rule')} to {out}, from {source}.")
    left_out = {
        "failure": done.failures,
        "older conversation": done.beyond_limit,
        "shortcut call": done.shortcut_calls,
    }
    if any(left_out.values()):
        say(f"Left out: {listed([count(number, noun) for noun, number in left_out.items() if number])}.")
    if saved.edited:
        say(f"Kept as you edited: {listed(saved.edited)}. The figures are of the rules as learned.")
    if saved.deleted:
        say(f"Left deleted: {listed(saved.deleted)}.")
    if rules:
        say()
        columns = ["Rule", "Kind", "State", "Support", "Held-out tries", "Precision"]
        rows = [
            [
                name,
                rule.kind,
                "on" if rule.enabled else "shadow only" if rule.kind == "write" else "off",
                f"{own.support:,}",
                f"{own.tried:,}",
                "unknown" if own.precision is None else percent(own.precision),
            ]
            for name, rule in rules.items()
            if (own := rule.evidence)
        ]
        print_table(columns, rows, right=columns[3:])
        _print_savings(done.switched_on, done.all_rules)
    else:
        say(
            "No step held on tasks that it was not learned from. A rule needs at least 3 different tasks or "
            f"customers under one prompt, and this traffic has {done.groups:,} in all."
        )
    if done.rejected:
        say()
    for name, why in done.rejected.items():
        say(f"Not kept: {name}: {why}.", style="dim")


def _print_savings(on: "Tally", every: "Tally") -> None:
    def of(saving: "Saving", spell: Callable[[float], str]) -> str:
        if saving.net is None:
            return "unknown"
        share = "" if saving.share is None else f" ({saving.share:.1%})"
        unknown = f", unknown for {count(saving.unknown, 'call')}" * bool(saving.unknown)
        return f"{'-' * (saving.net < 0)}{spell(abs(saving.net))}{share}{unknown}"

    def column(tally: "Tally") -> list[str]:
        made, needless = tally.of_kind("lookup")
        return [
            f"{tally.saved:,} of {tally.calls:,} ({tally.saved / max(tally.calls, 1):.1%})",
            of(tally.tokens, lambda tokens: f"{tokens:,.0f}"),
            of(tally.dollars, dollars),
            of(tally.seconds, seconds),
            f"{needless:,} of {made:,}",
        ]

    tallies = {"Rules that are on": on} | ({"All rules": every} if every.rules != on.rules else {})
    labels = ["Model calls", "Tokens", "Cost", "Time", "Needless look-ups"]
    say()
    print_table(["Would have saved", *tallies], zip(labels, *map(column, tallies.values()), strict=True))
    say(
        "\nThese are net of needless look-ups, if the model does as it did. A pilot tests that.",
        style="dim",
    )
    if on.with_words:
        say(
            f"{on.with_words:,} of the saved replies also had words, which a shortcut leaves out.",
            style="dim",
        )
