"""What `runback gaps` says about a run's gaps."""

from collections import Counter

from runback_replay.basics.wording import count, listed
from runback_replay.gaps.finding import Gap, Gaps
from runback_replay.reports.tables import Table, table


def gaps_summary(found: Gaps, name: str) -> str:
    if not found.gaps:
        return f"{name} met no gap. {found.open:,} of its {count(found.trials, 'trial')} are open."
    others = found.open - found.open_after_gap
    return (
        f"{name} met {count(len(found.gaps), 'distinct gap')}. Of its {count(found.trials, 'trial')}, "
        f"{found.open_after_gap:,} met one and are open."
    ) + f" Another {others:,} are open for other reasons." * bool(others)


def gaps_table(found: Gaps, most: int) -> Table:
    rows = (
        [
            *(f"{len(trials):,}" for trials in (gap.left_open, gap.failed, gap.met)),
            _answer(gap),
            f"{gap}{_after(gap)}",
        ]
        for gap in found.gaps[:most]
    )
    rest = Counter(gap.tool for gap in found.gaps[most:])
    by_tool = listed([f"{number:,} of {tool}" for tool, number in rest.most_common()])
    return table(
        ["Left open", "Failed", "Met by", "Answer", "Call"], rows, f"Left out: {by_tool}." * bool(rest)
    )


def _answer(gap: Gap) -> str:
    return "unknown" if gap.guess is None else "guessed"


def _after(gap: Gap) -> str:
    tools = dict.fromkeys(call.partition(" ")[0] for call in gap.after)
    return f", after {listed(list(tools))}" if tools else f", a {gap.kind}" * (gap.kind != "read")


def gaps_json(found: Gaps) -> dict[str, object]:
    return {
        "trials": found.trials,
        "open": found.open,
        "open_after_gap": found.open_after_gap,
        "gaps": [
            {
                "tool": gap.tool,
                "arguments": gap.arguments,
                "kind": gap.kind,
                "source": _answer(gap),
                "after": gap.after,
                "left_open": len(gap.left_open),
                "failed": len(gap.failed),
                "trials": len(gap.met),
                "scenarios": gap.scenarios,
            }
            for gap in found.gaps
        ],
    }
