"""The success rate of live conversations, from labels that are not a random sample of them.

Reviewers are dealt rare jobs and unusual conversations first, so the plain share of successes among the
labels is that of the odd cases. `benchmarks/labelled_success.py` measures both against the truth.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from math import fsum
from typing import NamedTuple

from runback_replay.scoring.intervals import Estimate, rate

# Labels that stand for less of the traffic than this give no estimate.
_ENOUGH = 0.5


class Label(NamedTuple):
    """`singled_out`: the conversation was labelled because of something about it."""

    success: bool
    singled_out: bool = False


def weigh(strata: Mapping[str, Hashable], labels: Mapping[str, Label]) -> dict[str, float]:
    """How many conversations each one stands for. `strata` has every conversation's kind, by its id.

    One that was singled out stands for itself, and the other labels of a kind share the rest of it. A
    conversation that no label stands for keeps a weight of 1, and any other unlabelled one is left out.
    """
    singled = {name for name in strata if name in labels and labels[name].singled_out}
    sizes = Counter(kind for name, kind in strata.items() if name not in singled)
    sampled = Counter(kind for name, kind in strata.items() if name in labels and name not in singled)
    return {
        name: 1.0 if name in singled or not sampled[kind] else sizes[kind] / sampled[kind]
        for name, kind in strata.items()
        if name in labels or not sampled[kind]
    }


def estimate_success(
    clusters: Mapping[str, Hashable], labels: Mapping[str, Label], weights: Mapping[str, float]
) -> tuple[Estimate | None, float]:
    """The rate among these conversations, and the share of them that the labels stand for.

    `clusters` has each one's task or customer. The value is for that share, and the interval allows for the
    rest having all failed or all succeeded.
    """
    labelled = [name for name in clusters if name in labels]
    if not labelled:
        return None, 0.0
    known = [weights[name] for name in labelled]
    share = fsum(known) / fsum(weights.get(name, 0) for name in clusters)
    if share < _ENOUGH:
        return None, share
    found = rate([labels[name].success for name in labelled], [clusters[name] for name in labelled], known)
    return Estimate(found.value, found.low * share, 1 - (1 - found.high) * share), share
