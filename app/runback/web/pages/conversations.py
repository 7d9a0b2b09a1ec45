"""The list of conversations, and one conversation."""

from fastapi import APIRouter, HTTPException, Response
from msgspec.structs import replace

from runback.web.pages.review import undo_trail
from runback.web.visit import ThisVisit
from runback_proxy.store.paging import page
from runback_proxy.telemetry.turns import turns_of
from runback_replay.reports.transcripts import transcript_entries

router = APIRouter()

_PAGE = 50
_LONGEST_TEXT = 50_000


@router.get("/conversations")
def conversations(visit: ThisVisit) -> Response:
    store = visit.site.store
    try:
        selection = visit.selection
    except HTTPException as error:
        return visit.page("conversations.html", 400, problem=error.detail, page=None, total=None)
    newer, older = visit.query.get("newer"), visit.query.get("older")
    found = page(store, selection, _PAGE, beyond=newer or older, newer=bool(newer))
    if not found.summaries and not store.count():
        return visit.page("no_traffic.html", section="conversations")
    ids = [summary.id for summary in found.summaries] or [newer or older or ""]
    # To count what a search finds, it would have to read every match.
    total = None if selection.search else store.count(selection)
    if selection.search and not (newer or older or found.onward):
        total = len(found.summaries)
    return visit.page(
        "conversations.html",
        problem=None,
        page=found,
        total=total,
        newer=found.onward if newer else older and ids[0],
        older=ids[-1] if newer else found.onward,
    )


@router.get("/conversations/{name:path}")
def conversation(visit: ThisVisit, name: str) -> Response:
    site = visit.site
    shown = site.store.conversation(name or visit.query.get("id", ""))
    waiting = replace(visit.selection, outcome="unknown")
    return visit.page(
        "conversation.html",
        conversation=shown,
        summary=site.store.summary(shown.id),
        entries=transcript_entries(shown.messages, calls=shown.calls, longest=_LONGEST_TEXT),
        turns=turns_of(shown),
        scenario=site.suite.scenario_of(shown.id),
        unlabelled=None if waiting.search else site.store.count(waiting),
        trail=undo_trail(visit),
    )
