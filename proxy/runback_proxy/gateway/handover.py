"""The gateway's end of the spool, where a failure is counted and logged but never raised."""

import logging
import time

from runback_proxy.exchange import Exchange, Label
from runback_proxy.gateway.unrecorded import OTHER_APIS, OtherApi
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.writer import SpoolWriter

_log = logging.getLogger(__name__)
_LOG_SECONDS = 10


class Handover:
    def __init__(self, spool: SpoolWriter, counters: Counters) -> None:
        self._spool = spool
        self._counters = counters
        self._logged: float | None = None

    def add_call(self, exchange: Exchange) -> None:
        try:
            self._spool.append(exchange)
        except OSError as error:
            self.drop_call(error.strerror or type(error).__name__)
        else:
            self._counters.add("calls")

    def drop_call(self, reason: str) -> None:
        self._counters.add("calls")
        self._counters.add("dropped")
        if self._logged is None or time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            dropped = self._counters.total("dropped")
            _log.warning("%s. Calls are still forwarded. Recordings dropped so far: %d.", reason, dropped)

    def pass_call(self, api: OtherApi, upstream: str) -> None:
        """Counts a call that cannot be recorded. Each API is logged by the first worker to meet it."""
        self._counters.add("unrecorded")
        if self._counters.raise_flag("unrecorded_logged", OTHER_APIS.index(api)):
            _log.warning(
                "Calls in %s are forwarded to %s, but not recorded. To record them, %s. "
                "/runback/status counts them as `unrecorded`.",
                api.name,
                upstream,
                api.advice,
            )

    def add_label(self, label: Label) -> bool:
        """False when the spool could not take it."""
        try:
            self._spool.append(label)
        except OSError:
            return False
        return True
