"""The Jinja environment and the stylesheet of the report and the web app."""

from importlib.resources import files

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from runback_replay.basics import wording

_PACKAGE = "runback_replay.reports"


def environment(*loaders: BaseLoader) -> Environment:
    """`loaders` add a caller's own templates, which can import `components.html`."""
    jinja = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(_PACKAGE)]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters |= {
        spell.__name__: spell for spell in (wording.count, wording.dollars, wording.percent, wording.seconds)
    }
    return jinja


def stylesheet() -> str:
    return files(_PACKAGE).joinpath("templates", "style.css").read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """A browser would drop a NUL and obey a direction override, and a lone surrogate cannot be sent."""
    return wording.printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
