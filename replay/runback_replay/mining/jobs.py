"""The jobs in a team's traffic, and each one's share of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from runback_proxy.store.selection import Selection
from runback_proxy.store.splits import Place, Side, places
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation, Outcome
from runback_replay.mining.splits import split
from runback_replay.mining.survey import Profile, survey
from runback_replay.mining.tools.learner import learn
from runback_replay.specs.request_pattern import without_given
from runback_replay.worlds.learned.backend import LearnedBackend


class Job(Struct, frozen=True):
    """One kind of work, with its share of the traffic.

    `cost` covers the conversations whose cost is known, which are all but `unpriced` of them.
    """

    name: str
    conversations: int
    share: float
    calls: int
    calls_share: float | None
    cost: float | None
    cost_share: float | None
    unpriced: int
    outcomes: dict[Outcome, int]
    train: int
    test: int
    example: str


def traffic_of(store: Store) -> Iterator[Conversation]:
    """As `mine` reads it, so that a conversation has one job everywhere."""
    return map(without_given, store.conversations())


def backend_of(store: Store, suite: Path | None) -> LearnedBackend:
    """Which tools write is read from the suite, or else learned from the traffic."""
    return LearnedBackend.load(suite) if suite else learn(traffic_of(store), {}).backend()


def survey_store(store: Store, suite: Path | None = None) -> list[Profile]:
    """Profiles of all the traffic."""
    backend = backend_of(store, suite)
    return survey(traffic_of(store), backend)


def list_jobs(store: Store, selection: Selection, suite: Path | None = None) -> list[Job]:
    profiles = survey_store(store, suite)
    selected = {summary.id for summary in store.summaries(selection)}
    return _tally([profile for profile in profiles if profile.id in selected], split(store, profiles))


def side_of_split(store: Store, side: Side) -> set[str]:
    """The ids of the conversations on one side."""
    placed = places(store)
    if any(summary.id not in placed for summary in store.summaries()):
        placed = split(store, survey_store(store))
    return {conversation for conversation, place in placed.items() if place.side == side}


def _tally(profiles: Sequence[Profile], placed: Mapping[str, Place]) -> list[Job]:
    """The commonest job first."""
    by_job: dict[str, list[Profile]] = defaultdict(list)
    for profile in profiles:
        by_job[profile.job].append(profile)
    all_calls = sum(profile.calls for profile in profiles)
    all_cost = sum(profile.cost or 0 for profile in profiles)
    jobs = []
    for name, members in sorted(by_job.items(), key=lambda item: (-len(item[1]), item[0])):
        calls = sum(member.calls for member in members)
        costs = [member.cost for member in members if member.cost is not None]
        sides = Counter(placed[member.id].side for member in members)
        jobs.append(
            Job(
                name=name,
                conversations=len(members),
                share=len(members) / len(profiles),
                calls=calls,
                calls_share=calls / all_calls if all_calls else None,
                cost=sum(costs) if costs else None,
                cost_share=sum(costs) / all_cost if costs and all_cost else None,
                unpriced=len(members) - len(costs),
                outcomes=dict(Counter(member.outcome for member in members)),
                train=sides["train"],
                test=sides["test"],
                example=members[-1].id,
            )
        )
    return jobs
