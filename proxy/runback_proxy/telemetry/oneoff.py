"""Sending spans for a command, which has no queue to come back to."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from runback_proxy.telemetry.emitter import Emitter
from runback_proxy.telemetry.sender import Sender
from runback_proxy.telemetry.settings import Destination
from runback_proxy.telemetry.spans import Bundle
from runback_proxy.telemetry.transport import NotAccepted

_BUNDLES_HELD = 500
_PAUSE_SECONDS = 1.0
# A collector that has taken some spans is probably only busy with them.
_PATIENCE_SECONDS = 60.0


@dataclass
class Tally:
    """Counts of spans. `failure` is why sending stopped early."""

    sent: int = 0
    rejected: int = 0
    unsampled: int = 0
    failure: str | None = None


def send_all(
    bundles: Iterable[Bundle], destination: Destination, service: str, *, content: bool, tally: Tally
) -> None:
    """`tally` is kept up to date, for a caller that is interrupted or stops waiting."""
    remaining = iter(bundles)
    with closing(Sender(destination, Emitter(service), content=content)) as sender:
        while tally.failure is None and (held := list(islice(remaining, _BUNDLES_HELD))):
            send_patiently(sender, held, tally)


def send_patiently(sender: Sender, bundles: Iterable[Bundle], tally: Tally) -> None:
    waiting = {id(bundle): bundle for bundle in bundles}
    progress = time.monotonic()
    while waiting:
        try:
            for receipt in sender.send(list(waiting.values())):
                spans = sum(len(waiting.pop(id(bundle)).spans) for bundle in receipt.bundles)
                rejected = spans if receipt.again else receipt.rejected
                tally.sent += receipt.sent
                tally.rejected += rejected
                tally.unsampled += spans - receipt.sent - rejected
                progress = time.monotonic()
        except NotAccepted as refusal:
            if refusal.blame != "outage" or not tally.sent or time.monotonic() - progress > _PATIENCE_SECONDS:
                tally.failure = str(refusal)
                return
            time.sleep(_PAUSE_SECONDS)
