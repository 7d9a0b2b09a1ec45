"""Twenty rounds of `kill -9` under load: is every call that a client fully received stored exactly once?

python -m benchmarks.proxy.kills
"""

import sys
import tempfile

from tests.support.kill_rounds import VICTIMS, kill_rounds

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        received, stored = kill_rounds(folder, rounds=20)
    lost = sum(stored[text] == 0 for text in received)
    repeated = sum(stored[text] > 1 for text in received)
    print(f"20 rounds, killing in turn: {', '.join(VICTIMS)}. Each ends with a kill of all that is left.")
    print(f"{len(received):,} calls fully received: {lost} lost, {repeated} stored twice.")
    sys.exit(bool(lost or repeated))
