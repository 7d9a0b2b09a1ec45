"""What the web app's other processes do."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from runback_proxy.pricing import Prices
from runback_proxy.store.search.indexing import bring_up_to_date
from runback_proxy.store.store import Store
from runback_proxy.traffic import Outcome


@dataclass
class JobTotal:
    """`cost` is None when no conversation has a price. `example` is the newest."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    cost: float | None = None
    unpriced: int = 0
    example: str = ""


def update_index(db: str) -> None:
    with Store.open(db) as store:
        bring_up_to_date(store.database)


def count_jobs(db: str, suite: Path | None, prices: Prices) -> list[tuple[str, JobTotal]]:
    """The commonest first. Unlike `runback jobs`, this puts no conversation on a side of the split."""
    from runback_replay.mining.jobs import survey_store

    jobs: dict[str, JobTotal] = defaultdict(JobTotal)
    with Store.open(db, prices=prices) as store:
        for profile in survey_store(store, suite):
            job = jobs[profile.job]
            job.outcomes[profile.outcome] += 1
            job.example = profile.id
            job.unpriced += profile.cost is None
            if profile.cost is not None:
                job.cost = (job.cost or 0) + profile.cost
    return sorted(jobs.items(), key=lambda item: (-item[1].outcomes.total(), item[0]))
