"""A round of `runback gaps`: find a run's gaps, keep their answers, and redo the trials that met them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.recorder.privacy import redactor_for
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store.store import Store
from runback_replay.api import driver, settings
from runback_replay.api.checking import listed_words
from runback_replay.api.listener import Listener
from runback_replay.api.options import DriverOptions, GapsOptions, config_of, store_of
from runback_replay.basics.wording import listed
from runback_replay.gaps.answer_files import as_kept, personal_data_in, read_answers, write_template
from runback_replay.gaps.asking import BackendAsker
from runback_replay.gaps.finding import Gap, Gaps, find_gaps
from runback_replay.gaps.reopening import reopen_outdated, require_reopenable
from runback_replay.pilots.gates import parse_gates
from runback_replay.pilots.results import PilotResults, load_pilot, load_pilot_or_run
from runback_replay.pilots.running import plan_resume
from runback_replay.reports.writing import check_report_path, write_report
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import load_run
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.suites import layout
from runback_replay.suites.ledger import Ledger, Redaction
from runback_replay.suites.staging import writing
from runback_replay.suites.suite import Suite
from runback_replay.worlds.learned.recorded import call_key
from runback_replay.worlds.learned.supplied import FILE, Supplied, SuppliedAnswer


@dataclass
class Round:
    """What one round did. `results` and `left` are the run and its gaps afterwards.

    `redone` is None if the run was left as it was. `skipped` has the gaps that a backend did not answer.
    """

    results: PilotResults
    suite: Path
    found: Gaps
    left: Gaps
    template: int | None = None
    kept: int | None = None
    skipped: dict[str, list[Gap]] = field(default_factory=dict)
    redone: int | None = None


def close_gaps(reference: str, options: GapsOptions, listener: Listener) -> Round:
    """A pilot's arm stands for the whole pilot, since its arms have to share one world."""
    is_answering = "answers" in options or "world" in options
    if "rerun" in options and "only_keep" in options:
        raise RunbackError("Give only one of --rerun and --only-keep.")
    will_rerun = "rerun" in options or (is_answering and "only_keep" not in options)
    if "template" in options and Path(options["template"]).exists():
        raise RunbackError(f"{options['template']} is there already, and may hold answers. Name a new file.")
    for path in listed_words(options.get("report")):
        check_report_path(Path(path))
    if options.get("queue"):
        driver.require_queue(store_of(options))
    with Store.open(store_of(options)) as store:
        results, repository = _load(store, reference, options), RunRepository(store)
        suite = _suite_of(results, options)
        if will_rerun:
            require_reopenable(results.arms, suite)
        found = find_gaps(repository, results.arms, suite)
        done = Round(results, suite.folder, found, found)
        if is_answering:
            _answer(done, suite, options, listener)
        if will_rerun:
            done.redone = sum(reopen_outdated(repository, arm, suite) for arm in results.arms)
            done.results = PilotResults(results.pilot, [load_run(store, arm.run.id) for arm in results.arms])
        if will_rerun and (done.redone or not done.results.finished):
            limits = settings.limits_of(options, results.arms[0].run.settings.limits)
            plan = plan_resume(done.results, limits, suite)
            done.results = driver.run(plan, cast("DriverOptions", options), listener)
            done.left = find_gaps(repository, done.results.arms, suite)
        else:
            for path in listed_words(options.get("report")):
                write_report(store, done.results, Path(path))
    if "template" in options:
        done.template = write_template(Path(options["template"]), done.left.gaps, results.pilot.id)
    return done


def _load(store: Store, reference: str, options: GapsOptions) -> PilotResults:
    results = load_pilot_or_run(store, reference)
    run, gates = results.arms[0].run, listed_words(options.get("gates"))
    if run.pilot is None:
        return PilotResults.of_run(results.arms[0], parse_gates(gates, trials=run.settings.trials, arms=1))
    if gates:
        raise RunbackError("A pilot keeps its gates, so drop --gate.")
    return results if len(results.arms) > 1 else load_pilot(store, run.pilot)


def _suite_of(results: PilotResults, options: GapsOptions) -> Suite:
    source = results.arms[0].run.settings.source
    if not isinstance(source, SuiteSource) or source.world.kind != "learned":
        raise RunbackError(f"{results.pilot.id} ran on a real backend, and only the learned world has gaps.")
    suite = load_scenarios(replace(source, folder=str(options.get("suite", source.folder))))
    assert isinstance(suite, Suite)
    return suite


def _answer(done: Round, suite: Suite, options: GapsOptions, listener: Listener) -> None:
    """Where both answer a gap, the team's own file counts, and not the backend."""
    config = config_of(options)
    redactor = _redactor(suite.folder, options)
    written = read_answers(Path(options["answers"]), suite) if "answers" in options else []
    met = {call_key(gap.tool, gap.arguments) for gap in done.found.gaps}
    met |= {answer.call for answer in suite.backend.supplied.entries()}
    if unmet := [a.call for a in written if a.call not in met]:
        listener.warn(f"No trial of this run met a gap at {listed(unmet, 3)}. Check the arguments.")
    fetched: list[SuppliedAnswer] = []
    if "world" in options:
        world = settings.world_settings({"world": options["world"]}, config)
        asked = listener.wait(BackendAsker(suite, world, is_redacted=bool(redactor)).ask(done.found.gaps))
        fetched, done.skipped = asked.answers, dict(asked.skipped)
    answers = [as_kept(answer, suite, redactor) for answer in (*fetched, *written)]
    done.kept = len(Supplied(answers).entries())
    if answers:
        # Another command may have added answers since the suite was loaded.
        with writing(suite.folder):
            Supplied([*Supplied.load(suite.folder).entries(), *answers]).save(suite.folder)
        suite.reload_supplied()
    if redactor is None and (kinds := personal_data_in(answers)):
        listener.warn(f"The answers in {suite.folder / FILE} hold personal data ({', '.join(kinds)}).")


def _redactor(folder: Path, options: GapsOptions) -> Redactor | None:
    """A suite that was made with --redact stays redacted, though that flag is not given again."""
    ledger = Ledger(folder)
    was = ledger.redaction or Redaction()
    asked = bool(options.get("redact") or was.key) or layout.holds_pseudonyms(folder)
    redactor = redactor_for(store_of(options), config_of(options), asked)
    redactor = redactor and ledger.in_scheme(redactor)
    now = Redaction.of(redactor, None)
    if was.key and (was.key != now.key or was.lost_in(now)):
        raise RunbackError(
            f"{folder} was mined with another redaction key, or with more under [redact]. Use the same ones, "
            "so that the answers match its scenarios."
        )
    return redactor
