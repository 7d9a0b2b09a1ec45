"""The recorder's process."""

import gc
import os
import threading
from pathlib import Path

from runback_proxy.recorder.process import RecorderProcess
from runback_proxy.redaction.redactor import Redactor, load_key
from runback_proxy.service.settings import Settings
from runback_proxy.spool.counters import Counters


def run_recorder(settings: Settings, counters: Counters, stop: threading.Event) -> None:
    def redactor() -> Redactor | None:
        if settings.redaction is None:
            return None
        return Redactor(settings.redaction, load_key(settings.folder))

    gc.freeze()
    # When cores are short, a call goes first: the spool can wait.
    os.nice(5)
    traced = settings.telemetry is not None
    spool = Path(settings.spool)
    RecorderProcess(settings.db, spool, redactor, counters, traced=traced, prices=settings.prices).run(stop)
