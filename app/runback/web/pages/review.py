"""Labelling conversations, one after another.

The address carries the last few labels with what each replaced, so undoing needs no state here, and two
people who review at once cannot undo each other's work.
"""

from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, HTTPException, Response
from msgspec.structs import replace

from runback.web import addresses
from runback.web.visit import ThisVisit, Visit, see
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import page
from runback_proxy.traffic import Outcome

router = APIRouter()

_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}
_UNDONE = 10
_LONGEST_TRAIL = 1500
# Whoever presses a key waits for the next conversation, however long a search takes to find it.
_PATIENCE = 600


@dataclass(frozen=True, slots=True)
class Labelled:
    conversation: str
    was: Outcome
    now: Outcome


def undo_trail(visit: Visit) -> list[Labelled]:
    """The latest first."""
    steps = (step.split(" ", 2) for step in visit.query.get("undo", "").split("\n"))
    return [
        Labelled(step[2], _OUTCOMES[step[0]], _OUTCOMES[step[1]])
        for step in steps
        if len(step) == 3 and _OUTCOMES.keys() >= set(step[:2])
    ]


@router.get("/review")
def review(visit: ThisVisit) -> Response:
    return _next_unlabelled(visit, None, undo_trail(visit))


@router.get("/review/beside")
def beside(visit: ThisVisit) -> Response:
    """The conversation that is next in the list, or the list itself at either end."""
    newer, older = visit.query.get("newer"), visit.query.get("older")
    store, selection = visit.site.store, visit.selection
    found = page(store, selection, 1, beyond=newer or older, newer=bool(newer), patience=_PATIENCE)
    if not found.summaries:
        return see(addresses.address("/conversations", visit.filters))
    return see(addresses.conversation(found.summaries[0].id, visit.filters, undo=_spell(undo_trail(visit))))


@router.post("/review/label")
def label(visit: ThisVisit) -> Response:
    store, outcome = visit.site.store, _OUTCOMES.get(visit.form.get("outcome", ""))
    if outcome is None:
        raise HTTPException(400, "An outcome is success, failure or unknown.")
    before = store.summary(visit.query.get("id", ""))
    store.label({before.id: outcome})
    trail = [Labelled(before.id, before.outcome, outcome), *undo_trail(visit)]
    if outcome == "unknown":
        return see(addresses.conversation(before.id, visit.filters, undo=_spell(trail)))
    return _next_unlabelled(visit, before.id, trail)


@router.post("/review/undo")
def undo(visit: ThisVisit) -> Response:
    if not (trail := undo_trail(visit)):
        raise HTTPException(400, "There is nothing to undo.")
    visit.site.store.label({trail[0].conversation: trail[0].was})
    return see(addresses.conversation(trail[0].conversation, visit.filters, undo=_spell(trail[1:])))


def _next_unlabelled(visit: Visit, after: str | None, trail: list[Labelled]) -> Response:
    """From the end of the list it goes round, to those that were skipped or are new."""
    store, waiting = visit.site.store, replace(visit.selection, outcome="unknown")
    for start in dict.fromkeys([after, None]):
        if found := page(store, waiting, 1, beyond=start, patience=_PATIENCE).summaries:
            return see(addresses.conversation(found[0].id, visit.filters, undo=_spell(trail)))
    if visit.request.method == "POST":
        return see(addresses.address("/review", visit.filters, undo=_spell(trail)))
    if not store.count():
        return visit.page("no_traffic.html", section="review")
    counts = {outcome: store.count(Selection(outcome=outcome)) for outcome in _OUTCOMES.values()}
    return visit.page("reviewed.html", counts=counts, trail=trail)


def _spell(trail: list[Labelled]) -> str:
    steps = [f"{step.was} {step.now} {step.conversation}" for step in trail[:_UNDONE]]
    while len(steps) > 1 and sum(map(len, steps)) > _LONGEST_TRAIL:
        steps.pop()
    return "\n".join(steps)
