"""How each job fared in two arms, so that a mean over all of them cannot hide one that broke."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from msgspec import Struct

from runback_replay.scoring.decision import Pair, Ruling
from runback_replay.scoring.intervals import Estimate, difference
from runback_replay.scoring.regressions import FALSE_ALARM_RATE, Split, drop_p_values

# For a job that fell to 0, by itself. One scenario that goes from three passes in three to none reaches it.
_SUSPICIOUS = 0.05 + 1e-9


class JobChange(Struct, frozen=True):
    """pass^1 of one job. `p_value` allows for the number of jobs, and for the open trials as the rule says.

    Under the rule `alike`, a job is `in_doubt` if it has not `regressed` only thanks to its open trials, or
    fell to 0 in too few trials to be sure. `open` counts the open trials of both arms.
    """

    job: str
    pairs: int
    a: float
    b: float
    difference: Estimate
    p_value: float
    regressed: bool
    in_doubt: bool
    open: int


def job_changes(pairs: Sequence[Pair], ruling: Ruling) -> tuple[JobChange, ...]:
    """Those that regressed come first, and then those that fell most."""
    by_job: dict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if job := pair.a.job or pair.b.job:
            by_job[job].append(pair)
    alike = _p_values_alike(by_job) if ruling.rule == "alike" else []
    tests = alike if ruling.assumed else [_p_values_in_favour(by_job)]
    changes = []
    for job, own in by_job.items():
        p_value = max(test[job] for test in tests)
        regressed = p_value <= FALSE_ALARM_RATE
        suspect = bool(alike) and (min(test[job] for test in alike) <= FALSE_ALARM_RATE or _collapsed(own))
        changes.append(
            JobChange(
                job=job,
                pairs=len(own),
                a=fmean(pair.a.worst() for pair in own),
                b=fmean(pair.b.worst() for pair in own),
                difference=difference([pair.difference() for pair in own], clusters_of(own)),
                p_value=p_value,
                regressed=regressed,
                in_doubt=suspect and not regressed,
                open=sum(pair.a.open + pair.b.open for pair in own),
            )
        )
    return tuple(
        sorted(changes, key=lambda change: (not change.regressed, change.difference.value, change.job))
    )


def clusters_of(pairs: Sequence[Pair]) -> list[str]:
    """The coarser of the two arms' groupings: only one of them may know the customers."""
    return min([p.a.cluster for p in pairs], [p.b.cluster for p in pairs], key=lambda ids: len(set(ids)))


def _p_values_in_favour(by_job: Mapping[str, Sequence[Pair]]) -> dict[str, float]:
    """With B's open trials passed, and A's failed."""
    return drop_p_values(
        {
            job: [Split(p.a.passes, p.a.trials, p.b.passes + p.b.open, p.b.trials) for p in own]
            for job, own in by_job.items()
        }
    )


def _p_values_alike(by_job: Mapping[str, Sequence[Pair]]) -> list[dict[str, float]]:
    """With each kind of open trial failed in both arms, and passed in both."""
    readings = dict.fromkeys(
        tuple(tuple(_split(pair, unjudged, errored) for pair in own) for own in by_job.values())
        for unjudged in (0, 1)
        for errored in (0, 1)
    )
    return [drop_p_values(dict(zip(by_job, reading, strict=True))) for reading in readings]


def _split(pair: Pair, unjudged: int, errored: int) -> Split:
    a, b = (int(tally.passes_if(unjudged, errored)) for tally in (pair.a, pair.b))
    return Split(a, pair.a.trials, b, pair.b.trials)


def _collapsed(pairs: Sequence[Pair]) -> bool:
    if any(pair.b.passes for pair in pairs):
        return False
    return drop_p_values({"": [_split(pair, 0, 0) for pair in pairs]})[""] <= _SUSPICIOUS
