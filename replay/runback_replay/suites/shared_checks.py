"""expect.yaml: checks for all of a suite's scenarios, or for a job's. Mining never writes this file.

Keys are merged by their types, so a new key of `Expectation` can be added and skipped as soon as it exists.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator

from runback_proxy.errors import RunbackError
from runback_replay.basics import yamlfile
from runback_replay.basics.values import Place
from runback_replay.basics.wording import listed
from runback_replay.basics.yamlfile import Section
from runback_replay.specs.expectation import Alternative, Expectation
from runback_replay.specs.scenario import Scenario

FILE = "expect.yaml"
_FIELDS = Expectation.model_fields
_FIELD_OF_KEY = {field.alias or name: name for name, field in _FIELDS.items()}


def _field_of(key: str) -> str:
    if key.strip().lower() not in _FIELD_OF_KEY:
        hint = _nearest(key, _FIELD_OF_KEY) or f" It has {', '.join(_FIELD_OF_KEY)}."
        raise ValueError(f"`expect` has no key {key}.{hint}")
    return _FIELD_OF_KEY[key.strip().lower()]


class SharedChecks(Expectation):
    """Keys of `expect` for many scenarios. What they had under a key that `skip` names is dropped first."""

    skip: Annotated[
        list[Annotated[str, AfterValidator(_field_of)]],
        BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys),
    ] = []

    @property
    def summary(self) -> str:
        """As in `skips tell, adds forbid and order`."""
        keys = {"skips": self.skip, "adds": self.model_fields_set}
        named = {verb: [k for k, name in _FIELD_OF_KEY.items() if name in own] for verb, own in keys.items()}
        return ", ".join(f"{verb} {listed(own)}" for verb, own in named.items() if own) or "empty"

    def laid_over(self, own: Expectation) -> Expectation:
        values = {name: _FIELDS[name].get_default(call_default_factory=True) for name in self.skip}
        if "state" in values:
            # An empty `state` alone would say that nothing may change.
            values["ignore"] = [*values.get("ignore", own.ignore), "*"]
        if self.state:
            # An alternative passes in place of `state`, and so would pass without what is added to it.
            values["alternatives"] = []
        for name in self.model_fields_set & _FIELDS.keys():
            earlier = values.get(name, getattr(own, name))
            values[name] = _joined(earlier, getattr(self, name), _FIELDS[name].annotation)
        if "arguments" in values:
            others = values.get("alternatives", own.alternatives)
            values["alternatives"] = [self._laid_over_alternative(other) for other in others]
        return own.model_copy(update=values)

    def _laid_over_alternative(self, other: Alternative) -> Alternative:
        """It has its own `arguments`, and would otherwise pass without a rule that is for the whole job."""
        kept = [] if "arguments" in self.skip else other.arguments
        return other.model_copy(update={"arguments": [*kept, *self.arguments]})


def _joined(earlier: Any, added: Any, kind: Any) -> Any:
    """By the declared type, not the value's: a list under `state` is one value, and replaces another."""
    if get_origin(kind) is list:
        return [*earlier, *(item for item in added if item not in earlier)]
    if get_origin(kind) is dict:
        inner = get_args(kind)[1]
        return earlier | {k: _joined(earlier[k], v, inner) if k in earlier else v for k, v in added.items()}
    return added


# A heading with nothing under it, as when its lines are commented out, is null in YAML.
_EMPTY_IF_NULL = BeforeValidator(lambda value: {} if value is None else value)


class _File(Section):
    """The whole of expect.yaml. A key of `jobs` is a job's name, or a pattern with `*`."""

    version: Literal[1, 2] = yamlfile.FORMAT_VERSION
    all: Annotated[SharedChecks, _EMPTY_IF_NULL] = SharedChecks()
    jobs: Annotated[dict[str, Annotated[SharedChecks, _EMPTY_IF_NULL]], _EMPTY_IF_NULL] = {}


@dataclass(frozen=True, slots=True)
class Entry:
    """One entry of the file: the keys that lead to it, and its job. None is every job."""

    path: Path
    keys: Place
    job: str | None
    checks: SharedChecks

    def covers(self, job: str | None) -> bool:
        return self.job is None or (job is not None and fnmatchcase(_plain(job), _plain(self.job)))


def load_entries(folder: Path) -> list[Entry]:
    """In the order in which they apply: `all`, and then the jobs as the file lists them."""
    found = sorted(path for path in folder.iterdir() if path.name.lower() in (FILE, "expect.yml"))
    if len(found) > 1:
        raise RunbackError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return list(_entries(found[0])) if found else []


def _entries(path: Path) -> Iterator[Entry]:
    file = yamlfile.load(path, _File)
    if file.all.model_fields_set:
        yield Entry(path, ("all",), None, file.all)
    yield from (Entry(path, ("jobs", job), job, checks) for job, checks in file.jobs.items())


def require_jobs(entries: Sequence[Entry], jobs: Collection[str]) -> None:
    """Checks for a misspelt job would check nothing."""
    for entry in entries:
        if entry.job is not None and not any(map(entry.covers, jobs)):
            hint = _nearest(entry.job, jobs) or f" Its jobs are: {', '.join(sorted(jobs)) or 'none'}."
            raise yamlfile.mistake(entry.path, entry.keys, f"the suite has no such job.{hint}")


def with_shared_checks(scenario: Scenario, entries: Sequence[Entry]) -> Scenario:
    expect, skips_state = scenario.expect, False
    for entry in (entry for entry in entries if entry.covers(scenario.job)):
        skips_state |= "state" in entry.checks.skip
        if skips_state and entry.checks.state:
            cause = "`state` is skipped here, so this would not be compared. Test the path under `assert`."
            raise yamlfile.mistake(entry.path, (*entry.keys, "state"), cause)
        expect = entry.checks.laid_over(expect)
    return scenario if expect is scenario.expect else scenario.model_copy(update={"expect": expect})


def _plain(job: str) -> str:
    return " ".join(job.lower().replace("_", " ").split())


def _nearest(name: str, known: Collection[str]) -> str:
    return "".join(f" Did you mean {near}?" for near in get_close_matches(name.lower(), sorted(known), 1))
