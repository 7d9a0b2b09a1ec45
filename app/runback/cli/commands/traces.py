from itertools import chain
from typing import Annotated

import typer

from runback.cli import selection as only
from runback.cli.options import DEFAULT_DB, AsJson, Config, Db, Redact
from runback.cli.otlp import Otlp
from runback.cli.terminal import print_json, say, warn
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Send this run's trials, and no traffic.")
    ] = None,
    otlp: Otlp = None,
    conversation: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this conversation. May be repeated.")
    ] = None,
    outcome: only.Outcome = None,
    agent: only.Agent = None,
    tag: only.Tag = None,
    task: only.Task = None,
    since: only.Since = None,
    until: only.Until = None,
    search: only.Search = None,
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Send stored traffic, or a run's trials, to a tracing backend."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.selection import Selection
    from runback_proxy.store.store import Store
    from runback_proxy.telemetry.oneoff import Tally, send_all
    from runback_proxy.telemetry.settings import CONTENT_VARIABLE, load_telemetry
    from runback_proxy.telemetry.stored import StoredTraffic
    from runback_replay.formats.importing import redactor_for
    from runback_replay.formats.selection import selection_of
    from runback_replay.runs import tracing
    from runback_replay.runs.repository import RunRepository

    telemetry = load_telemetry(otlp)
    if telemetry is None or telemetry.traces is None:
        raise RunbackError(
            "OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER turns tracing off."
            if otlp
            else "Name a collector, as in --otlp http://127.0.0.1:6006, or set OTEL_EXPORTER_OTLP_ENDPOINT."
        )
    selection = selection_of(outcome, agent, tag, task, since, until, search)
    if bool(run) + bool(conversation) + (selection != Selection()) > 1:
        raise RunbackError("Give a run, or --conversation, or options that select conversations: only one.")
    if run and redact:
        raise RunbackError("A run is as redacted as its suite was, so --redact does not apply to it.")
    tally = Tally()
    with Store.open(db, prices=read_prices(config)) as store:
        if run:
            repository, service = RunRepository(store), tracing.SERVICE
            bundles = tracing.run_bundles(repository, repository.find(run).run)
        else:
            traffic, service = StoredTraffic(store, redactor_for(db, config, redact)), "runback"
            named = {each.id: each for each in map(store.conversation, conversation or ())}
            bundles = chain(*map(traffic.whole, named.values())) if named else traffic.selected(selection)
        send_all(bundles, telemetry.traces, service, content=telemetry.content, tally=tally)
    if tally.failure:
        sent = f" {count(tally.sent, 'span')} had been sent." if tally.sent else ""
        raise RunbackError(tally.failure + sent)
    if tally == Tally():
        raise RunbackError("There is nothing to send: no call or trial in the store fits.")
    if tally.rejected and not tally.sent:
        raise RunbackError(f"The collector at {telemetry.traces.name} refused every span.")
    if tally.rejected:
        warn(f"The collector refused {count(tally.rejected, 'span')}.")
    if as_json:
        print_json({"sent": tally.sent, "rejected": tally.rejected, "unsampled": tally.unsampled})
        return
    sampled = f" Sampling left out {tally.unsampled:,}." if tally.unsampled else ""
    say(f"Sent {count(tally.sent, 'span')} to {telemetry.traces.name}.{sampled}")
    if not telemetry.content:
        say(f"They hold no messages, arguments or results. To add those, set {CONTENT_VARIABLE}=true.")
