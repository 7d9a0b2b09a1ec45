"""What `mine` last wrote, so that mining again can tell a person's edits from its own work and keep them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.leaves import plain_key
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.textfile import read_text
from runback_proxy.yamlsyntax import DEEPEST
from runback_replay.basics import yamlfile
from runback_replay.suites import layout
from runback_replay.suites.staging import Staged, reading
from runback_replay.suites.template import Template
from runback_replay.worlds.learned.rules import FILE, Rules

_FILE = "mined.json"
_DETECTORS, _LISTS = ("emails", "phones", "cards"), ("fields", "patterns", "regions")
Keys = tuple[str, ...]


class _Written(msgspec.Struct, array_like=True):
    """Digests of a file's text, and of each of its parts."""

    text: str
    parts: dict[str, str] = {}


class Redaction(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a suite was mined. Without a `key`, `mine` redacted nothing, though the store may have.

    `key` and the values in `rules` are keyed digests, since a pattern may spell out a name.
    """

    key: str | None = None
    pseudonyms: int | None = None
    rules: tuple[str, ...] = ()

    @classmethod
    def of(cls, redactor: Redactor | None, stored_scheme: int | None) -> "Redaction":
        if redactor is None:
            return cls(pseudonyms=stored_scheme)
        settings = redactor.settings
        rules = [name for name in _DETECTORS if getattr(settings, name)]
        rules += [_rule(redactor, name, value) for name in _LISTS for value in getattr(settings, name)]
        return cls(redactor.digest(b"suite")[:6].hex(), redactor.scheme, tuple(sorted({*rules})))

    def lost_in(self, other: "Redaction") -> list[str]:
        """The settings under which `other` lacks something. Regions are a team's to change."""
        return sorted({rule.partition(" ")[0] for rule in {*self.rules} - {*other.rules}} - {"regions"})

    def beyond(self, redactor: Redactor) -> RedactionSettings:
        """The redactor's settings, less the rules that are among these."""
        now = redactor.settings
        detectors = {name: getattr(now, name) and name not in self.rules for name in _DETECTORS}
        lists = {
            name: tuple(
                value for value in getattr(now, name) if _rule(redactor, name, value) not in self.rules
            )
            for name in _LISTS
        }
        return msgspec.structs.replace(now, **detectors, **lists)


def _rule(redactor: Redactor, name: str, value: str) -> str:
    spelled = ".".join(map(plain_key, value.split("."))) if name == "fields" else value
    return f"{name} {redactor.digest(spelled.encode(errors='replace'))[:4].hex()}"


class _Record(msgspec.Struct):
    """mined.json, as it is stored."""

    version: Literal[1]
    redaction: Redaction | None = None
    scenarios: dict[str, str] = {}
    agents: dict[str, str] = {}
    templates: dict[str, Template] = {}
    files: dict[str, _Written] = {}


class Ledger:
    """What `mine` last wrote in a suite.

    `scenarios` names the scenario of each conversation, and `agents` the agent of each set-up's digest.
    `redaction` is None for a suite from before that was recorded. `files` are needed to write.
    """

    def __init__(self, folder: Path, files: Staged | None = None) -> None:
        self.folder, self.files = folder, files or Staged(folder)
        self.rewritten: set[str] = set()
        path = folder / _FILE
        try:
            with reading(folder):
                found = jsontext.loads(read_text(path)) if path.exists() else {"version": 1}
            record = msgspec.convert(found, _Record)
        except ValueError as error:
            raise RunbackError(
                f"{path}: {error}. Restore it, or delete it: every file that is there then counts as edited."
            ) from None
        self.scenarios, self.agents, self.templates = record.scenarios, record.agents, record.templates
        self._files, self.redaction = record.files, record.redaction

    def in_scheme(self, redactor: Redactor) -> Redactor:
        """One that gives the pseudonyms which the suite has, whatever store the traffic is now in."""
        if self.redaction is None:
            return redactor.varied(scheme=1) if layout.holds_pseudonyms(self.folder) else redactor
        return redactor.varied(scheme=self.redaction.pseudonyms) if self.redaction.key else redactor

    def predates(self, moment: datetime) -> bool:
        return (self.folder / _FILE).stat().st_mtime <= moment.timestamp()

    def scenario_of(self, conversation: str, redactor: Redactor | None) -> str | None:
        """By the conversation's id in the store."""
        schemes = [redactor.varied(scheme=scheme) for scheme in (1, 2)] if redactor else []
        keys = (conversation, *(each.identifier(conversation) for each in schemes))
        return next((self.scenarios[key] for key in keys if key in self.scenarios), None)

    def save(self) -> None:
        """One entry a line, so that git can merge two people's mining."""
        tables: dict[str, Mapping[str, object]] = {
            "scenarios": self.scenarios,
            "agents": self.agents,
            "templates": self.templates,
            "files": self._files,
        }
        entries = ['"version":1', f'"redaction":{jsontext.dumps(self.redaction)}']
        for name, table in tables.items():
            lines = ",\n".join(f"{jsontext.dumps(key)}:{jsontext.dumps(table[key])}" for key in table)
            entries.append(f'"{name}":{{\n{lines}\n}}')
        self.files.write(_FILE, "{" + ",\n".join(entries) + "}\n")

    def was_deleted(self, name: str) -> bool:
        return name in self._files and not self.files.path(name).exists()

    def forget_contents(self, name: str) -> None:
        """A short digest of a real value is enough to confirm a guess at it."""
        self._files[name] = _Written("")

    def withdraw(self, name: str) -> bool:
        """Remove a file as if it had never been written, unless a person has edited or deleted it."""
        if self.is_edited(name) or not self.files.path(name).exists():
            return False
        self.files.remove(name)
        del self._files[name]
        return True

    def is_edited(self, name: str) -> bool:
        path = self.files.path(name)
        return path.exists() and (
            name not in self._files or self._files[name].text != digest(read_text(path))
        )

    def edits(self, name: str, *, depth: int = 1) -> dict[Keys, Any]:
        """The parts of a YAML file that a person changed or added, and with None those that they removed."""
        if not self.is_edited(name):
            return {}
        current = dict(parts(yamlfile.read(self.files.path(name)), depth))
        written = self._files[name].parts if name in self._files else {}
        removed = {keys: None for label in written if (keys := tuple(label.split("\t"))) not in current}
        return removed | {k: v for k, v in current.items() if written.get("\t".join(k)) != _digest_value(v)}

    def write(self, name: str, text: str) -> None:
        """Write a file that is not for people to edit."""
        self.files.write(name, text)
        self.rewritten.add(name)

    def write_text(self, name: str, text: str) -> None:
        """Write the file, unless a person has edited it."""
        if not self.is_edited(name):
            self.write(name, text)
            self._files[name] = _Written(digest(text.replace("\r\n", "\n").replace("\r", "\n")))

    def write_yaml(
        self, name: str, document: dict[str, Any], header: str, *, depth: int = 1, keep: Sequence[Keys] = ()
    ) -> None:
        """Write the file. If a person has edited it, bring only the other parts up to date, except `keep`."""
        if deep := [key for key, value in document.items() if _depth(value) >= DEEPEST]:
            raise RunbackError(
                f"Cannot write {self.folder / name}: what was recorded for its `{deep[0]}` is nested more "
                f"than {DEEPEST} levels deep. Nothing was changed. Leave that traffic out, as with --since."
            )
        fresh = dict(parts(document, depth))
        digests = {"\t".join(keys): _digest_value(value) for keys, value in fresh.items()}
        if not self.is_edited(name):
            text = yamlfile.dump(document, header=header)
            self.write(name, text)
            self._files[name] = _Written(digest(text), digests)
            return
        written = self._files.setdefault(name, _Written("")).parts
        theirs = [*self.edits(name, depth=depth), *keep]
        changes = {}
        for label in {**written, **digests}:
            keys = tuple(label.split("\t"))
            overlaps = any(keys[: len(other)] == other[: len(keys)] for other in theirs)
            if not overlaps and written.get(label) != digests.get(label):
                changes[keys] = fresh.get(keys, yamlfile.REMOVE)
                written.pop(label, None)
                written |= {label: digests[label]} if label in digests else {}
        if changes:
            self.write(name, yamlfile.edit(self.files.path(name), changes))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list | tuple):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _digest_value(value: Any) -> str:
    return digest(jsontext.canonical(value))[:8]


def parts(value: Any, depth: int, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The values that lie `depth` keys down, which are what an edit is tracked by."""
    if depth == 0 or not isinstance(value, dict) or not value:
        yield keys, value
        return
    for key, inner in value.items():
        yield from parts(inner, depth - 1, (*keys, str(key)))


def read_corrections(folder: Path, ledger: Ledger) -> dict[str, dict[str, Any]]:
    """The edited keys of each tool. A mistake in the file is reported before anything is learned from it."""
    if ledger.is_edited(FILE) and (folder / FILE).exists():
        yamlfile.load(folder / FILE, Rules)
    corrections: dict[str, dict[str, Any]] = defaultdict(dict)
    for keys, value in ledger.edits(FILE, depth=3).items():
        if len(keys) == 3 and keys[0] == "tools" and value is not None:
            corrections[keys[1]][keys[2]] = value
    return corrections
