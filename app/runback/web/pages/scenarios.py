"""The suite's scenarios: making one, and correcting it in a form."""

from contextlib import suppress
from dataclasses import dataclass, field
from difflib import unified_diff

from fastapi import APIRouter, Response

from runback.web import addresses
from runback.web.draft import WHOLE, Draft
from runback.web.draft_checks import Checked, check_draft
from runback.web.request_context import Context, RequestContext, see
from runback.web.suite_folder import ScenarioFile
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import find_personal_data
from runback_proxy.textfile import read_text
from runback_replay.reports.audit import audit_warnings, caught_sentence, weaknesses
from runback_replay.reports.failures import findings
from runback_replay.reports.transcripts import end_state, transcript_entries
from runback_replay.suites.shared_checks import load_entries
from runback_replay.worlds.learned.backend import LearnedBackend

router = APIRouter()

_PAGE = 100


@dataclass
class _Editing:
    """What the form holds. `opened` is the version of the file that `draft` rests on.

    `refusal` says why a text with no mistake was not saved. `conflict` is what saving again would change,
    and `aside` is typed text for which the file no longer has a box.
    """

    draft: Draft
    opened: str
    checked: Checked
    refusal: str | None = None
    conflict: list[str] = field(default_factory=list)
    aside: str = ""


@router.get("/scenarios")
def scenarios(context: Context) -> Response:
    files, audit = context.site.suite.files(), context.site.audit
    if files:
        audit.refresh()
    files = audit.ranked(files)
    jobs = {file.scenario.id: file.scenario.job for file in files if file.scenario}
    if any(file.scenario and file.scenario.source.outcome == "failure" for file in files):
        # A corrected failure's job is not the one in its file. The audit says why a suite cannot be loaded.
        with suppress(RunbackError):
            jobs |= {each.id: each.job for each in context.site.suite.loaded().scenarios}
    phrase = context.query.get("search", "").strip().casefold()
    shown = [
        file
        for file in files
        if phrase in _searched(file, jobs) and (file.needs_review or not context.query.get("unreviewed"))
    ]
    start = next((i for i, file in enumerate(shown) if file.name == context.query.get("from")), 0)
    return context.page(
        "scenarios.html",
        files=files,
        jobs=jobs,
        audit=audit,
        summary=[caught_sentence(audit.latest), *audit_warnings(audit.latest)] if audit.latest else [],
        weaknesses=weaknesses,
        shown=shown[start : start + _PAGE],
        earlier=shown[max(start - _PAGE, 0)].name if start else None,
        later=shown[start + _PAGE].name if start + _PAGE < len(shown) else None,
    )


@router.post("/scenarios")
def make(context: Context) -> Response:
    store, suite = context.site.store, context.site.suite
    conversation = store.conversation(context.query.get("id", ""), exact=True)
    name = suite.scenario_of(conversation.id) or suite.add(store, conversation)
    return see(addresses.scenario(name, made=1))


@router.get("/scenarios/{name:path}")
def scenario(context: Context, name: str) -> Response:
    file = context.site.suite.file(name)
    text = read_text(file.path)
    draft = Draft.of(text)
    shown = draft.whole() if WHOLE in context.query else draft
    return _form(context, file, _Editing(shown, draft.version, _check(context, file, draft)))


@router.post("/scenarios/{name:path}")
def save(context: Context, name: str) -> Response:
    """Only a button that is named `check` or `keep` does not save."""
    suite, form, typed = context.site.suite, context.form, Draft.typed(context.form)
    try:
        file = suite.file(name)
        on_disk = Draft.of(read_text(file.path))
    except RunbackError as error:
        return context.page("problem.html", 409, problem=str(error), typed=typed.text)
    opened, aside = form.get("opened", ""), form.get("aside", "")
    merge = on_disk.merged(typed, opened)
    if merge is None:
        refusal = "The file has changed on disk, and no longer has a section for each box. Here it is, whole."
        aside = "".join(typed.changed_since(opened).values())
        editing = _Editing(on_disk, on_disk.version, _check(context, file, on_disk), refusal, aside=aside)
        return _form(context, file, editing, 409)
    draft, conflicts = merge
    if "keep" in form:
        draft = draft.keeping(first=form["keep"] == "first")
    # Checked as typed first, so that a mistake's line is the one in the box.
    editing = _Editing(draft, on_disk.version, _check(context, file, draft), aside=aside)
    if conflicts:
        where = "The file" if WHOLE in conflicts else " and ".join(f"“{key}”" for key in conflicts)
        editing.refusal = f"{where} has changed on disk since you opened it, and you changed it too."
        sides = on_disk.text.splitlines(), draft.text.splitlines()
        editing.conflict = list(unified_diff(*sides, "on disk", "yours", lineterm=""))
        return _form(context, file, editing, 409)
    if editing.checked.mistake or form.keys() & {"check", "keep"}:
        return _form(context, file, editing, 400 if editing.checked.mistake else 200)
    is_review = "reviewed" in form
    if is_review:
        draft = draft.reviewed()
        # A review can change the job, and with it the checks that expect.yaml adds.
        if (reviewed := _check(context, file, draft)).mistake:
            editing.refusal = reviewed.mistake
            return _form(context, file, editing, 400)
    try:
        suite.save(file, draft.text, on_disk.text)
    except RunbackError as error:
        editing.refusal = str(error)
        return _form(context, file, editing, 409)
    # Going on would hide what the person has yet to see.
    stays = not is_review or reviewed.warnings or reviewed.is_surprising(reviewed=True)
    ranked = [] if stays else context.site.audit.ranked(suite.files())
    place = next((index for index, other in enumerate(ranked) if other.name == name), 0)
    following = next((other.name for other in (*ranked[place:], *ranked) if other.needs_review), name)
    is_merged = bool(on_disk.whole().changed_since(opened))
    return see(addresses.scenario(following, saved=name, merged=int(is_merged)))


def _check(context: RequestContext, file: ScenarioFile, draft: Draft) -> Checked:
    return check_draft(context.site.suite, context.site.settings.config, file, draft.text)


def _form(context: RequestContext, file: ScenarioFile, editing: _Editing, status: int = 200) -> Response:
    suite, scenario, checked = context.site.suite, file.scenario, editing.checked
    draft, mistake = editing.draft, checked.mistake
    if draft.sides or scenario is None:
        # What is wrong on disk may be in a part that has no box of its own.
        draft = draft.whole()
    recording, strange, shared = None, [], []
    # What is wrong with the suite's other files is among what was checked.
    with suppress(RunbackError):
        if scenario and (recording := suite.recording(scenario.id)):
            known = LearnedBackend.load(suite.folder).rules.tools if "made" in context.query else None
            used = {action.call.name for action in recording.actions}
            strange = [] if known is None else sorted(used - known.keys())
        if own := checked.scenario or scenario:
            shared = [entry for entry in load_entries(suite.folder) if entry.covers(own.job)]
    is_exposed = recording and "made" in context.query and not context.site.settings.redactor
    grade, audit = checked.grade, context.site.audit
    return context.page(
        "scenario.html",
        status,
        file=file,
        editing=editing,
        checked=checked,
        boxes=draft.boxes,
        mistake=(draft.lost_key or draft.place(mistake, file.path)) if mistake else None,
        warnings=[draft.place(warning, file.path) for warning in checked.warnings],
        unsaved=context.request.method == "POST",
        refused=status != 200 and not context.form.keys() & {"check", "keep"},
        findings=findings(grade) if grade else [],
        state=end_state({}, grade.compared) if grade and grade.compared else None,
        entries=transcript_entries(recording.messages, longest=20_000) if recording else None,
        strange=strange,
        weaknesses=weaknesses(found) if (found := audit.of(file)) and audit.is_current(file) else [],
        shared=shared,
        personal=sorted(find_personal_data(recording)) if recording and is_exposed else [],
    )


def _searched(file: ScenarioFile, jobs: dict[str, str | None]) -> str:
    own = file.scenario
    words = [jobs[own.id] or "", own.task or "", own.customer.goal, *own.tags] if own else []
    return "\n".join([file.name, *words]).casefold()
