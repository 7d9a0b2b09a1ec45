"""Keeping a suite redacted in one way throughout.

More redaction under the same key converts the suite whole, or not at all. Any other change is refused: real
values would come back, or one customer would have two pseudonyms.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message
from runback_proxy.recorder.privacy import scheme_of
from runback_proxy.redaction import detectors
from runback_proxy.redaction.pseudonyms import EMAIL_DOMAIN, is_pseudonym
from runback_proxy.redaction.redactor import NOTHING, Redactor
from runback_proxy.redaction.settings import KEY_FILE, KEY_VARIABLE, RedactionSettings
from runback_proxy.redaction.texts import change_message
from runback_proxy.redaction.vocabulary import Known
from runback_proxy.store.store import Store
from runback_proxy.textfile import read_text
from runback_proxy.traffic import Conversation
from runback_proxy.wire.credentials import without_credentials
from runback_replay.basics import yamlfile
from runback_replay.basics.wording import count
from runback_replay.specs.request_pattern import without_given
from runback_replay.suites import layout
from runback_replay.suites.ledger import Keys, Ledger, Redaction, parts

_WORD = re.compile(r"\w+")
_TOKEN = re.compile(r"[\w.+%'-]{1,64}@[\w.-]+\w|[^\W_]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_OWN_FILES = (layout.SUITE, layout.TOOLS, "expect.yaml", "gaps.yaml")
_DESCRIBING_TOOLS = (layout.TOOLS, layout.SUITE, "agents/", "prompts/", "recordings/")
_MOST_NAMED = 10
# Of a phone or card number that is written in groups. Shorter numbers are everywhere.
_MOST_GROUPS, _TELLING_DIGITS = 8, 5
_ELSEWHERE = "or mine into a new folder"
_SAME_KEY = f"the same key ({KEY_FILE} or {KEY_VARIABLE})"


class RedactionChange:
    """How this mining's redaction stands to the suite's. Making it raises if they cannot go together.

    `redactor` is the one to mine with, and `converts` says that the suite has values which it replaces.
    """

    def __init__(self, ledger: Ledger, store: Store, redactor: Redactor | None) -> None:
        self._ledger, self._store, self._stored_scheme = ledger, store, scheme_of(store)
        self.redactor = redactor and ledger.in_scheme(redactor)
        self.converts = False
        # What was not redacted so far. It never takes one of the suite's pseudonyms for a real value.
        self._added = self.redactor
        self._known: dict[str, Known] = {}
        self._dropped: list[str] = []
        self._before: dict[str, str] = {}
        # For each edited scenario: the words that mining itself gives it, and the numbers that it has lost.
        self._fresh: dict[str, set[str]] = {}
        self._gone: dict[str, set[str]] = {}
        if ledger.redaction or layout.scenario_files(ledger.folder):
            self._compare(ledger.redaction or self._inferred())
        ledger.redaction = Redaction.of(self.redactor, self._stored_scheme)

    def _refusal(self, cause: str) -> RunbackError:
        return RunbackError(f"{self._ledger.folder} {cause}, {_ELSEWHERE}. Nothing was changed.")

    def _compare(self, was: Redaction) -> None:
        redactor, now = self.redactor, Redaction.of(self.redactor, self._stored_scheme)
        is_second = now.pseudonyms == 2 or (self._stored_scheme == 2 and not was.key)
        if is_second and was.pseudonyms == 1 and (was.key or self._holds_pseudonyms()):
            raise self._refusal(
                "has pseudonyms of the first scheme, and would get those of the second. Set `pseudonyms = 1` "
                "under [redact] and record or import the traffic with that"
            )
        if was.key and redactor is None:
            raise self._refusal("was mined with redaction. Give --redact, or the same [redact] table")
        if was.key and (was.key, was.pseudonyms) != (now.key, now.pseudonyms):
            raise self._refusal(f"has other pseudonyms than these. Use {_SAME_KEY} and `pseudonyms` setting")
        if lost := was.lost_in(now):
            raise self._refusal(
                f"was mined with more under [redact] ({', '.join(lost)}). Restore that setting"
            )
        if redactor is not None and not {*now.rules} <= {*was.rules}:
            self.converts, self._added = True, redactor.varied(settings=was.beyond(redactor))

    def _inferred(self) -> Redaction:
        """Early suites do not say how they were mined, but their recordings show it."""
        first = self.redactor and self.redactor.varied(scheme=1)
        is_redacted = has_more = False
        for stored, recording in self._recorded(first):
            real = without_given(without_credentials(stored))
            again = without_given(first.conversation(without_credentials(stored))) if first else real
            for old, raw, new in zip(_texts(recording), _texts(real), _texts(again), strict=False):
                if old == raw == new or (len(old) != len(raw) and EMAIL_DOMAIN not in old):
                    continue
                written, given, made = (set(_WORD.findall(text)) for text in (old, raw, new))
                if written - given - made:
                    raise self._refusal(
                        "was mined with other redaction than this. Use the same --redact or [redact] table, "
                        f"and {_SAME_KEY}"
                        + ". Fill a new store with `pseudonyms = 1`"
                        * (self._stored_scheme == 2)
                    )
                is_redacted |= bool(written & (made - given))
                has_more |= bool(written & (given - made))
        if first is None or not (is_redacted or (self._holds_pseudonyms() and not has_more)):
            return Redaction(pseudonyms=1)
        self.redactor = first
        # Earlier versions could leave real values behind in a suite that they redacted.
        self._added = first.varied(settings=RedactionSettings(phones=False, emails=first.settings.emails))
        self.converts = has_more or any(self._lines_to_redact(name) for name in self._files())
        return replace(Redaction.of(first, 1), pseudonyms=1)

    def _recorded(self, redactor: Redactor | None) -> Iterator[tuple[Conversation, Conversation]]:
        """Each conversation that the suite has, as the store and as its recording have it."""
        for summary in self._store.summaries():
            public = redactor.identifier(summary.id) if redactor else summary.id
            name = self._ledger.scenarios.get(public) or self._ledger.scenarios.get(summary.id)
            if name and (recording := self._recording(name)):
                yield self._store.conversation(summary.id), recording

    def _recording(self, name: str) -> Conversation | None:
        path = self._ledger.folder / layout.recording_file(name)
        try:
            return layout.load_recording(path).conversation
        except RunbackError:
            return None  # Mining writes it anew.

    def _holds_pseudonyms(self) -> bool:
        return layout.holds_pseudonyms(self._ledger.folder)

    def require_no_real_emails(self, personal_data: set[str]) -> None:
        """A suite that was mined from a redacted store is redacted too, though `mine` was never asked."""
        if "email" in personal_data and self._holds_pseudonyms():
            texts = map(read_text, self._ledger.folder.glob(layout.recording_file("*")))
            if all(is_pseudonym("email", email) for text in texts for email in _emails(text)):
                raise self._refusal("is redacted, and this store is not. Give --redact")

    def require_same_customers(self, name: str, recording: str) -> None:
        """The store may have been filled again, with redaction or another key."""
        path = self._ledger.folder / layout.recording_file(name)
        old = read_text(path) if path.is_file() and not self.converts else ""
        if EMAIL_DOMAIN not in old + recording or old == recording:
            return
        if (lost := _emails(old) - _emails(recording)) and _emails(recording) - _emails(old):
            if not any(is_pseudonym("email", email) for email in lost):
                raise self._refusal("has real values that this store has redacted. Give --redact")
            raise self._refusal(f"has other pseudonyms than this store. Fill the store with {_SAME_KEY}")

    def begin(self) -> None:
        """Stages the removal of what `mine` wrote with real values, and would not write again."""
        ledger, redactor = self._ledger, self.redactor
        if not (self.converts and redactor):
            return
        public = {redactor.identifier(key): name for key, name in ledger.scenarios.items()}
        for conversation in self._store.conversations():
            key = redactor.identifier(conversation.id)
            name = ledger.scenarios.get(key) or ledger.scenarios.get(conversation.id) or public.get(key, "")
            self._known[name] = self._known.get(name, NOTHING) | redactor.known_in(conversation)
        assert self._added
        for name in ledger.scenarios.values():
            if recording := self._recording(name):
                self._known[name] = self._known.get(name, NOTHING) | self._added.known_in(recording)
            if ledger.was_deleted(layout.scenario_file(name)):
                ledger.forget_contents(layout.scenario_file(name))
                ledger.files.remove(layout.recording_file(name))
        self._known[""] = NOTHING.union(*self._known.values())
        ledger.scenarios = {self._added.identifier(key): name for key, name in ledger.scenarios.items()}
        self._before = {name: read_text(ledger.folder / name) for name in self._files()}
        setups = [*map(layout.agent_file, ledger.agents.values()), *map(layout.prompt_file, ledger.templates)]
        templates = [template.text for template in ledger.templates.values()]
        if any(map(self._lines_to_redact, setups)) or any(self._changes(text, "") for text in templates):
            self._dropped = [name for name in setups if ledger.withdraw(name)]
            ledger.agents = {
                k: name for k, name in ledger.agents.items() if self._has(layout.agent_file(name))
            }
            ledger.templates = {n: t for n, t in ledger.templates.items() if self._has(layout.prompt_file(n))}

    def _has(self, name: str) -> bool:
        return self._ledger.files.path(name).exists()

    def to_keep(
        self,
        name: str,
        fresh: dict[str, Any],
        header: str,
        conversation: Conversation,
        keep: tuple[Keys, ...],
    ) -> tuple[Keys, ...]:
        """Reviewed checks may give way to fresh ones that differ only as the recording now does."""
        file = layout.scenario_file(name)
        recording = self._recording(name) if self.converts and self._ledger.is_edited(file) else None
        if recording is None:
            return keep
        texts = list(zip(_texts(recording), _texts(conversation), strict=False))
        replaced = {pair for old, new in texts for pair in _differences(old, new)} - {None}
        numbers = {pair for old, new in texts for pair in _numbers_in(old, new)}
        replaced |= {(old, new) for old, new in numbers if old != new}
        self._fresh[file] = set(_tokens(f"{header} {jsontext.dumps(fresh)}"))
        gone = {old for old, _ in numbers} - {new for _, new in numbers}
        self._gone[file] = {number for number in gone if len(number) >= _TELLING_DIGITS}
        new = dict(parts(fresh, 2))
        old = dict(parts(yamlfile.read(self._ledger.files.path(file)), 2))

        def is_same(keys: Keys) -> bool:
            return _differences(*(jsontext.dumps(each.get(keys)) for each in (old, new))) <= replaced

        return tuple(keys for keys in {**old, **new} if keys[:1] in keep and not is_same(keys))

    def finish(self, written: Mapping[str, str]) -> None:
        """Raises unless all that is left of the old suite is free of real values. `written` are scenarios."""
        if not self.converts:
            return
        ledger = self._ledger
        # A recording is written whole, while an edited file is only brought up to date.
        left = (
            n
            for n in self._before
            if n not in ledger.rewritten or (n[-5:] != ".json" and ledger.is_edited(n))
        )
        places = [
            f"{ledger.folder / name}, line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_MOST_NAMED]))}"
            for name in left
            if (lines := self._lines_to_redact(name))
        ]
        places += [
            f"{ledger.folder / layout.prompt_file(name)}, as it was before you edited it"
            for name, template in ledger.templates.items()
            if ledger.is_edited(layout.prompt_file(name)) and self._changes(template.text, "")
        ]
        others = [path for path in layout.scenario_files(ledger.folder) if path.stem not in written]
        if self._dropped and not places:
            places = [
                f"{path}, whose agent or prompt has them" for path in others if self._has(self._name(path))
            ]
        if places:
            more = len(places) - _MOST_NAMED
            raise RunbackError(
                f"{ledger.folder} cannot be redacted whole, so nothing was changed. Real values would stay "
                "in your edits, or in files whose conversation is not in this store:\n"
                + "".join(f"  {place}\n" for place in places[:_MOST_NAMED])
                + f"  and {count(more, 'more file')}\n" * (more > 0)
                + f"Take the values out or delete those files and mine again, {_ELSEWHERE}."
            )

    def _name(self, path: Path) -> str:
        return path.relative_to(self._ledger.folder).as_posix()

    def _files(self) -> list[str]:
        """The suite's own. Whatever else a team keeps in the folder is not read."""
        folder = self._ledger.folder
        names = (layout.agent_file("*"), layout.prompt_file("*"), layout.recording_file("*"), *_OWN_FILES)
        paths = [*layout.scenario_files(folder), *(path for name in names for path in folder.glob(name))]
        return [self._name(path) for path in paths if path.is_file()]

    def _lines_to_redact(self, name: str) -> list[int]:
        """The lines that the file had before this mining, with a real value that it still has."""
        path, original = self._ledger.files.path(name), self._ledger.folder / name
        if not (path.is_file() and original.is_file()):
            return []
        scenario = Path(name).stem
        # As JSON, a recording has keys such as a tool's `name` that are none of the customer's.
        if path.suffix == ".json" and (recording := self._recording(scenario)):
            return [1] * any(self._changes(text, scenario) for text in (recording.id, *_texts(recording)))
        lines = dict(enumerate(read_text(original).splitlines(), 1))
        # An edited file is laid out anew when it is brought up to date, so only its words can be compared.
        words = _tokens(read_text(path))
        kept = f" {' '.join(words)} "
        own = set(words) - self._fresh.get(name, set(words))

        def stays(line: str) -> bool:
            return f" {' '.join(_tokens(line))} " in kept

        def has_real_value(line: str) -> bool:
            if stays(line) and self._changes(line, scenario):
                return True
            if not (theirs := own.intersection(_tokens(line))):
                return False
            # A person may have named any customer. In lower case, such a name is as likely a key or a word.
            real = {word for word in self._lost(line, "") if not word.islower()} | self._lost(line, scenario)
            telling = {word for word in real if not word.isdigit() or len(word) >= _TELLING_DIGITS}
            return not theirs.isdisjoint(telling | self._gone[name])

        found = [number for number, line in lines.items() if has_real_value(line)]
        # Mining's own lines have the same values, and need nobody's attention.
        found = [number for number in found if stays(lines[number])] or found
        if found or name.startswith(_DESCRIBING_TOOLS) or not self._ledger.is_edited(name):
            return found
        # A named field is one only as JSON.
        assert self._added
        edits = jsontext.dumps([{k[-1]: value} for k, value in self._ledger.edits(name, depth=2).items()])
        lost = set(_WORD.findall(edits)) - set(_WORD.findall(self._added.text(edits)))
        return [n for n, line in lines.items() if stays(line) and lost.intersection(_WORD.findall(line))]

    def _changes(self, text: str, scenario: str) -> bool:
        return any(each != text for each in self._redacted(text, scenario))

    def _lost(self, text: str, scenario: str) -> set[str]:
        words = set(_tokens(text))
        return {word for each in self._redacted(text, scenario) for word in words.difference(_tokens(each))}

    def _redacted(self, text: str, scenario: str) -> tuple[str, str]:
        """By the added rules, and by what the scenario's conversation revealed, or else what any did."""
        assert self.redactor
        assert self._added
        known, message = self._known.get(scenario, self._known.get("", NOTHING)), Message.of("user", text)
        return self._added.text(text), self.redactor.catch_up([message], known)[0].text


