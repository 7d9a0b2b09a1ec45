"""The suite's scenarios: making one, and correcting it."""

from difflib import unified_diff

from fastapi import APIRouter, Response

from runback.web import addresses
from runback.web.draft import WHOLE, Draft, Mistake
from runback.web.suite_folder import ChangedError, ScenarioFile
from runback.web.visit import ThisVisit, Visit, see
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import find_personal_data
from runback_proxy.textfile import read_text
from runback_replay.basics import yamlfile
from runback_replay.reports.transcripts import transcript_entries
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.ledger import digest
from runback_replay.worlds.learned.backend import LearnedBackend

router = APIRouter()

_PAGE = 100


@router.get("/scenarios")
def scenarios(visit: ThisVisit) -> Response:
    files = visit.site.suite.files()
    phrase = visit.query.get("search", "").strip().casefold()
    shown = [
        file
        for file in files
        if phrase in _searched(file) and (file.needs_review or not visit.query.get("unreviewed"))
    ]
    start = next((i for i, file in enumerate(shown) if file.name == visit.query.get("from")), 0)
    return visit.page(
        "scenarios.html",
        files=files,
        shown=shown[start : start + _PAGE],
        earlier=shown[max(start - _PAGE, 0)].name if start else None,
        later=shown[start + _PAGE].name if start + _PAGE < len(shown) else None,
    )


@router.post("/scenarios")
def make(visit: ThisVisit) -> Response:
    store, suite = visit.site.store, visit.site.suite
    conversation = store.conversation(visit.query.get("id", ""))
    name = suite.scenario_of(conversation.id) or suite.add(store, conversation)
    return see(addresses.scenario(name, made=1))


@router.get("/scenarios/{name:path}")
def scenario(visit: ThisVisit, name: str) -> Response:
    file = visit.site.suite.file(name)
    text = read_text(file.path)
    draft = Draft.of(text, whole=file.scenario is None or WHOLE in visit.query)
    return _form(visit, file, draft, digest(text), draft.place(file.problem) if file.problem else None)


@router.post("/scenarios/{name:path}")
def save(visit: ThisVisit, name: str) -> Response:
    suite, form = visit.site.suite, visit.form
    opened, is_review = form.get("opened", ""), "reviewed" in form
    try:
        file = suite.file(name)
        on_disk = read_text(file.path)
    except RunbackError as error:
        return visit.page("problem.html", 409, problem=str(error), typed=Draft({}).edited(form).text)
    typed = Draft.of(on_disk).edited(form)
    try:
        # Checked as typed first, so that a mistake's line is the one in the box.
        yamlfile.check(typed.text, file.path, Scenario)
        suite.save(file, (typed.reviewed() if is_review else typed).text, opened)
    except ChangedError as error:
        lines = unified_diff(on_disk.splitlines(), typed.text.splitlines(), "on disk", "yours", lineterm="")
        return _form(visit, file, typed, digest(on_disk), Mistake(str(error)), 409, list(lines))
    except RunbackError as error:
        return _form(visit, file, typed, opened, typed.place(str(error)), 400)
    waiting = [other.name for other in suite.files() if other.needs_review] if is_review else []
    following = next((other for other in waiting if other > name), waiting[0] if waiting else name)
    return see(addresses.scenario(following, saved=name))


def _form(
    visit: Visit,
    file: ScenarioFile,
    draft: Draft,
    opened: str,
    mistake: Mistake | None,
    status: int = 200,
    conflict: list[str] | None = None,
) -> Response:
    suite, scenario = visit.site.suite, file.scenario
    recording, strange = None, []
    try:
        if scenario and (recording := suite.recording(scenario.id)):
            known = LearnedBackend.load(suite.folder).rules.tools if "made" in visit.query else None
            used = {action.call.name for action in recording.actions}
            strange = [] if known is None else sorted(used - known.keys())
    except RunbackError as error:
        mistake = mistake or Mistake(str(error))
    is_exposed = recording and "made" in visit.query and not visit.site.settings.redactor
    return visit.page(
        "scenario.html",
        status,
        file=file,
        boxes=draft.boxes,
        opened=opened,
        mistake=mistake,
        conflict=conflict,
        unsaved=status != 200,
        entries=transcript_entries(recording.messages, longest=20_000) if recording else None,
        strange=strange,
        personal=sorted(find_personal_data(recording)) if recording and is_exposed else [],
    )


def _searched(file: ScenarioFile) -> str:
    own = file.scenario
    words = [own.job or "", own.task or "", own.customer.goal, *own.tags] if own else []
    return "\n".join([file.name, *words]).casefold()
