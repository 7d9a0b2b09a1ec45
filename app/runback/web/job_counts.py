"""Counting the jobs in all the traffic, and finding the conversations that are unusual for theirs."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from statistics import median

from runback_proxy.pricing import Prices
from runback_proxy.store import job_members
from runback_proxy.store.job_members import Member
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation, Outcome
from runback_replay.mining.jobs import backend_of, traffic_of
from runback_replay.mining.survey import Profile, survey
from runback_replay.worlds.learned.recorded import is_refused
from runback_replay.worlds.learned.rules import Rules

# A trait is unusual when at most one in this many of a job's conversations has it. A smaller job has no
# usual way, and is dealt newest first.
_RARE = 10
_LONG = 3


@dataclass
class JobTotal:
    """One job's conversations, added up. `cost` is None when none has a price."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    cost: float | None = None
    unpriced: int = 0


@dataclass(frozen=True)
class JobCount:
    """The jobs, the commonest first, and the rules of the tools by which they were told apart."""

    totals: list[tuple[str, JobTotal]]
    rules: Rules


def count_jobs(db: str, suite: Path | None, prices: Prices) -> JobCount:
    """Also stores each conversation's job. Unlike `runback jobs`, it puts none on a side of the split."""
    traits: dict[str, set[str]] = {}
    jobs: dict[str, list[Profile]] = defaultdict(list)
    with Store.open(db, prices=prices, hold=False) as store:
        backend = backend_of(store, suite)

        def traffic() -> Iterator[Conversation]:
            for conversation in traffic_of(store):
                traits[conversation.id] = set(map(sys.intern, _traits(conversation, backend.rules)))
                yield conversation

        for profile in survey(traffic(), backend):
            jobs[profile.job].append(profile)
        members = {name: member for own in jobs.values() for name, member in _members(own, traits)}
        job_members.save(store.database, members)
    commonest = sorted(jobs, key=lambda job: (-len(jobs[job]), job))
    return JobCount([(job, _total(jobs[job])) for job in commonest], backend.rules)


def _total(profiles: Sequence[Profile]) -> JobTotal:
    costs = [profile.cost for profile in profiles if profile.cost is not None]
    outcomes = Counter(profile.outcome for profile in profiles)
    return JobTotal(outcomes, sum(costs) if costs else None, len(profiles) - len(costs))


def _traits(conversation: Conversation, rules: Rules) -> Iterator[str]:
    for action in conversation.actions:
        name = action.call.name[:100]
        yield f"{name} was refused" if is_refused(action, rules) else f"it calls {name}"
    if any(call.error for call in conversation.calls):
        yield "a call to the model failed"


def _members(profiles: Sequence[Profile], traits: Mapping[str, set[str]]) -> Iterator[tuple[str, Member]]:
    """`profiles` are those of one job, oldest first."""
    if len(profiles) < _RARE:
        yield from ((each.id, Member(each.job, -1 - age)) for age, each in enumerate(profiles))
        return
    usual = max(median(len(profile.tools) for profile in profiles), 1)
    for profile in profiles:
        if len(profile.tools) > _LONG * usual:
            traits[profile.id].add(f"it takes over {_LONG} times the usual number of actions")
    holders = Counter(trait for profile in profiles for trait in traits[profile.id])
    ranked: Counter[str] = Counter()
    for profile in profiles:
        # From the id, so that a new count leaves the order as it was.
        lot = int.from_bytes(sha256(profile.id.encode(errors="surrogatepass")).digest()[:7])
        rarest = min(traits[profile.id], key=lambda trait: (holders[trait], trait), default=None)
        if rarest is None or holders[rarest] * _RARE > len(profiles):
            yield profile.id, Member(profile.job, lot)
            continue
        # One of each oddity comes before a second of any, and among those the rarest.
        rank = ranked[rarest] * 1000 + holders[rarest] * 1000 // len(profiles)
        ranked[rarest] += 1
        yield profile.id, Member(profile.job, lot, rarest, rank)