def _emails(text: str) -> set[str]:
    """An escaped line break before an address is no part of it."""
    text = _ESCAPE.sub(_unescaped, text)
    return {text[start:end].lower() for start, end, _ in detectors.emails(text)}


def _texts(conversation: Conversation) -> list[str]:
    texts: list[str] = []

    def note(text: str) -> str:
        texts.append(text)
        return text

    for message in conversation.messages:
        if message.role != "system":
            change_message(message, note)
    return texts


def _differences(old: str, new: str) -> set[tuple[str, str] | None]:
    """The words that differ, in pairs. None is among them if the texts differ in more than words."""
    before, after = ([word.lower() for word in _tokens(text)] for text in (old, new))
    if len(before) != len(after):
        return {None}
    return {pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]}


def _numbers_in(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each number before and after redaction, also with its groups run together, as a check may have it."""
    before, after = _tokens(old), _tokens(new)
    for start in range(len(before)) if len(before) == len(after) else ():
        for end in range(start + 1, min(start + _MOST_GROUPS, len(before)) + 1):
            if not before[end - 1].isdigit():
                break
            yield "".join(before[start:end]).lstrip("0"), "".join(after[start:end]).lstrip("0")


def _tokens(text: str) -> list[str]:
    return [token.strip("'") for token in _TOKEN.findall(_ESCAPE.sub(_unescaped, text))]


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "
