"""What all pages share: the settings, the store, the suite, the templates and the work in the background."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import PackageLoader

from runback.web import addresses, background
from runback.web.background import Answer, in_process
from runback.web.job_counts import JobCount, count_jobs
from runback.web.sessions import Sessions
from runback.web.suite_audit import SuiteAudit
from runback.web.suite_folder import SuiteFolder
from runback_proxy.errors import RunbackError
from runback_proxy.gateway.access import TOKEN_VARIABLE, Access
from runback_proxy.gateway.upstreams import is_loopback
from runback_proxy.pricing import Prices, read_prices
from runback_proxy.recorder.privacy import redactor_for
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store.activity import Activity
from runback_proxy.store.database import StoreError
from runback_proxy.store.opening import NoStoreError
from runback_proxy.store.search import is_due
from runback_proxy.store.store import Store
from runback_replay.basics import yamlfile
from runback_replay.basics.savings import describe_saved
from runback_replay.reports.as_html import environment
from runback_replay.suites import layout
from runback_replay.worlds.learned.rules import Rules

_TRACE = "{trace}"
_INDEX_SECONDS = 20
# With more conversations than this, jobs are counted only when somebody asks.
_COUNTED_UNASKED = 2000
# So few are counted sooner than a process starts.
_COUNTED_HERE = 50
_FIRST_COUNT_SECONDS = 3
_REPLACEMENT_SHOWN = timedelta(minutes=10)


@dataclass(frozen=True)
class Settings:
    """What the web app runs with. `load_settings` checks it before the app listens."""

    db: str
    suite: Path
    access: Access
    trace_url: str | None = None
    redactor: Redactor | None = None
    prices: Prices = field(default_factory=dict)
    config: Path | None = None

    def trace_link(self, trace: str) -> str | None:
        return self.trace_url and self.trace_url.replace(_TRACE, trace)


def load_settings(
    db: str, suite: Path, host: str, trace_url: str | None, config: Path | None, redact: bool
) -> Settings:
    access = Access(os.environ.get(TOKEN_VARIABLE, "").strip() or None, is_loopback(host))
    if not (access.loopback or access.token):
        raise RunbackError(
            f"--host {host} would show customers' conversations to whoever can reach this machine. "
            f"Set {TOKEN_VARIABLE} to a secret first."
        )
    if trace_url and not (re.match(r"https?://", trace_url, re.IGNORECASE) and _TRACE in trace_url):
        raise RunbackError(
            f"--trace-url takes a URL with {_TRACE} in it, such as "
            f"http://localhost:6006/redirects/traces/{_TRACE} for Phoenix."
        )
    suite = suite.expanduser()
    if suite.exists() and not suite.is_dir():
        raise RunbackError(f"--suite: {suite} is a file, and a suite is a folder.")
    return Settings(
        db, suite, access, trace_url, redactor_for(db, config, redact), read_prices(config), config
    )


class Site:
    """The state of one running web app, which every request reaches through its context."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.suite = SuiteFolder(settings.suite, settings.redactor)
        self.audit = SuiteAudit(self.suite, settings.config)
        self.sessions = Sessions(settings.db, settings.access.token or "")
        self._forget_answers()
        self.templates = environment(PackageLoader("runback.web"))
        self.templates.filters |= {"moment": _moment, "number": _number, "saving": describe_saved}
        self.templates.globals |= {
            "address": addresses.address,
            "conversation_address": addresses.conversation,
            "scenario_address": addresses.scenario,
            "trial_address": addresses.trial,
        }
        self._store: Store | None = None
        self._opening = threading.Lock()
        self._identity: tuple[str, int] | None = None
        self._replaced: datetime | None = None

    def _forget_answers(self) -> None:
        self.jobs: Answer[JobCount] = Answer()
        self.activity: dict[str, Answer[Activity]] = defaultdict(Answer)
        self.trends: dict[str, Answer[Any]] = defaultdict(Answer)

    @property
    def store(self) -> Store:
        """Checked on each use: the app may start before there is a store, and that may be replaced."""
        with self._opening:
            return self._open()

    def _open(self) -> Store:
        if self._store:
            with suppress(StoreError):
                if self._is_same(self._store):
                    return self._store
            self._store.close()
            self._store = None
        try:
            # A file that we held open would outlive its deletion, and take labels that nobody could read.
            store = Store.open(self.settings.db, prices=self.settings.prices, hold=False)
        except NoStoreError:
            self._note_replacement()
            raise
        self._is_same(store)
        self._store = store
        return store

    def _is_same(self, store: Store) -> bool:
        was, now = self._identity, store.identity()
        is_same = was is None or (was[0] == now[0] and was[1] <= now[1])
        if not is_same:
            self._note_replacement()
        self._identity = now
        return is_same

    def _note_replacement(self) -> None:
        if self._identity:
            self._identity, self._replaced = None, datetime.now(UTC)
            self._forget_answers()

    @property
    def replaced(self) -> datetime | None:
        """When the store was found deleted or replaced, while that is news."""
        is_news = self._replaced and datetime.now(UTC) - self._replaced < _REPLACEMENT_SHOWN
        return self._replaced if is_news else None

    def count_jobs(self, *, now: bool = False, wait: bool = False) -> None:
        """Starts a count if one is due, or `now`. With `wait`, a first count gets a moment to end."""
        version = (_, conversations) = self.store.traffic_version()
        if not conversations or (conversations > _COUNTED_UNASKED and not now):
            return
        settings = self.settings
        suite = settings.suite if (settings.suite / layout.TOOLS).is_file() else None
        arguments = (settings.db, suite, settings.prices)

        def work() -> JobCount:
            return (
                count_jobs(*arguments)
                if conversations <= _COUNTED_HERE
                else in_process(count_jobs, *arguments)
            )

        is_first = not (self.jobs.value or self.jobs.working or self.jobs.problem)
        self.jobs.refresh(work, version, now=now, wait=_FIRST_COUNT_SECONDS * (wait and is_first))

    def rules(self) -> Rules:
        """What jobs are counted by: the suite's rules, or else those that the last count learned."""
        path = self.settings.suite / layout.TOOLS
        with suppress(OSError, RunbackError):
            return _rules_in(path, path.stat().st_mtime_ns)
        return self.jobs.value.rules if self.jobs.value else Rules()

    def check(self) -> None:
        """Raises for a store that can never be used. A database server that is down may yet come up."""
        passing = (NoStoreError, StoreError) if "://" in self.settings.db else (NoStoreError,)
        with suppress(*passing):
            self.store.revision()

    @contextmanager
    def running(self) -> Iterator[None]:
        stopping = threading.Event()
        threading.Thread(target=self._keep_index, args=(stopping,), daemon=True).start()
        try:
            yield
        finally:
            stopping.set()
            if self._store:
                self._store.close()

    def _keep_index(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            # A search is right without the index, and the pages say what is wrong with the store.
            with suppress(RunbackError):
                if is_due(self.store.database):
                    in_process(background.update_index, self.settings.db)
            stopping.wait(_INDEX_SECONDS)


@lru_cache(maxsize=1)
def _rules_in(path: Path, _changed: int) -> Rules:
    return yamlfile.load(path, Rules)


def _moment(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}" if time else "unknown"


def _number(number: float | None) -> str:
    return "unknown" if number is None else f"{number:,.0f}"
