"""The suite's scenarios: making one, and correcting it in a form."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import unified_diff
from typing import Self

from fastapi import APIRouter, Response
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from runback.web import addresses
from runback.web.request_context import Context, RequestContext, see
from runback.web.suite_folder import ChangedError, ScenarioFile
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import find_personal_data
from runback_proxy.textfile import read_text
from runback_replay.basics import yamlfile
from runback_replay.reports.audit import audit_warnings, caught_sentence, weaknesses
from runback_replay.reports.transcripts import transcript_entries
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.ledger import digest
from runback_replay.suites.shared_checks import load_entries
from runback_replay.worlds.learned.backend import LearnedBackend

WHOLE = "file"
_EDITED = ("expect", "customer", "world")
# A section runs from its key, or the comments just above that, to the next.
_SECTION = re.compile(r"^(?:#.*\n)*[\"']?(\w+)[\"']? *:(?=\s|\Z)", re.MULTILINE)
_LINE = re.compile(r", line (\d+): ")
router = APIRouter()

_PAGE = 100


@dataclass(frozen=True)
class Mistake:
    """What is wrong with a draft. `line` counts from the top of the `box`; both are None outside a box."""

    text: str
    box: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Draft:
    """A scenario's file, cut into the boxes of its form. `sections` make up all its text, in order.

    People edit the file's own text, a section to a box, so every comment and every choice of layout stays.
    """

    sections: dict[str, str]

    @classmethod
    def of(cls, text: str, *, whole: bool = False) -> Self:
        """A file that is not laid out as a key to a section has one box for everything."""
        found = list(_SECTION.finditer(text))
        keys = [match[1] for match in found]
        if whole or len(set(keys)) < len(keys) or not {"customer", "expect"} <= set(keys):
            return cls({WHOLE: text})
        cuts = [0, *(match.start() for match in found[1:]), len(text)]
        return cls({key: text[cuts[i] : cuts[i + 1]] for i, key in enumerate(keys)})

    @property
    def text(self) -> str:
        return "".join(self.sections.values())

    @property
    def boxes(self) -> dict[str, str]:
        return {key: self.sections[key] for key in (*_EDITED, WHOLE) if key in self.sections}

    def edited(self, form: Mapping[str, str]) -> Self:
        """With the boxes that the form holds. A section that the file has lost meanwhile goes at its end."""
        typed = {key: form[key] for key in (WHOLE, *_EDITED) if key in form}
        sections = typed if WHOLE in typed else self.sections | typed
        return type(self)(
            {key: text if text.endswith("\n") else text + "\n" for key, text in sections.items()}
        )

    def reviewed(self) -> Self:
        key = WHOLE if WHOLE in self.sections else "source"
        yaml, out = YAML(), io.StringIO()
        yaml.preserve_quotes, yaml.width = True, 110
        try:
            document = yaml.load(self.sections.get(key, "source: {}"))
            document.setdefault("source", {})["reviewed"] = True
        except (YAMLError, TypeError, AttributeError, ValueError, RecursionError):
            return self  # Checking the draft will say what is wrong with it.
        yaml.dump(document, out)
        return type(self)(self.sections | {key: out.getvalue()})

    def place(self, message: str) -> Mistake:
        """Where in the form the mistake is that `yamlfile.check` told of."""
        if match := _LINE.search(message):
            line = min(int(match[1]), len(self.text.splitlines()))
            for key, text in self.sections.items():
                lines = len(text.splitlines())
                if line <= lines:
                    return (
                        Mistake(message[match.end() :], key, line) if key in self.boxes else Mistake(message)
                    )
                line -= lines
        return Mistake(message)


@router.get("/scenarios")
def scenarios(context: Context) -> Response:
    files, audit = context.site.suite.files(), context.site.audit
    if files:
        audit.refresh()
    files = audit.ranked(files)
    phrase = context.query.get("search", "").strip().casefold()
    shown = [
        file
        for file in files
        if phrase in _searched(file) and (file.needs_review or not context.query.get("unreviewed"))
    ]
    start = next((i for i, file in enumerate(shown) if file.name == context.query.get("from")), 0)
    return context.page(
        "scenarios.html",
        files=files,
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
    conversation = store.conversation(context.query.get("id", ""))
    name = suite.scenario_of(conversation.id) or suite.add(store, conversation)
    return see(addresses.scenario(name, made=1))


@router.get("/scenarios/{name:path}")
def scenario(context: Context, name: str) -> Response:
    file = context.site.suite.file(name)
    text = read_text(file.path)
    draft = Draft.of(text, whole=file.scenario is None or WHOLE in context.query)
    return _form(context, file, draft, digest(text), draft.place(file.problem) if file.problem else None)


@router.post("/scenarios/{name:path}")
def save(context: Context, name: str) -> Response:
    suite, form = context.site.suite, context.form
    opened, is_review = form.get("opened", ""), "reviewed" in form
    try:
        file = suite.file(name)
        on_disk = read_text(file.path)
    except RunbackError as error:
        return context.page("problem.html", 409, problem=str(error), typed=Draft({}).edited(form).text)
    typed = Draft.of(on_disk).edited(form)
    try:
        # Checked as typed first, so that a mistake's line is the one in the box.
        yamlfile.check(typed.text, file.path, Scenario)
        suite.save(file, (typed.reviewed() if is_review else typed).text, opened)
    except ChangedError as error:
        lines = unified_diff(on_disk.splitlines(), typed.text.splitlines(), "on disk", "yours", lineterm="")
        return _form(context, file, typed, digest(on_disk), Mistake(str(error)), 409, list(lines))
    except RunbackError as error:
        return _form(context, file, typed, opened, typed.place(str(error)), 400)
    ranked = context.site.audit.ranked(suite.files()) if is_review else []
    place = next((index for index, other in enumerate(ranked) if other.name == name), 0)
    following = next((other.name for other in (*ranked[place:], *ranked) if other.needs_review), name)
    return see(addresses.scenario(following, saved=name))


def _form(
    context: RequestContext,
    file: ScenarioFile,
    draft: Draft,
    opened: str,
    mistake: Mistake | None,
    status: int = 200,
    conflict: list[str] | None = None,
) -> Response:
    suite, scenario = context.site.suite, file.scenario
    recording, strange, shared = None, [], []
    try:
        if scenario:
            shared = [entry for entry in load_entries(suite.folder) if entry.covers(scenario.job)]
        if scenario and (recording := suite.recording(scenario.id)):
            known = LearnedBackend.load(suite.folder).rules.tools if "made" in context.query else None
            used = {action.call.name for action in recording.actions}
            strange = [] if known is None else sorted(used - known.keys())
    except RunbackError as error:
        mistake = mistake or Mistake(str(error))
    is_exposed = recording and "made" in context.query and not context.site.settings.redactor
    return context.page(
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
        weaknesses=weaknesses(found) if (found := context.site.audit.of(file)) else [],
        shared=shared,
        personal=sorted(find_personal_data(recording)) if recording and is_exposed else [],
    )


def _searched(file: ScenarioFile) -> str:
    own = file.scenario
    words = [own.job or "", own.task or "", own.customer.goal, *own.tags] if own else []
    return "\n".join([file.name, *words]).casefold()
