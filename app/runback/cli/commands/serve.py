from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, Config, Db, Redact
from runback.cli.otlp import Otlp
from runback.cli.terminal import warn
from runback_replay.basics.wording import count, printable

if TYPE_CHECKING:
    from runback_proxy.service.settings import Settings


def command(
    upstream: Annotated[
        str | None,
        typer.Option(
            envvar="RUNBACK_UPSTREAM",
            metavar="URL",
            help="The agent's old base URL, such as https://api.openai.com/v1.",
        ),
    ] = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.  [default: 8787]")
    ] = None,
    otlp: Otlp = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Forwarding processes.  [default: 1]")
    ] = None,
    redact: Redact = False,
    spool: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Where calls wait to be stored.  [default: beside the store]"),
    ] = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Forward an agent's model calls unchanged, and record them."""
    from runback_proxy.service.settings import load_settings
    from runback_proxy.service.supervisor import serve

    settings = load_settings(
        config,
        upstream=upstream,
        db=db,
        redact=redact,
        otlp=otlp,
        host=host,
        port=port,
        workers=workers,
        spool=spool,
    )
    counters = serve(settings, lambda url: _announce(settings, url))
    if dropped := counters.total("dropped"):
        warn(f"{count(dropped, 'recording')} dropped: the spool was at its cap or could not be written.")
    if unrecorded := counters.total("unrecorded"):
        warn(f"{count(unrecorded, 'model call')} passed unrecorded. The log above says what to do.")
    print(f"Stopped after {count(counters.total('calls'), 'call')}.")


def _announce(settings: "Settings", url: str) -> None:
    from runback_proxy.gateway.access import TOKEN_VARIABLE
    from runback_proxy.gateway.upstreams import DEFAULT

    lines = [f"Runback is listening on {url}. Give your agent this base URL:"]
    for name, upstream in settings.upstreams.items():
        base = url + f"/{name}" * (name != DEFAULT) + "/v1" * (not upstream.unversioned)
        lines.append(f"  {base}  in place of  {upstream.url}")
    store = "PostgreSQL" if "://" in settings.db else settings.db
    lines.append(f"Recording to {store}, {'with' if settings.redaction else 'without'} redaction.")
    if (telemetry := settings.telemetry) and telemetry.traces:
        content = "with" if telemetry.content else "without"
        lines.append(f"Tracing to {telemetry.traces.name}, {content} messages, arguments and results.")
    print(printable("\n".join(lines)), flush=True)
    if not (settings.access.loopback or settings.access.token):
        warn(
            f"The status, metrics and outcome routes are closed: on this address they need {TOKEN_VARIABLE}."
        )
