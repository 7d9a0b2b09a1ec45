"""Many customers who open with the same words at once, in each of the forms that this takes."""

import random
from dataclasses import dataclass
from typing import Literal

from tests.support.exchanges import SYSTEM, asked, chat, result, said, user

_GUARD = {"role": "system", "content": "Check whether the customer's message is safe. Answer in one word."}
# Between one customer's call and the next customer's.
_PACE = 0.004


@dataclass(frozen=True)
class Burst:
    """Everybody takes a turn before anybody takes the next. The first `same` replies are alike for all.

    `order` is that of the later turns. `quiet` is the share who leave after the first reply, and `wait` the
    seconds between turns. With `named_from`, calls carry an id from that turn on. `first` is what becomes of
    each first attempt, and `second` of each second call.
    """

    same: int = 1
    order: Literal["oldest", "newest", "shuffled"] = "oldest"
    quiet: float = 0.0
    wait: float = 2.0
    tools: bool = False
    clock_in_prompt: bool = False
    handed_off: bool = False
    named_from: int | None = None
    guard: Literal["message", "history"] | None = None
    first: Literal["fails", "fails unmarked", "lost"] | None = None
    second: Literal["unrecorded"] | None = None
    whole_seconds: bool = False

    def traffic(self, customers, seed=0):
        """The dialogues, and their calls in the order of time."""
        chance = random.Random(seed)
        dialogues = [self._dialogue(n, chance.random() < self.quiet) for n in range(customers)]
        places = [[n for n, m in enumerate(each) if m["role"] == "assistant"] for each in dialogues]
        calls, at = [], 0.0
        for turn in range(max(map(len, places))):
            order = [n for n in range(customers) if turn < len(places[n])]
            if turn and self.order != "oldest":
                order = order[::-1] if self.order == "newest" else chance.sample(order, len(order))
            for retry in (0, 1) if self.first and not turn else (None,):
                for n in order:
                    at += chance.uniform(0.5, 1.5) * _PACE
                    if not (self.second and turn == 1):
                        calls += self._calls(dialogues[n][: places[n][turn] + 1], n, turn, at, retry)
                at += self.wait
        return dialogues, sorted(calls, key=lambda call: call.started)

    def _dialogue(self, customer, is_quiet):
        messages = [SYSTEM]
        for turn in range(1 if is_quiet else self.same):
            messages.append(user(("hi", "opening hours?", "thanks")[turn]))
            if self.tools:
                messages += [asked("look_up", turn=turn), result("open")]
            messages.append(said(("Hello! How can I help?", "From 9 to 5.", "Anything else?")[turn]))
        for turn in range(0 if is_quiet else 2 if self.second else 1):
            messages += [user(f"order {customer}, part {turn}"), said(f"Order {customer} has shipped.")]
        return messages

    def _calls(self, messages, customer, turn, at, retry):
        *history, reply = messages
        fields = {"duration": 0.0 if self.whole_seconds else 0.3}
        if self.named_from is not None and turn >= self.named_from:
            fields["conversation"] = f"T-{customer}"
        if self.clock_in_prompt:
            history[0] = {"role": "system", "content": f"Follow the policy. It is {at:.4f}."}
        at = float(int(at)) if self.whole_seconds else at
        if self.guard and history[-1]["role"] == "user":
            shown = history[1:] if self.guard == "history" else history[-1:]
            yield chat([_GUARD, *shown], said("safe"), at - 0.001, **fields)
        if retry == 0:
            reply = said("Lost on the way") if self.first == "lost" else None
        tool = {"type": "function", "function": {"name": "refund" if self.handed_off and turn else "look_up"}}
        marked = int(retry == 1 and self.first != "fails unmarked")
        yield chat(history, reply, at, settings={"tools": [tool]}, retry=marked, **fields)


BURSTS = {
    "oldest first": Burst(),
    "newest first": Burst(order="newest"),
    "shuffled, and some leave": Burst(order="shuffled", quiet=0.3),
    "two minutes later": Burst(wait=120, clock_in_prompt=True),
    "three turns alike": Burst(same=3, order="shuffled"),
    "tool calls": Burst(same=2, tools=True),
    "a hand-off": Burst(handed_off=True, clock_in_prompt=True),
    "ids after sign-in": Burst(named_from=1, order="shuffled"),
    "ids, and the time in the prompt": Burst(named_from=0, clock_in_prompt=True, order="shuffled"),
    "a guardrail on each message": Burst(guard="message"),
    "a guardrail on each history": Burst(guard="history", quiet=0.2),
    "all fail and are retried": Burst(first="fails"),
    "all fail, and retries are unmarked": Burst(first="fails unmarked"),
    "all replies are lost and retried": Burst(first="lost"),
    "a call of each is unrecorded": Burst(second="unrecorded"),
    "times in whole seconds": Burst(whole_seconds=True),
}
