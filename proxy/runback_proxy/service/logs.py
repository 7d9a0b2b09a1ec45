"""The log of `serve`, on standard error. It never holds a header, a query or a body."""

import logging
import traceback
from types import TracebackType

# uvicorn complains when the gateway breaks off a response because the upstream did, or declines an upgrade.
_INTENDED = ("without completing response", "Unsupported upgrade", "No supported WebSocket")
_ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]


class _Formatter(logging.Formatter):
    def formatException(self, ei: _ExcInfo) -> str:
        """An exception's type and place, without its message, which may quote a key or a customer."""
        kind, _, trace = ei
        places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(trace)[-3:]]
        return f"  {kind.__name__ if kind else 'Error'} at {' < '.join(reversed(places))}"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(lambda record: not any(text in str(record.msg) for text in _INTENDED))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("runback_proxy").setLevel(logging.INFO)
    # A full disk under the log must not become an error in a call.
    logging.raiseExceptions = False
