"""What is said about an audit: by `audit` and `mine`, in reports, and in the web app."""

from collections.abc import Sequence

from runback_replay.basics.wording import count, excerpt, listed, percent
from runback_replay.reports.tables import Table, table
from runback_replay.specs.audit import Audit, ScenarioAudit

_LONGEST = 120


def caught_sentence(audit: Audit) -> str:
    share = percent(audit.caught / audit.planted)
    return f"The scenarios catch {audit.caught:,} of {count(audit.planted, 'planted fault')} ({share})."


def audit_warnings(audit: Audit) -> list[str]:
    """What makes a pass mean less than it seems to."""
    total, said = count(len(audit.scenarios), "scenario"), []
    if none := audit.catch_none:
        said.append(f"No fault is caught by {len(none):,} of {total}: {listed(none, 3)}.")
    if broken := audit.broken:
        said.append(f"The scenario's own recording does not pass in {len(broken):,}: {listed(broken, 3)}.")
    if audit.to_review:
        if audit.is_judged:
            then = "In this run, only the judge guards their answers."
        elif audit.blocks_gates:
            then = "Until then, no gate on pass^k or on a regression can pass."
        else:
            then = "Mining the suite again adds such checks."
        said.append(f"{audit.unguarded_sentence} {then}")
    return said


def faults_table(audit: Audit) -> Table:
    rows = (
        [fault, *(f"{n:,}" for n in (v.total(), v["fail"], v["pass"], v.total() - v["fail"] - v["pass"]))]
        for fault, v in audit.verdicts.items()
    )
    note = "A fault is planted once in each scenario that it applies to. Only the verdict `fail` catches it."
    return table(["Fault", "Planted", "Caught", "Passed", "Left open"], rows, note)


def review_tables(audit: Audit, most: int | None) -> list[Table]:
    """The scenarios that catch no fault, and apart from them the others that need a look."""
    none = set(audit.catch_none)
    groups = {
        "Catches no fault": audit.catch_none,
        "To review": [name for name in audit.for_review if name not in none],
    }
    return [_review_table(title, names, audit, most) for title, names in groups.items() if names]


def _review_table(title: str, names: Sequence[str], audit: Audit, most: int | None) -> Table:
    rows = (
        [name, tally(audit.scenarios[name]), weaknesses(audit.scenarios[name])[0]] for name in names[:most]
    )
    left_out = len(names) - len(names[:most])
    note = f"Left out: {count(left_out, 'scenario')}." * bool(left_out)
    return table([title, "Caught", "For example"], rows, note, words=True)


def tally(found: ScenarioAudit) -> str:
    return f"{found.caught} of {len(found.faults)}" + ", reviewed" * found.reviewed


def weaknesses(found: ScenarioAudit) -> list[str]:
    said = [f"Its own recording does not pass: {excerpt(found.broken, _LONGEST)}"] if found.broken else []
    for fault in sorted(found.missed, key=lambda fault: found.faults[fault] != "pass"):
        ending = "passes" if found.faults[fault] == "pass" else f"gets the verdict {found.faults[fault]}"
        said.append(f"An agent {ending} if it {excerpt(found.missed[fault], _LONGEST)}")
    return said


def audit_json(audit: Audit) -> dict[str, object]:
    return {
        "scenarios": len(audit.scenarios),
        "planted": audit.planted,
        "caught": audit.caught,
        "share_caught": audit.caught / audit.planted,
        "faults": {
            fault: {"planted": verdicts.total(), "caught": verdicts["fail"], "passed": verdicts["pass"]}
            for fault, verdicts in audit.verdicts.items()
        },
        "catch_none": audit.catch_none,
        "fail_own_recording": audit.broken,
        "unguarded": audit.unguarded,
        "for_review": audit.for_review,
        "blocks_gates": audit.blocks_gates,
    }
