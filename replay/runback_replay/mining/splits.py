"""Which conversations a candidate may learn from, and which are held out to test it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from runback_proxy.store import splits
from runback_proxy.store.splits import Place, Side
from runback_proxy.store.store import Store
from runback_replay.mining.survey import Profile


def split(store: Store, profiles: Sequence[Profile]) -> dict[str, Place]:
    """The place of every conversation. `profiles` are those of all the traffic."""
    return splits.extend(store, lambda placed: place_new(profiles, placed))


def place_new(profiles: Sequence[Profile], placed: Mapping[str, Place]) -> dict[str, Place]:
    """A place for each conversation that has none. Those in `placed` never move.

    Conversations that share a task or customer go together: to the side where that task or customer already
    is, or else to the side that leaves their jobs closest to half and half. One that joins customers from
    both sides goes to neither.
    """
    known: dict[str, set[Place]] = defaultdict(set)
    lead: Counter[str] = Counter()  # By job: test conversations less train conversations.
    for profile in profiles:
        if (place := placed.get(profile.id)) and place.side:
            lead[profile.job] += _sign(place.side)
            for key in profile.keys:
                known[key].add(place)
    new: dict[str, Place] = {}
    for group in _groups([profile for profile in profiles if profile.id not in placed]):
        earlier = {place for profile in group for key in profile.keys for place in known.get(key, ())}
        jobs = Counter(profile.job for profile in group)
        name = hashlib.sha256(group[0].id.encode(errors="replace")).hexdigest()[:10]
        if earlier:
            place = min(earlier, key=lambda place: place.group)
            place = place if all(other.side == place.side for other in earlier) else Place(None, place.group)
        else:
            pull = sum(lead[job] * size for job, size in jobs.items()) or int(name, 16) % 2 * 2 - 1
            place = Place("train" if pull > 0 else "test", name)
        for job, size in jobs.items():
            lead[job] += _sign(place.side) * size
        new |= {profile.id: place for profile in group}
    return new


def _sign(side: Side | None) -> int:
    return {"test": 1, "train": -1, None: 0}[side]


def _groups(profiles: Sequence[Profile]) -> list[list[Profile]]:
    """Conversations joined by a chain of shared keys. The largest groups, hardest to fit, come first."""
    sharing: dict[str, list[Profile]] = defaultdict(list)
    for profile in profiles:
        for key in profile.keys:
            sharing[key].append(profile)
    seen: set[str] = set()
    groups = []
    for profile in profiles:
        if profile.id in seen:
            continue
        seen.add(profile.id)
        group = [profile]
        for member in group:
            for other in (other for key in sorted(member.keys) for other in sharing.pop(key, ())):
                if other.id not in seen:
                    seen.add(other.id)
                    group.append(other)
        groups.append(group)
    return sorted(groups, key=len, reverse=True)
