"""A Bloom filter for each conversation, of every run of three and of six bytes in its text.

A block's filters are stored sideways: a slice holds one bit of each. A phrase therefore reads only the few
slices that its own runs fall into. Changing anything here needs a migration that empties the index.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from runback_proxy.store.search.blocks import ROWS

Bits: TypeAlias = NDArray[np.uint8]
Runs: TypeAlias = NDArray[np.uint64]

SLICES = 1 << 15
SLICES_A_ROW = SLICES // ROWS
_MOST_PROBES = 32
_GOLDEN = 0x9E3779B97F4A7C15


def runs_of(texts: Iterable[str]) -> Runs:
    """Each run as a number, the long ones first. They tell a phrase from its words in another order."""
    data = "\0".join(texts).encode(errors="surrogatepass")
    text = np.frombuffer(data, np.uint8).astype(np.uint64)
    short = text[:-2] << np.uint64(16) | text[1:-1] << np.uint64(8) | text[2:]
    return np.concatenate((short[:-3] << np.uint64(24) | short[3:], short))


def probes_of(phrase: str) -> Runs:
    """There are none for a phrase of under three bytes, which then rules nothing out."""
    runs = runs_of([phrase])
    if len(runs) <= _MOST_PROBES:
        return runs
    reach = max(len(runs) // 2 - 1, _MOST_PROBES)
    spread: Runs = runs[np.linspace(0, reach - 1, _MOST_PROBES).astype(int)]
    return spread


def slices_of(runs: Runs, block: int) -> NDArray[np.intp]:
    """Each block hashes its own way, so a rare run that collides with a common one does so in few blocks."""
    mixed: Runs = (runs + np.uint64(block * _GOLDEN % 2**64)) * np.uint64(_GOLDEN)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(_GOLDEN)
    return (mixed >> np.uint64(49)).astype(np.intp)
