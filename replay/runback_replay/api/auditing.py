"""Auditing a suite's folder, as `audit`, `mine` and the web app do."""

from pathlib import Path

from runback_replay.api.listener import Listener
from runback_replay.api.settings import world_settings
from runback_replay.audit.auditor import audit_suite
from runback_replay.specs.audit import Audit
from runback_replay.suites.python_checks import configured_checks
from runback_replay.suites.suite import Suite


def audit_folder(
    folder: Path,
    config: Path | None,
    listener: Listener,
    world: str | None = None,
    *,
    most: int | None = None,
) -> Audit:
    """The project's own backend and bound tools are left alone, since an audit makes wrong writes."""
    named = world_settings({"world": world}, config) if world else None
    backend = named if named and named.kind != "learned" else None
    # A name that only the team's backend knows is a mistake in a run on the learned world, and not here.
    is_learned = world_settings({}, config).kind == "learned"
    suite = Suite(folder, backend, configured_checks(config), check_names=is_learned)
    if not (backend or is_learned):
        suite = suite.in_learned_world(is_for_backend=True)
    if most and len(suite.scenarios) > most:
        listener.warn(
            f"The audit tries {most} of {len(suite.scenarios):,} scenarios. `runback audit` tries all."
        )
    return listener.wait(audit_suite(suite, most))
