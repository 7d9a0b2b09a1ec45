"""Labelling conversations one after another: dealing, skipping, labels and undoing them."""

from typing import get_args

from fastapi import APIRouter, HTTPException, Response

from runback.web import addresses
from runback.web.pages.conversations import conversation_page
from runback.web.request_context import Context, RequestContext, see
from runback.web.review_trail import Trail, reviewer_of
from runback_proxy.store.dealing import HOLD, QUIET
from runback_proxy.store.labels import ChangeRefusedError
from runback_proxy.store.selection import Selection
from runback_proxy.traffic import Outcome

router = APIRouter()

_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}


@router.get("/review")
def review(context: Context) -> Response:
    reviewer = reviewer_of(context)
    store, trail = reviewer.store, Trail.of(context, reviewer)
    context.site.count_jobs(wait=True)
    if name := reviewer.deal():
        return see(addresses.conversation(name, trail.carried, dealt=1))
    if not store.count():
        return context.page("no_traffic.html", section="review")
    counts = {outcome: store.count(Selection(outcome=outcome)) for outcome in _OUTCOMES.values()}
    minutes = {"quiet": QUIET.seconds // 60, "hold": HOLD.seconds // 60}
    return context.page("reviewed.html", counts=counts, left=reviewer.left(), trail=trail, **minutes)


@router.post("/review/skip")
def skip(context: Context) -> Response:
    reviewer = reviewer_of(context)
    reviewer.skip(context.query.get("id", ""))
    return see(addresses.address("/review", Trail.of(context, reviewer).carried))


@router.post("/review/skipped")
def deal_skipped(context: Context) -> Response:
    reviewer = reviewer_of(context)
    reviewer.forget_skips()
    return see(addresses.address("/review", Trail.of(context, reviewer).carried))


@router.post("/review/label")
def label(context: Context) -> Response:
    """A script that was shown nothing may leave out `shown`."""
    outcome = _OUTCOMES.get(context.form.get("outcome", ""))
    if outcome is None:
        raise HTTPException(400, "An outcome is success, failure or unknown.")
    reviewer, name = reviewer_of(context), context.query.get("id", "")
    trail = Trail.of(context, reviewer)
    try:
        entry = reviewer.label(name, outcome, context.query.get("shown"))
    except ChangeRefusedError as refusal:
        what = "The label was not removed." if outcome == "unknown" else f"Not marked as a {outcome}."
        return _refused(context, name, trail, what, refusal)
    if outcome == "unknown":
        return see(addresses.conversation(entry.conversation, trail.adding(entry).carried))
    return see(addresses.address("/review", trail.adding(entry).carried))


@router.post("/review/undo")
def undo(context: Context) -> Response:
    reviewer, name = reviewer_of(context), context.query.get("id", "")
    trail = Trail.of(context, reviewer)
    if not trail.numbers:
        raise HTTPException(400, "There is nothing to undo.")
    try:
        entry = reviewer.undo(name, trail.numbers[0])
    except ChangeRefusedError as refusal:
        return _refused(context, name, trail.rest(), "Not undone.", refusal)
    return see(addresses.conversation(entry.conversation, trail.rest().carried, undid=entry.number, dealt=1))


def _refused(context: RequestContext, name: str, trail: Trail, what: str, why: Exception) -> Response:
    """The conversation as it is now, so that the reviewer can decide again."""
    refusal = (what, str(why))
    if len(context.site.store.find(name, tags=False)) == 1:
        return conversation_page(context, name, trail, refusal)
    return context.page("gone.html", 409, refusal=refusal, trail=trail)
