"""Choosing which conversations become scenarios."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass

from runback_proxy.errors import RunbackError
from runback_replay.mining.survey import Profile
from runback_replay.specs.job_names import words_of

# Two customers are near-duplicates when this share of all the words that either used is common to both.
_ALIKE = 0.85
# Each conversation is held against this many earlier ones of its kind, which keeps the search linear.
_COMPARED = 200
_WORD = re.compile(r"\w+(?:[.@'-]\w+)*")
_ID = re.compile(r"[\d@]")


@dataclass(frozen=True)
class Sampling:
    """How many conversations become scenarios, and which.

    `size` keeps each job's share of the whole, and `per_job` caps each job. Either implies `distinct`.
    """

    jobs: tuple[str, ...] = ()
    size: int | None = None
    per_job: int | None = None
    distinct: bool = False


def sample(
    profiles: Sequence[Profile], sampling: Sampling, mined: Container[str]
) -> tuple[list[Profile], int]:
    """The chosen conversations, and how many near-duplicates were dropped.

    Those already `mined` are taken first and the rest in the order of a hash, so that a sample is not the
    oldest traffic and stays the same when it is drawn again.
    """
    chosen = _of_jobs(profiles, sampling.jobs)
    chosen.sort(key=lambda p: (p.id not in mined, hashlib.sha256(p.id.encode(errors="replace")).digest()))
    shares = {job: len(members) for job, members in _by_job(chosen).items()}
    before = len(chosen)
    if sampling.distinct or sampling.size or sampling.per_job:
        chosen = _distinct(chosen)
    # Dealing each job's nth conversation at (n + ½) / share is Sainte-Laguë's proportional method.
    turns = [
        ((nth + 0.5) / shares[job], job, profile)
        for job, members in _by_job(chosen).items()
        for nth, profile in enumerate(members[: sampling.per_job])
    ]
    turns.sort(key=lambda turn: turn[:2])
    return [profile for _, _, profile in turns[: sampling.size]], before - len(chosen)


def _of_jobs(profiles: Sequence[Profile], jobs: Sequence[str]) -> list[Profile]:
    present = {profile.job for profile in profiles}
    wanted = {" + ".join(sorted(map(words_of, job.split("+")))): job for job in jobs}
    for name, typed in wanted.items():
        if name not in present:
            raise RunbackError(
                f"No selected conversation has the job {typed!r}. `runback jobs` lists the jobs."
            )
    return [profile for profile in profiles if not wanted or profile.job in wanted]


def _by_job(profiles: Sequence[Profile]) -> dict[str, list[Profile]]:
    jobs = defaultdict(list)
    for profile in profiles:
        jobs[profile.job].append(profile)
    return jobs


def _distinct(profiles: Sequence[Profile]) -> list[Profile]:
    """A near-duplicate used the same tools in order, ended alike, and said nearly the same, ids aside."""
    kinds: dict[object, list[frozenset[str]]] = defaultdict(list)
    kept = []
    for profile in profiles:
        earlier = kinds[profile.job, profile.tools, profile.outcome]
        words = frozenset(word for word in _WORD.findall(profile.said.lower()) if not _ID.search(word))
        if not words or not any(len(words & other) >= _ALIKE * len(words | other) for other in earlier):
            kept.append(profile)
            if len(earlier) < _COMPARED:
                earlier.append(words)
    return kept
