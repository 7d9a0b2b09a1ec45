"""Assistants for one user, on test backends that start every conversation from the same state.

They answer in YAML, reprs and sentences, and each task was recorded once, so every rule has thin evidence.
"""

import datetime
from copy import deepcopy

import yaml

from tests.support.text_backends import PEOPLE, SENTENCES, TOPICS, Backend


def _yaml(value):
    return yaml.safe_dump(deepcopy(value)).strip()


class Assistant(Backend):
    """`TASKS` has the calls of each recording, and `READS` some that no task needs."""

    def __call__(self, tool, arguments):
        try:
            return super().__call__(tool, deepcopy(arguments))
        except (KeyError, ValueError) as error:
            return f"ValueError: {error.args[0]} not found."

    def job(self):
        return self.TASKS[self.number]


def _find(rows, key, value):
    for row in rows:
        if row[key] == value:
            return row
    raise KeyError(value)


class Expenses(Assistant):
    """Numbers for ids, writes that answer with one message, and a list of the newest claims."""

    claims, plans = ("get_latest_claims", {"count": 50}), ("get_allowances", {})
    TASKS = (
        (claims, ("file_claim", {"payee": "V-2210", "amount": 18.5, "day": "2026-04-01"})),
        (claims, ("file_claim", {"payee": "V-2213", "amount": 4.0, "day": "2026-04-02"}), claims),
        (("get_latest_claims", {"count": 2}),),
        (plans, ("update_allowance", {"id": 7, "amount": 120})),
        (plans, ("update_allowance", {"id": 8, "payee": "V-9001"}), plans),
        (plans, ("add_allowance", {"payee": "V-7000", "amount": 9.5, "monthly": True}), plans),
        (("get_profile", {}), ("update_profile", {"office": "Porto"})),
        (("update_profile", {"office": "Graz", "desk": "3B"}),),
        (("get_budget", {}), claims, plans),
        (
            plans,
            ("update_allowance", {"id": 7, "amount": 75, "payee": "V-3003"}),
            claims,
            ("file_claim", {"payee": "V-2211", "amount": 30.0, "day": "2026-04-03"}),
        ),
    )
    READS = (claims, plans, ("get_latest_claims", {"count": 3}), ("get_profile", {}))

    def __init__(self, number):
        super().__init__(number)
        claims = [
            {"id": n + 1, "payee": f"V-221{n}", "amount": 12.5 * (n + 1), "day": f"2026-03-0{n + 1}"}
            for n in range(5)
        ]
        plans = [{"id": n, "payee": f"V-300{n}", "amount": 10.0 * n, "monthly": n == 7} for n in (7, 8)]
        self.state = {"claims": claims, "plans": plans, "me": {"name": "Bo", "office": "Cork", "desk": "1A"}}

    def _next(self):
        return max(row["id"] for row in self.state["claims"] + self.state["plans"]) + 1

    def get_latest_claims(self, count):
        return _yaml(self.state["claims"][-count:])

    def get_allowances(self):
        return _yaml(self.state["plans"])

    def get_profile(self):
        return repr(self.state["me"])

    def get_budget(self):
        return "1810.0"

    def file_claim(self, payee, amount, day):
        self.state["claims"].append({"id": self._next(), "payee": payee, "amount": float(amount), "day": day})
        return repr({"message": f"Claim of {float(amount)} for {payee} filed."})

    def add_allowance(self, payee, amount, monthly):
        made = {"id": self._next(), "payee": payee, "amount": float(amount), "monthly": monthly}
        self.state["plans"].append(made)
        return repr({"message": f"Allowance of {float(amount)} for {payee} added."})

    def update_allowance(self, id, amount=None, payee=None):  # noqa: A002
        plan = _find(self.state["plans"], "id", id)
        plan |= {"amount": float(amount or plan["amount"]), "payee": payee or plan["payee"]}
        return repr({"message": f"Allowance with ID {id} updated."})

    def update_profile(self, **changes):
        self.state["me"] |= changes
        return repr(self.state["me"])


class Club(Assistant):
    """Lists of names, messages without ids, and writes that answer `None`."""

    rooms = ("get_rooms", {})
    chess, choir = (("get_members", {"room": name}) for name in ("chess", "choir"))
    posts = ("read_posts", {"room": "chess"})
    TASKS = (
        (rooms, chess, ("add_member", {"room": "chess", "member": "Ines"}), chess),
        (rooms, choir, ("add_member", {"room": "choir", "member": "Ada"})),
        (rooms, chess, choir, ("get_members", {"room": "Trips 2026"})),
        (rooms, posts, ("post_to_room", {"room": "chess", "body": "The hall is booked for us on Monday."})),
        (posts, ("read_posts", {"room": "choir"}), ("read_posts", {"room": "Trips 2026"})),
        (("post_to_room", {"room": "choir", "body": "We start at seven, and not at eight."}),),
        (choir, ("remove_member", {"room": "choir", "member": "Chen"}), choir),
        (
            rooms,
            ("add_member", {"room": "Trips 2026", "member": "Bo"}),
            ("add_member", {"room": "choir", "member": "Dara"}),
        ),
    )
    READS = (rooms, chess, choir, posts, ("read_posts", {"room": "choir"}))

    def __init__(self, number):
        super().__init__(number)
        members = {"chess": ["Ada", "Bo"], "choir": ["Bo", "Chen", "Eli"], "Trips 2026": ["Dara"]}
        posts = {
            room: [{"author": name, "body": SENTENCES[n], "room": room} for n, name in enumerate(names)]
            for room, names in members.items()
        }
        self.state = {"members": members, "posts": posts}

    def get_rooms(self):
        return _yaml(list(self.state["members"]))

    def get_members(self, room):
        return _yaml(self.state["members"][room])

    def read_posts(self, room):
        return _yaml(self.state["posts"][room])

    def add_member(self, room, member):
        self.state["members"][room].append(member)
        return "None"

    def remove_member(self, room, member):
        self.state["members"][room].remove(member)
        return "None"

    def post_to_room(self, room, body):
        self.state["posts"][room].append({"author": "bot", "body": body, "room": room})
        return "None"


