"""A parcel depot whose list can be paged in each of the usual ways, for tests of searches."""

import base64
import hashlib
import json
import random

from runback_proxy.messages import ToolSpec
from tests.support.actions import talk

STYLES = ("opaque", "encoded", "after", "offset", "page", "capped")
STATES = ("waiting", "delivered", "lost")
_THINGS = ("Blue teapot", "Garden hose", "Blue garden chair", "Wool socks", "Desk lamp", "Tea towels")
_PAGING = {
    "opaque": "token",
    "encoded": "cursor",
    "after": "starting_after",
    "offset": "skip",
    "page": "page",
}


class Depot:
    """One sender's parcels, the newest first."""

    def __init__(self, style, number, parcels=None):
        luck = random.Random(number)
        self.style, self.sender = style, f"S-{100 + number}"
        days = sorted(luck.sample(range(1, 29), parcels or luck.randint(2, 11)), reverse=True)
        self.parcels = [
            {
                "parcel_id": f"P{number}-{luck.randrange(100)}{day:02}",
                "contents": luck.choice(_THINGS),
                "state": luck.choice(STATES),
                "grams": luck.randrange(100, 900, 7),
                "sent_at": f"2031-03-{day:02}T{luck.randint(10, 19)}:30:00",
            }
            for day in days
        ]
        self.actions = []

    def call(self, tool, **arguments):
        result = json.loads(json.dumps(getattr(self, tool)(**arguments)))
        self.actions.append((tool, arguments, result))
        return result

    def conversation(self):
        text, number = {"type": "string"}, {"type": "integer"}
        listing = {"sender_id": text, "state": text, "since": text, "until": text, "max_grams": number}
        listing |= {"query": text} | ({} if self.style == "capped" else {"limit": number})
        if self.style in _PAGING:
            listing[_PAGING[self.style]] = number if self.style in ("offset", "page") else text
        spec = ToolSpec("list_parcels", parameters={"properties": listing, "required": ["sender_id"]})
        return talk(self.sender, *self.actions, tools=(spec,))

    def _found(self, state=None, since="", until="9", max_grams=1e9, query=""):
        return [
            parcel
            for parcel in self.parcels
            if state in (None, "all", parcel["state"])
            and since <= parcel["sent_at"][:10] <= until
            and parcel["grams"] <= max_grams
            and all(word in parcel["contents"].lower() for word in query.lower().split())
        ]

    def list_parcels(self, sender_id, limit=4, **others):
        where = others.pop(_PAGING.get(self.style), None)
        found = self._found(**others)
        if self.style == "capped":
            return found[:4] or "Nothing matches."
        cursors = [self._cursor(parcel, end) for end, parcel in enumerate(found, 1)]
        if self.style in ("offset", "page"):
            start = (where or 0) if self.style == "offset" else ((where or 1) - 1) * limit
        else:
            start = cursors.index(where) + 1 if where else 0
        rows, more = found[start : start + limit], start + limit < len(found)
        cursor = cursors[start + limit - 1] if more else None
        return {
            "opaque": {"items": rows} | ({"nextToken": cursor} if more else {}),
            "encoded": {"parcels": rows, "meta": {"has_more": more, "next_cursor": cursor}},
            "after": {"object": "list", "data": rows, "has_more": more},
            "offset": {"total": len(found), "offset": start, "count": len(rows), "parcels": rows},
            "page": {
                "results": rows,
                "page": where or 1,
                "total_pages": -(-len(found) // limit),
                "total": len(found),
            },
        }[self.style]

    def _cursor(self, parcel, end):
        if self.style == "opaque":
            return hashlib.sha256(parcel["parcel_id"].encode()).hexdigest()[:12]
        return (
            base64.b64encode(f"o:{end}".encode()).decode() if self.style == "encoded" else parcel["parcel_id"]
        )

    def weigh_parcels(self, sender_id, **filters):
        found = self._found(**filters)
        return {"parcels": len(found), "grams": sum(parcel["grams"] for parcel in found)}

    def get_parcel(self, parcel_id):
        return next(parcel for parcel in self.parcels if parcel["parcel_id"] == parcel_id)

    def report_lost(self, parcel_id):
        self.get_parcel(parcel_id)["state"] = "lost"
        return self.get_parcel(parcel_id)


def rows_in(result):
    if isinstance(result, dict):
        return next(value for value in result.values() if isinstance(value, list))
    return result if isinstance(result, list) else []


def walk(style, call, **arguments):
    """Every page in turn, as an agent would follow them. `call` gives the result of one call."""
    pages = [call(**arguments)]
    while (onward := _onward(style, pages)) is not None:
        assert len(pages) < 20
        pages.append(call(**arguments, **{_PAGING[style]: onward}))
    return pages


def _onward(style, pages):
    last, seen = pages[-1], sum(len(rows_in(page)) for page in pages)
    if style == "capped" or not rows_in(last):
        return None
    if style == "opaque":
        return last.get("nextToken")
    if style == "encoded":
        return last["meta"]["next_cursor"]
    if style == "after":
        return last["data"][-1]["parcel_id"] if last["has_more"] else None
    return None if seen >= last["total"] else seen if style == "offset" else len(pages) + 1


def some_filters(luck, style):
    choices = {
        "state": luck.choice([*STATES, "all"]),
        "since": f"2031-03-{luck.randint(1, 20):02}",
        "until": f"2031-03-{luck.randint(8, 28):02}",
        "max_grams": luck.randrange(200, 900, 50),
        "query": luck.choice(["blue", "Garden", "garden blue", "tea", "piano"]),
    } | ({} if style == "capped" else {"limit": luck.randint(2, 6)})
    return {name: value for name, value in choices.items() if luck.random() < 0.3}


def traffic(style, senders=24):
    """Each sender lists everything, searches twice, and may report a parcel lost."""
    conversations = []
    for number in range(senders):
        depot, luck = Depot(style, number), random.Random(number)

        def listing(depot=depot, **arguments):
            return depot.call("list_parcels", sender_id=depot.sender, **arguments)

        for filters in ({}, some_filters(luck, style), some_filters(luck, style)):
            walk(style, listing, **filters)
        depot.call("weigh_parcels", sender_id=depot.sender, state=luck.choice(STATES))
        waiting = [parcel["parcel_id"] for parcel in depot.parcels if parcel["state"] == "waiting"]
        if waiting and number % 2:
            depot.call("get_parcel", parcel_id=waiting[0])
            depot.call("report_lost", parcel_id=waiting[0])
            listing()
        conversations.append(depot.conversation())
    return conversations
