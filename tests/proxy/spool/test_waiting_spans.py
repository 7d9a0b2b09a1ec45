import pytest

from runback_proxy.exchange import Label
from runback_proxy.spool.segments import PENDING_SPANS, measure_backlog
from runback_proxy.spool.writer import SpoolWriter


def test_spans_that_wait_for_their_trace_count_toward_the_cap(tmp_path):
    record = Label("c" * 900, "success", 0.0)
    (tmp_path / PENDING_SPANS).write_bytes(bytes(9_500))
    with pytest.raises(OSError, match="at its cap"):
        SpoolWriter(tmp_path, 10_000).append(record)

    (tmp_path / PENDING_SPANS).unlink()
    writer = SpoolWriter(tmp_path, 10_000)
    writer.append(record)
    writer.seal()
    assert measure_backlog(tmp_path).bytes > 900