class Office(Assistant):
    """Ids that are digits in quotes, searches by a word, and writes that return their record."""

    day, notes = ("get_bookings", {"day": "2026-05-11"}), ("search_notes", {"query": "budget"})
    TASKS = (
        (day,),
        (day, ("create_booking", {"title": "Review", "start": "2026-05-11 15:00", "guests": ["a@x.org"]})),
        (("create_booking", {"title": "Retro", "start": "2026-05-12 16:00", "guests": []}),),
        (
            ("get_bookings", {"day": "2026-05-12"}),
            ("create_booking", {"title": "Tea", "start": "2026-05-12 08:00", "guests": ["b@x.org"]}),
        ),
        (
            ("search_bookings", {"query": "Yoga"}),
            ("move_booking", {"booking_id": "5", "start": "2026-05-13 07:00"}),
        ),
        (("search_bookings", {"query": "lunch"}), ("cancel_booking", {"booking_id": "2"})),
        (day, ("add_guests", {"booking_id": "1", "guests": ["c@x.org", "d@x.org"]})),
        (notes, ("search_notes", {"query": "zebra"})),
        (notes, ("append_to_note", {"note_id": "0", "content": "Approved by the board on Friday."})),
        (("search_notes", {"query": "Interview"}), ("delete_note", {"note_id": "3"})),
        (("list_notes", {}), ("delete_note", {"note_id": "1"})),
        (("search_notes", {"query": "supplier"}), ("get_note", {"note_id": "2"})),
    )
    READS = (
        day,
        notes,
        ("get_bookings", {"day": "2026-05-12"}),
        ("list_notes", {}),
        ("get_note", {"note_id": "0"}),
        ("search_notes", {"query": "lunch"}),
        ("search_bookings", {"query": "yoga"}),
    )

    def __init__(self, number):
        super().__init__(number)
        bookings = [
            self._booking(n + 1, title, f"2026-05-1{1 + n % 2} 1{n}:00", [f"p{n}@x.org"])
            for n, title in enumerate(TOPICS[:6])
        ]
        notes = [
            {"id_": str(n), "name": TOPICS[n], "owner": PEOPLE[n], "content": "\n".join(SENTENCES[n : n + 2])}
            for n in range(4)
        ]
        self.state = {"bookings": bookings, "notes": notes}

    @staticmethod
    def _booking(key, title, start, guests):
        time = datetime.datetime.fromisoformat(start)
        return {"id_": str(key), "title": title, "start": time, "guests": guests, "status": "confirmed"}

    def _search(self, kind, query):
        found = [row for row in self.state[kind] if query.lower() in str(list(row.values())).lower()]
        return _yaml(found) if found else f"ValueError: No {kind} found. Try another query."

    def get_bookings(self, day):
        return _yaml([row for row in self.state["bookings"] if str(row["start"]).startswith(day)])

    def search_bookings(self, query):
        return self._search("bookings", query)

    def create_booking(self, title, start, guests):
        self.state["bookings"].append(self._booking(len(self.state["bookings"]) + 1, title, start, guests))
        return _yaml(self.state["bookings"][-1])

    def move_booking(self, booking_id, start):
        booking = _find(self.state["bookings"], "id_", booking_id)
        booking["start"] = datetime.datetime.fromisoformat(start)
        return _yaml(booking)

    def add_guests(self, booking_id, guests):
        booking = _find(self.state["bookings"], "id_", booking_id)
        booking["guests"] += guests
        return _yaml(booking)

    def cancel_booking(self, booking_id):
        _find(self.state["bookings"], "id_", booking_id)["status"] = "cancelled"
        return f"Booking {booking_id} has been cancelled, and its guests were told."

    def list_notes(self):
        return _yaml(self.state["notes"])

    def search_notes(self, query):
        return self._search("notes", query)

    def get_note(self, note_id):
        return _yaml(_find(self.state["notes"], "id_", note_id))

    def append_to_note(self, note_id, content):
        note = _find(self.state["notes"], "id_", note_id)
        note["content"] += content
        return _yaml(note)

    def delete_note(self, note_id):
        note = _find(self.state["notes"], "id_", note_id)
        self.state["notes"].remove(note)
        return _yaml(note)


def _is_write(call):
    return not call[0].startswith(("get_", "read_", "search_", "list_"))


def reruns(make, number):
    """Other ways to go about a task: with more look-ups, and with a write dropped, altered or added."""
    own = list(make.TASKS[number])
    writes = [call for task in make.TASKS for call in task if _is_write(call)]
    yield own
    yield [*make.READS, *own]
    yield [*own, *make.READS]
    yield [call for call in own if _is_write(call)] or own
    yield from ([*own, write] for write in writes if write not in own)
    for at, (tool, arguments) in enumerate(own):
        if _is_write((tool, arguments)):
            yield own[:at] + own[at + 1 :]
            others = [item for name, given in writes if name == tool for item in given.items()]
            others += [(name, "4") for name in arguments if name.endswith("_id")]
            for name, value in others:
                if value != arguments.get(name) and name not in ("body", "content"):
                    yield [*own[:at], (tool, arguments | {name: value}), *own[at + 1 :]]
