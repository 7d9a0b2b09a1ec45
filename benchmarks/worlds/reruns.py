"""How well a learned world answers and grades another run of the same tasks.

    python -m benchmarks.worlds.reruns DATA_FOLDER [--details]

One set of conversations is imported and its successes are mined. The actions of the other runs of each task
are then carried out in that scenario's world, and the answers and verdicts are held against the real ones.
No model and no hand-written rule is used, and nothing is learned from the reruns.
"""

import argparse
import asyncio
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.worlds import hotel_traffic
from runback_proxy import jsontext
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_replay.formats.reader import read_conversations
from runback_replay.grading.reissue import Reissued, pair_by_task, reissue_all
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite

# A recording, and the reruns that are held against it.
Round = tuple[Sequence[Conversation], Sequence[Conversation]]


@dataclass
class Figures:
    answers: Counter[tuple[str, bool]] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    details: list[str] = field(default_factory=list)

    @property
    def right(self) -> float:
        return sum(count for (_, right), count in self.answers.items() if right) / self.answers.total()

    @property
    def wrong_when_sure(self) -> float:
        sure = {key: count for key, count in self.answers.items() if key[0] in ("recorded", "derived")}
        return sum(count for (_, right), count in sure.items() if not right) / sum(sure.values())

    def add(self, done: Reissued, made_up: re.Pattern[str] | None) -> None:
        where = f"task {done.scenario.task}, trial {done.conversation.trial}"
        for step, action in zip(done.steps, done.conversation.actions, strict=True):
            if action.result is None:
                continue
            texts = [made_up.sub("*", t) if made_up else t for t in (step.content, action.result.content)]
            right = jsontext.parse_or_text(texts[0]) == jsontext.parse_or_text(texts[1])
            self.answers[step.source, right] += 1
            if not right and step.source in ("recorded", "derived"):
                self.details.append(
                    f"{where}: {step.source} {step.tool}\n  ours {texts[0]}\n  real {texts[1]}"
                )
        verdict, passed = done.grade.verdict, done.conversation.outcome == "success"
        judged = "right" if (verdict == "pass") == passed else f"wrong {verdict}"
        self.verdicts["inconclusive" if verdict == "inconclusive" else judged] += 1
        if verdict == "inconclusive" or judged != "right":
            self.details.append(
                f"{where}: {verdict}, really {done.conversation.outcome}: {done.grade.reason}"
            )


async def measure(rounds: Sequence[Round], made_up: re.Pattern[str] | None = None) -> Figures:
    """Answers are compared as JSON. What `made_up` matches is masked first."""
    figures = Figures()
    for recording, reruns in rounds:
        with tempfile.TemporaryDirectory() as folder:
            with Store.open(f"{folder}/runback.db", create=True) as store:
                store.add(recording)
                mine(store, Path(folder, "suite"), Selection(outcome="success"))
            suite = load_suite(Path(folder, "suite"))
            async for done in reissue_all(suite, pair_by_task(suite, reruns, "the reruns")):
                figures.add(done, made_up)
    return figures


def each_trial_in_turn(conversations: Sequence[Conversation]) -> list[Round]:
    return [
        ([c for c in conversations if c.trial == trial], [c for c in conversations if c.trial != trial])
        for trial in sorted({conversation.trial or 0 for conversation in conversations})
    ]


def airline(data: Path) -> list[Round]:
    return each_trial_in_turn(read_conversations(data / "tau/airline-gpt-4o.json"))


def retail(data: Path) -> list[Round]:
    one, other = (read_conversations(data / f"tau/retail-gpt-4.1{end}.json") for end in ("", "-ft"))
    return [(one, other), (other, one)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--details", action="store_true", help="list each wrong answer and verdict")
    options = parser.parse_args()
    hotel = each_trial_in_turn(hotel_traffic.conversations(tasks=120, trials=4))
    for name, rounds, made_up in (
        ("airline", airline(options.data), None),
        ("retail", retail(options.data), None),
        ("hotel", hotel, None),
        ("hotel, made-up ids and times masked", hotel, hotel_traffic.MADE_UP),
    ):
        figures = asyncio.run(measure(rounds, made_up))
        print(f"{name}: {figures.answers.total():,} answers, {figures.right:.1%} right")
        for source in ("recorded", "derived", "guessed", "unknown"):
            right, wrong = figures.answers[source, True], figures.answers[source, False]
            print(f"  {source:<9}{right:>6} right{wrong:>6} wrong")
        print(f"  wrong among recorded and derived: {figures.wrong_when_sure:.2%}")
        print(f"  {figures.verdicts.total()} verdicts: {dict(figures.verdicts.most_common())}")
        if options.details:
            print(*figures.details, sep="\n")


if __name__ == "__main__":
    main()
