"""The list of conversations, and one conversation."""

from fastapi import APIRouter, HTTPException, Response

from runback.web import addresses
from runback.web.refusals import with_refusals
from runback.web.request_context import Context, RequestContext, see
from runback.web.review_trail import Trail, reviewer_of
from runback_proxy.store import dealing, labels, reading
from runback_proxy.store.search import excerpts
from runback_proxy.store.search_text import first_match
from runback_proxy.store.store import page
from runback_proxy.telemetry.turns import turns_of
from runback_proxy.traffic import Call, Saved
from runback_replay.reports.transcripts import transcript_entries

router = APIRouter()

_PAGE = 50
_LONGEST_TEXT = 50_000
# Whoever presses a key waits for the next conversation, however long a search takes to find it.
_PATIENCE = 600


@router.get("/conversations")
def conversations(context: Context) -> Response:
    store = context.site.store
    try:
        selection = context.selection
    except HTTPException as error:
        return context.page("conversations.html", 400, problem=error.detail, page=None, total=None)
    if selection.job:
        context.site.count_jobs(wait=True)
    newer, older = context.query.get("newer"), context.query.get("older")
    found = page(store, selection, _PAGE, beyond=newer or older, newer=bool(newer))
    if not found.summaries and not store.count():
        return context.page("no_traffic.html", section="conversations")
    ids = [summary.id for summary in found.summaries] or [newer or older or ""]
    # To count what a search finds, it would have to read every match.
    total = None if selection.search else store.count(selection)
    if selection.search and not (newer or older or found.onward):
        total = len(found.summaries)
    with store.database.reading() as connection:
        matches = excerpts(connection, ids, selection.search) if selection.search else {}
        under_way, outgrown = dealing.unsettled(connection, ids)
    return context.page(
        "conversations.html",
        problem=None,
        matches=matches,
        under_way=under_way,
        outgrown=outgrown,
        page=found,
        total=total,
        newer=found.onward if newer else older and ids[0],
        older=ids[-1] if newer else found.onward,
    )


@router.get("/conversations/{name:path}")
def conversation(context: Context, name: str) -> Response:
    trail = Trail.of(context, reviewer_of(context))
    return conversation_page(context, name or context.query.get("id", ""), trail)


def conversation_page(
    context: RequestContext, name: str, trail: Trail, refusal: tuple[str, str] | None = None
) -> Response:
    """`refusal` says what was just not done, and why."""
    site, reviewer = context.site, reviewer_of(context)
    store = reviewer.store
    # In one transaction, so that the mark which a label hands back is of the very text on the page.
    with store.database.reading() as connection:
        rows = store.named(connection, name, exact=refusal is not None)
        (shown,) = reading.conversations(connection, rows, store.prices)
        (summary,) = reading.summaries(connection, rows, store.prices)
        standing = labels.standing(connection, rows[0].number)
        is_under_way, is_held, reason = reviewer.status(connection, rows[0].number)
    entries = transcript_entries(shown.messages, calls=shown.calls, longest=_LONGEST_TEXT)
    phrase = reviewer.selection.search
    return context.page(
        "conversation.html",
        409 if refusal else 200,
        conversation=shown,
        summary=summary,
        entries=with_refusals(entries, shown, site.rules()),
        saved=Saved.by(shown.calls),
        saved_by=lambda call: Saved.by([call]),
        side_calls=[(call, _side_lines(call)) for call in shown.calls if call.side],
        longest=_LONGEST_TEXT,
        turns=turns_of(shown),
        scenario=site.suite.scenario_of(shown.id),
        unlabelled=reviewer.waiting(),
        trail=trail,
        standing=standing,
        kept=standing.kept,
        reviewer=reviewer.name,
        refusal=refusal,
        under_way=is_under_way,
        held=is_held,
        reason=reason,
        prefix=name if name != shown.id and shown.id.startswith(name) else None,
        match=first_match(shown.messages, phrase) if phrase else None,
    )


def _side_lines(call: Call) -> str:
    """What a side call was sent, as plain text: its speakers are not the customer and the agent."""
    lines = transcript_entries(call.side.messages if call.side else (), longest=_LONGEST_TEXT)
    return "\n\n".join(f"{line.text} {line.brief}".strip() for line in lines)


@router.get("/review/beside")
def beside(context: Context) -> Response:
    """The conversation that is next in the list, or the list itself at either end."""
    newer, older = context.query.get("newer"), context.query.get("older")
    store, selection = context.site.store, context.selection
    found = page(store, selection, 1, beyond=newer or older, newer=bool(newer), patience=_PATIENCE)
    if not found.summaries:
        return see(addresses.address("/conversations", context.filters))
    return see(addresses.conversation(found.summaries[0].id, Trail.of(context, reviewer_of(context)).carried))
