"""Writing a report, in the format that its file's name asks for."""

import os
from collections.abc import Callable
from pathlib import Path

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.textfile import write_text
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.as_html import html_report
from runback_replay.reports.as_json import report_json
from runback_replay.reports.as_junit import junit_report
from runback_replay.reports.as_markdown import markdown_report
from runback_replay.runs.repository import RunRepository

__all__ = ["check_report_path", "render_report", "report_json", "write_report"]

_FORMATS: dict[str, Callable[[RunRepository, PilotResults], str]] = {
    ".html": html_report,
    ".htm": html_report,
    ".md": markdown_report,
    ".markdown": markdown_report,
    ".json": lambda _, results: jsontext.dumps(report_json(results)) + "\n",
    ".xml": lambda _, results: junit_report(results),
}


def check_report_path(path: Path) -> None:
    """Raises now for a report that could not be written once its trials have been paid for."""
    if path.suffix.lower() not in _FORMATS:
        raise RunbackError(f"{path}: a report's name ends in .html, .md, .json or .xml (for JUnit).")
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113 (these never raise)
        raise RunbackError(f"Cannot write {path}: it is not a regular file.")
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))  # noqa: PTH110
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise RunbackError(f"Cannot write {path}: {folder} is not a folder that can be written to.")


def render_report(store: Store, results: PilotResults, suffix: str) -> str:
    return _FORMATS[suffix.lower()](RunRepository(store), results)


def write_report(store: Store, results: PilotResults, path: Path) -> None:
    check_report_path(path)
    write_text(path, render_report(store, results, path.suffix))
