"""A hotel's backend, with habits that τ-bench lacks.

Its tools are camelCase and take nested ids. It answers in compact JSON with wrappers, or in plain text; it
refuses with `{"error": ...}` or with a sentence; and it makes up ids and reads the clock.
"""

import json
import random
from datetime import UTC, datetime, timedelta
from typing import Any

ROOMS = {
    f"R{number}": 70 + number % 7 * 15 + number // 100 * 20 for number in (*range(101, 109), *range(201, 209))
}
EXTRAS = {"BRK-1": ("Breakfast", 14.5), "PRK-2": ("Parking", 22.0), "SPA-3": ("Spa pass", 39.9)}
_NAMES = [
    "Ada",
    "Ben",
    "Cleo",
    "Dev",
    "Elif",
    "Finn",
    "Gita",
    "Hugo",
    "Ines",
    "Jun",
    "Kofi",
    "Lena",
    "Milo",
    "Nia",
    "Omar",
    "Pia",
]
_RULES = {"pets": "Dogs are welcome on the ground floor.", "checkout": "Check-out is at 11:00."}


class Refused(Exception):
    pass


def guest_and_stays(number: int) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Guest `number`, the same every time."""
    rng = random.Random(number)
    name = rng.choice(_NAMES)
    guest = {"id": f"g_{number:05}", "name": name, "email": f"{name.lower()}{number}@example.com"}
    stays = []
    for status in ("confirmed", "confirmed", rng.choice(["checkedIn", "cancelled"])):
        room, nights, code = rng.choice(list(ROOMS)), rng.randint(1, 6), rng.choice(list(EXTRAS))
        booked = f"2025-0{rng.randint(1, 5)}-1{rng.randint(0, 9)}T09:{rng.randint(10, 59)}:00Z"
        extra = {"code": code, "label": EXTRAS[code][0], "quantity": 1, "price": EXTRAS[code][1]}
        stays.append(
            {"id": f"stay_{rng.getrandbits(32):08x}", "guest": {"id": guest["id"]}, "roomId": room}
            | {"arrival": f"2025-08-{rng.randint(10, 28)}", "nights": nights, "rate": ROOMS[room]}
            | {"total": nights * ROOMS[room], "status": status, "extras": [extra], "note": None}
            | {"createdAt": booked, "updatedAt": booked}
        )
    return guest | {"points": rng.randrange(200, 900, 10), "stayIds": [stay["id"] for stay in stays]}, stays


class Hotel:
    """One guest's part of the hotel. `seed` stands for all that differs from one day to the next."""

    def __init__(self, guest: int, seed: str) -> None:
        self.guest, stays = guest_and_stays(guest)
        self.stays = {stay["id"]: stay for stay in stays}
        self.receipts: list[str] = []
        self._rng = random.Random(seed)
        self._clock = datetime(2025, 7, 1, tzinfo=UTC) + timedelta(seconds=self._rng.randrange(10**6))

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        try:
            result = getattr(self, tool)(**arguments)
        except Refused as refusal:
            result = {"error": dict(zip(("code", "message"), refusal.args, strict=True))}
        return result if isinstance(result, str) else json.dumps(result, separators=(",", ":"))

    def outcome(self) -> str:
        """The state that counts, without what the backend made up and without free text."""
        stays = [
            stay
            | {
                "id": "",
                "createdAt": "",
                "updatedAt": "",
                "note": "",
                "extras": sorted(map(str, stay["extras"])),
            }
            for stay in self.stays.values()
        ]
        return str((stays, self.guest["points"], self.guest["email"], sorted(self.receipts)))

    def _now(self) -> str:
        self._clock += timedelta(seconds=self._rng.randint(5, 50))
        return self._clock.strftime("%Y-%m-%dT%H:%M:%SZ")

    def _stay(self, stay: dict[str, str], *allowed: str) -> dict[str, Any]:
        found = self.stays.get(stay["id"])
        if found is None:
            raise Refused("NOT_FOUND", f"No stay with id {stay['id']}")
        if allowed and found["status"] not in allowed:
            raise Refused("BAD_STATE", f"Stay {found['id']} is {found['status']} and cannot be changed")
        if allowed:
            found["updatedAt"] = self._now()
        return found

    def guestByEmail(self, email: str) -> dict[str, Any]:
        if email != self.guest["email"]:
            raise Refused("NOT_FOUND", "No guest has that email")
        return {"ok": True, "guest": self.guest}

    def getGuest(self, guestId: str) -> dict[str, Any]:
        return {"ok": True, "guest": self.guest}

    def getStay(self, stay: dict[str, str]) -> dict[str, Any]:
        return {"ok": True, "stay": self._stay(stay)}

    def staysOf(self, guestId: str) -> dict[str, Any]:
        fields = ("id", "guest", "arrival", "nights", "status")
        return {
            "stays": [{name: s[name] for name in fields} for s in self.stays.values()],
            "count": len(self.stays),
        }

    def searchRooms(self, floor: int) -> list[dict[str, Any]]:
        return [{"roomId": room, "rate": rate} for room, rate in ROOMS.items() if room[1] == str(floor)]

    def houseRules(self, topic: str) -> str:
        return _RULES[topic]

    def doMath(self, formula: str) -> str:
        left, right = formula.split(" * ")
        return f"The result is {int(left) * int(right)}"

    def jot(self, text: str) -> str:
        return "noted"

    def pageFrontDesk(self, why: str) -> str:
        return "A colleague will take over from here."

    def newStay(self, guest: dict[str, str], roomId: str, arrival: str, nights: int) -> dict[str, Any]:
        now, key = self._now(), f"stay_{self._rng.getrandbits(32):08x}"
        self.stays[key] = (
            {"id": key, "guest": guest, "roomId": roomId, "arrival": arrival, "nights": nights}
            | {"rate": ROOMS[roomId], "total": nights * ROOMS[roomId], "status": "confirmed", "extras": []}
            | {"note": None, "createdAt": now, "updatedAt": now}
        )
        self.guest["stayIds"].append(key)
        return {"ok": True, "stay": self.stays[key]}

    def cancelStay(self, stay: dict[str, str], note: str) -> str:
        found = self._stay(stay, "confirmed")
        found |= {"status": "cancelled", "note": note}
        refund = f"RF-{self._rng.randint(10**5, 10**6 - 1)}"
        return f"Stay {found['id']} is cancelled. ${found['total']:.2f} goes back as {refund}."

    def lengthen(self, stay: dict[str, str], extraNights: int) -> dict[str, Any]:
        found = self._stay(stay, "confirmed", "checkedIn")
        found["nights"] += extraNights
        found["total"] = found["nights"] * found["rate"]
        return {"ok": True, "stay": found}

    def addExtra(self, stay: dict[str, str], code: str, quantity: int) -> dict[str, Any]:
        label, price = EXTRAS[code]
        line = {"code": code, "label": label, "quantity": quantity, "price": price}
        self._stay(stay, "confirmed", "checkedIn")["extras"].append(line)
        return {"ok": True}

    def dropExtra(self, stay: dict[str, str], code: str) -> dict[str, Any]:
        found = self._stay(stay, "confirmed", "checkedIn")
        found["extras"] = [line for line in found["extras"] if line["code"] != code]
        return {"ok": True, "stay": found}

    def redeemPoints(self, guestId: str, points: int) -> str:
        if points > self.guest["points"]:
            return f"Sorry, the guest has only {self.guest['points']} points."
        self.guest["points"] -= points
        return f"Redeemed {points} points. {self.guest['points']} remain."

    def emailReceipt(self, stay: dict[str, str]) -> str:
        self.receipts.append(self._stay(stay)["arrival"] + self._stay(stay)["roomId"])
        return f"The receipt for {stay['id']} is on its way."
