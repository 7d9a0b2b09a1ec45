"""Live traffic by ISO week and by job: labelled success, hand-offs and tool errors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from runback_proxy.store import labels
from runback_proxy.store.activity import beginnings
from runback_proxy.store.store import Store
from runback_replay.mining.jobs import survey_store
from runback_replay.mining.survey import Profile
from runback_replay.scoring.intervals import Estimate
from runback_replay.scoring.labelled_success import Label, estimate_success, weigh

WEEK = timedelta(weeks=1)
RECENT_WEEKS = 4
# A reviewer came to these for something about them, so they say nothing of the other conversations.
_SINGLED_OUT = ("unusual", "filtered", "chosen")
# A time beyond this is a wrong clock or a misread unit.
_CLOCKS_DIFFER = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Figures:
    """Some conversations, added up.

    `success` is weighted, and None unless the labels stand for most of them (see `estimate_success`).
    `tool_errors` counts the conversations in which a tool failed or refused, and `hand_offs` is None where no
    tool is known to be a hand-off.
    """

    conversations: int
    labelled: int
    succeeded: int
    singled_out: int
    stands_for: float
    success: Estimate | None
    hand_offs: int | None
    tool_errors: int


@dataclass(frozen=True, slots=True)
class Breakdown:
    """Figures in `total` and by job, the commonest first. `total` is None without a conversation."""

    total: Figures | None
    jobs: Mapping[str, Figures]

    def of(self, job: str | None) -> Figures | None:
        return self.total if job is None else self.jobs.get(job)


@dataclass(frozen=True, slots=True)
class Week:
    """The conversations that began from Monday `start`, in UTC.

    A `partial` week is not over, or is the one in which the traffic begins or ends.
    """

    start: date
    partial: bool
    figures: Breakdown

    @property
    def name(self) -> str:
        return f"{self.start:%G-W%V}"


@dataclass(frozen=True, slots=True)
class Traffic:
    """All the traffic, as of `counted`. `weeks` has only those with a conversation, oldest first.

    `undated` conversations are in `overall` and in no week. Those `under_way` are in neither. An `outgrown`
    conversation went on after its label, and counts as unlabelled.
    """

    counted: datetime
    weeks: Sequence[Week]
    overall: Breakdown
    undated: int
    under_way: int
    outgrown: int

    def latest_weeks(self, limit: int) -> list[Week]:
        """Up to the last with traffic, with the empty ones filled in."""
        if not self.weeks:
            return []
        known, last = {week.start: week for week in self.weeks}, self.weeks[-1].start
        number = min(limit, (last - self.weeks[0].start) // WEEK + 1)
        starts = (last - WEEK * back for back in reversed(range(number)))
        return [known.get(start) or Week(start, False, Breakdown(None, {})) for start in starts]

    def shares(self, job: str) -> tuple[float, float | None]:
        """The job's share of all the traffic, and of that of its last few weeks."""
        recent = _share([week.figures for week in self.latest_weeks(RECENT_WEEKS)], job)
        return _share([self.overall], job) or 0.0, recent


def _share(parts: Sequence[Breakdown], job: str) -> float | None:
    total = sum(part.total.conversations for part in parts if part.total)
    return sum(part.jobs[job].conversations for part in parts if job in part.jobs) / total if total else None


def live_traffic(store: Store, suite: Path | None) -> Traffic:
    """Reads every conversation. Which tools write or hand off is read from `suite`, or else learned."""
    now, begun = datetime.now(UTC), beginnings(store)
    # What was recorded during the pass is left to the next one.
    profiles = [profile for profile in survey_store(store, suite) if profile.id in begun]
    entries = labels.in_force(store)
    outgrown = {name for name, entry in entries.items() if entry.outgrown}
    given = {
        p.id: Label(p.outcome == "success", p.id in entries and entries[p.id].picked in _SINGLED_OUT)
        for p in profiles
        if p.outcome != "unknown" and p.id not in outgrown
    }
    # A conversation's job and hand-off are not known until it ends, and a label says that it has.
    ended = [p for p in profiles if p.id in given or not begun[p.id][1]]
    days = {
        p.id: started.date() for p in ended if (started := begun[p.id][0]) and started < now + _CLOCKS_DIFFER
    }
    by_week: dict[date, list[Profile]] = defaultdict(list)
    for profile in ended:
        if day := days.get(profile.id):
            by_week[day - timedelta(days=day.weekday())].append(profile)
    first, last = min(days.values(), default=date.max), max(days.values(), default=date.min)

    def is_partial(monday: date) -> bool:
        sunday = monday + timedelta(days=6)
        return monday < first or last < sunday or now.date() <= sunday

    return Traffic(
        counted=now,
        weeks=[
            Week(start, is_partial(start), _breakdown(by_week[start], given)) for start in sorted(by_week)
        ],
        overall=_breakdown(ended, given),
        undated=len(ended) - len(days),
        under_way=len(profiles) - len(ended),
        outgrown=sum(profile.id in outgrown for profile in ended),
    )


def _breakdown(profiles: Sequence[Profile], given: Mapping[str, Label]) -> Breakdown:
    # Not by `job`: a failure that changed nothing is moved to another job once it has its label, which would
    # leave only successes to stand for the unlabelled conversations that it came from.
    weights = weigh({profile.id: profile.did for profile in profiles}, given)

    def figures(own: Sequence[Profile]) -> Figures:
        clusters = {profile.id: min(profile.keys, default=profile.id) for profile in own}
        success, stands_for = estimate_success(clusters, given, weights)
        labelled = [given[profile.id] for profile in own if profile.id in given]
        return Figures(
            conversations=len(own),
            labelled=len(labelled),
            succeeded=sum(label.success for label in labelled),
            singled_out=sum(label.singled_out for label in labelled),
            stands_for=stands_for,
            success=success,
            hand_offs=_count_known(profile.handed_off for profile in own),
            tool_errors=sum(profile.refused > 0 for profile in own),
        )

    by_job: dict[str, list[Profile]] = defaultdict(list)
    for profile in profiles:
        by_job[profile.job].append(profile)
    jobs = sorted(by_job, key=lambda job: (-len(by_job[job]), job))
    return Breakdown(figures(profiles) if profiles else None, {job: figures(by_job[job]) for job in jobs})


def _count_known(answers: Iterable[bool | None]) -> int | None:
    counts = Counter(answers)
    return None if counts[None] and not counts[True] else counts[True]
