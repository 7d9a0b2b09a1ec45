"""Write the help desk's traffic and each arm's reruns as files, with their truth. No server is started.

python -m benchmarks.helpdesk.files FOLDER --tasks
runback import FOLDER/traffic.jsonl && runback mine suite --outcome success
runback grade suite FOLDER/harmless.jsonl
"""

import argparse
from pathlib import Path

from benchmarks.helpdesk.standin import ARMS
from benchmarks.helpdesk.traffic import write_files

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--customers", type=int, default=300)
    parser.add_argument("--tasks", action="store_true", help="name each visit's task, and write the reruns")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--trials", type=int, default=1, help="reruns of each successful visit")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    write_files(given.folder, given.customers, given.seed, given.arms, given.trials, tasks=given.tasks)
