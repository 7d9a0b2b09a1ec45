"""Giving a verdict on a trial. Neither these pages nor their addresses tell its arm."""

from dataclasses import replace
from typing import cast, get_args

from fastapi import APIRouter, HTTPException, Response

from runback.web.addresses import address
from runback.web.request_context import Context, RequestContext, see
from runback_replay.basics.settlement import Decided
from runback_replay.reports.blind import BlindTrials, Which, next_undecided
from runback_replay.reports.transcripts import end_state, side_by_side, transcript_entries

router = APIRouter()

_MOST_ROWS = 200
_LONGEST_TEXT = 50_000


def _choice(context: RequestContext) -> tuple[Which, dict[str, str]]:
    """Which trials are being worked through, and the parameters that carry that from page to page."""
    kept = {name: text for name in ("which", "scenario") if (text := context.query.get(name, "").strip())}
    if (which := kept.get("which", "open").lower()) not in get_args(Which):
        raise HTTPException(400, f"`which` is one of {', '.join(get_args(Which))}.")
    return cast("Which", which), kept


@router.get("/settle/{name}")
def listing(context: Context, name: str) -> Response:
    trials, (which, kept) = BlindTrials(context.site.store, name), _choice(context)
    if trials.name != name:
        return see(address(f"/settle/{trials.name}", kept))
    chosen = trials.chosen(which, kept.get("scenario"))
    return context.page(
        "settling.html",
        name=name,
        which=which,
        kept=kept,
        tabs=[each for each in get_args(Which) if each != "judged" or trials.chosen("judged")],
        chosen=chosen,
        shown=chosen if "all" in context.query else chosen[:_MOST_ROWS],
        waiting=[trial for trial in chosen if not trial.decided],
        last=trials.find(context.query["last"]) if context.query.get("last") else None,
    )


@router.get("/settle/{name}/{handle}")
def trial_page(context: Context, name: str, handle: str) -> Response:
    trials, (which, kept) = BlindTrials(context.site.store, name), _choice(context)
    chosen, trial = trials.chosen(which, kept.get("scenario")), trials.find(handle)
    view = trials.view(trial, [context.site.suite.folder])
    entries = [
        replace(entry, seconds=None)
        for entry in transcript_entries(view.messages, view.steps, longest=_LONGEST_TEXT)
    ]
    recording = transcript_entries(view.recording, longest=_LONGEST_TEXT)
    return context.page(
        "settle.html",
        name=trials.name,
        kept=kept,
        trial=trial,
        waiting=sum(not each.decided for each in chosen),
        following=next_undecided(chosen, trial),
        last=trials.find(context.query["last"]) if context.query.get("last") else None,
        entries=entries,
        sides=side_by_side(recording, entries) if recording else None,
        recording_title="The recording" + ", which was a failure" * view.recorded_failure,
        state=None if view.changes is None else end_state(view.changes),
    )


@router.post("/settle/{name}/{handle}")
def decide(context: Context, name: str, handle: str) -> Response:
    trials, (which, kept) = BlindTrials(context.site.store, name), _choice(context)
    chosen, trial = trials.chosen(which, kept.get("scenario")), trials.find(handle)
    verdict, home = context.form.get("verdict"), f"/settle/{trials.name}"
    if verdict == "undo":
        trials.decide(trial, None)
        return see(address(f"{home}/{trial.handle}", kept))
    if verdict not in get_args(Decided):
        raise HTTPException(400, "A verdict is pass or fail.")
    trials.decide(trial, cast("Decided", verdict), context.form.get("note", ""))
    following = next_undecided(chosen, trial)
    return see(address(f"{home}/{following.handle}" if following else home, kept, last=trial.handle))
