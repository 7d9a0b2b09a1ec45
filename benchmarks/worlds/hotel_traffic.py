"""Traffic for the hotel, from a scripted stand-in agent that varies its path and makes seeded mistakes.

A conversation is a success when the real backend ends in the state that the task's plan leaves it in.
"""

import json
import random
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.worlds.hotel import EXTRAS, ROOMS, Hotel, guest_and_stays
from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_proxy.traffic import Conversation

MADE_UP = re.compile(r"stay_[0-9a-f]{8}|RF-\d{6}|2025-07-\d\dT[\d:]+Z")
_NOTES = [
    "The guest has to work that week",
    "Plans changed and they will not travel",
    "A flight was moved to a later day",
]
_NEW = {"id": "the stay that was just made"}

Plan = list[tuple[str, dict[str, Any]]]


def _plan(task: int) -> Plan:
    rng = random.Random(f"task {task}")
    guest, (first, second, _) = guest_and_stays(task)
    one, two = {"id": first["id"]}, {"id": second["id"]}
    booking = {"guest": {"id": guest["id"]}, "roomId": rng.choice(list(ROOMS)), "arrival": "2025-09-12"}
    book = ("newStay", booking | {"nights": rng.randint(1, 5)})
    extra = {"code": rng.choice(list(EXTRAS)), "quantity": rng.randint(1, 3)}
    lengthen = ("lengthen", {"stay": two, "extraNights": rng.randint(1, 3)})
    plans: list[Plan] = [
        [("cancelStay", {"stay": one, "note": ""})],
        [("cancelStay", {"stay": one, "note": ""}), lengthen],
        [lengthen, ("emailReceipt", {"stay": two})],
        [book],
        [book, ("addExtra", {"stay": _NEW, **extra})],
        [("addExtra", {"stay": one, **extra})],
        [("dropExtra", {"stay": one, "code": first["extras"][0]["code"]})],
        [("redeemPoints", {"guestId": guest["id"], "points": rng.randrange(50, 200, 10)})],
        [],
        [],
    ]
    return plans[task % len(plans)]


class _Talk:
    def __init__(self, task: int, seed: str) -> None:
        self.hotel, self.rng = Hotel(task, seed), random.Random(seed)
        self.messages: list[Message] = []

    def call(self, tool: str, **arguments: Any) -> str:
        if arguments.get("stay") == _NEW:
            arguments["stay"] = {"id": list(self.hotel.stays)[-1]}
        content, key = self.hotel.call(tool, arguments), f"call_{len(self.messages)}"
        self.messages.append(Message("assistant", (ToolCall(key, tool, json.dumps(arguments)),)))
        self.messages.append(Message("tool", (ToolResult(key, content, tool),)))
        return content

    def maybe(self, chance: float, tool: str, **arguments: Any) -> None:
        if self.rng.random() < chance:
            self.call(tool, **arguments)

    def spoil(self, plan: Plan) -> Plan:
        """One run in three makes a mistake: some are refused, and do no harm."""
        rng, (_, second, third) = self.rng, list(self.hotel.stays)
        mistake = rng.randrange(15)
        if mistake == 0:
            return plan[:-1]
        if mistake == 1:
            return [*plan, ("cancelStay", {"stay": {"id": second}, "note": ""})]
        if mistake == 2:
            return [("cancelStay", {"stay": {"id": third}, "note": ""}), *plan]
        if mistake == 3:
            return [
                ("redeemPoints", {"guestId": self.hotel.guest["id"], "points": rng.randint(900, 2000)}),
                *plan,
            ]
        if mistake == 4:
            return [(tool, {k: v + 1 if isinstance(v, int) else v for k, v in a.items()}) for tool, a in plan]
        return plan[::-1] if mistake < 9 and plan and plan[0][0] == "cancelStay" else plan

    def work(self, plan: Plan) -> None:
        guest, rng = self.hotel.guest, self.rng
        self.maybe(0.1, "guestByEmail", email=guest["email"].replace("@", "_@"))
        self.call("guestByEmail", email=guest["email"])
        self.maybe(0.6, "staysOf", guestId=guest["id"])
        self.maybe(0.1, "getStay", stay={"id": guest["stayIds"][0].removeprefix("stay_")})
        self.maybe(0.2, "getStay", stay={"id": rng.choice(guest["stayIds"])})
        self.maybe(0.2, "houseRules", topic=rng.choice(["pets", "checkout"]))
        self.maybe(0.2, "jot", text=f"{rng.choice(_NOTES)}, so I will look at option {rng.randint(1, 99)}")
        for tool, arguments in self.spoil(plan):
            if "stay" in arguments and arguments["stay"] != _NEW:
                self.maybe(0.9, "getStay", stay=arguments["stay"])
            if tool == "newStay":
                self.call("searchRooms", floor=int(arguments["roomId"][1]))
                self.maybe(0.5, "doMath", formula=f"{arguments['nights']} * {ROOMS[arguments['roomId']]}")
            note = {"note": f"{rng.choice(_NOTES)} ({rng.randint(1, 99)})"} if "note" in arguments else {}
            self.call(tool, **arguments | note)
            if "stay" in arguments:
                self.maybe(0.4, "getStay", stay=arguments["stay"])
            self.maybe(0.3, "getGuest", guestId=guest["id"])
            self.maybe(0.2, "staysOf", guestId=guest["id"])
        self.maybe(
            0 if plan else 0.5, "pageFrontDesk", why=f"{rng.choice(_NOTES)}, and that is not for me to settle"
        )


def conversation(task: int, trial: int) -> Conversation:
    gold, talk, plan = _Talk(task, "gold"), _Talk(task, f"{task} {trial}"), _plan(task)
    for tool, arguments in plan:
        gold.call(tool, **arguments)
    opening = f"Hello, this is {talk.hotel.guest['email']}. I need help with a stay."
    talk.work(plan)
    messages = [
        Message.of("system", "You work at a hotel's desk."),
        Message.of("user", opening),
        *talk.messages,
    ]
    return Conversation(
        id=f"hotel-{task}-{trial}",
        messages=(*messages, Message.of("assistant", "That is all done.")),
        task=str(task),
        trial=trial,
        outcome="success" if talk.hotel.outcome() == gold.hotel.outcome() else "failure",
    )


def stream(tasks: int, trials: int) -> Iterator[Conversation]:
    return (conversation(task, trial) for trial in range(trials) for task in range(tasks))


def conversations(tasks: int, trials: int) -> list[Conversation]:
    return list(stream(tasks, trials))
