"""The help desk's backend as the week's traffic left it, read-only, in the form that Runback takes.

HELPDESK_FOLDER=FOLDER runback replay suite --bind list_invoices=benchmarks/helpdesk/readonly.py:list_invoices

It is also a module for `--world`, with the reads and the refund's preview. Like a team's own replica, it
shows the present: an invoice that a recording went on to refund is already refunded.
"""

import json
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from runback import Refused

# Runback loads this file by its path, from any folder.
sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.helpdesk.backend import FILE, READS, Backend


def _reader(tool: str) -> Callable[..., str]:
    def read(state: object, **arguments: object) -> str:
        address = (Path(os.environ["HELPDESK_FOLDER"]) / FILE).resolve().as_uri()
        with closing(sqlite3.connect(f"{address}?mode=ro", uri=True)) as database:
            result = Backend(database, today="").call(tool, arguments)
        if result.startswith('{"error"'):
            raise Refused(json.loads(result))
        return result

    return read


TOOLS = {tool: _reader(tool) for tool in (*READS, "refund_invoice")}
globals().update(TOOLS)
