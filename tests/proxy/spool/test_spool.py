import os
import resource
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.exchange import Label
from runback_proxy.spool.reader import SpoolReader
from runback_proxy.spool.segments import list_segments, measure_backlog
from runback_proxy.spool.writer import SpoolWriter

CAP = 1 << 30
VERSION_1 = (
    "01020304050607080100000000000000650000002dda9c1ade0008a474797065a865786368616e6765a26964a161a7737461"
    "72746564cb3ff0000000000000a86475726174696f6ecb3ff0000000000000a8757073747265616da175a470617468a12fac"
    "726571756573745f626f6479c4027b7da6737461747573ccc8"
)


def labels(count, width=1):
    return [Label(str(number).rjust(width), "success", 0.0) for number in range(count)]


def drain(folder):
    """All the records, and the number of damaged stretches."""
    reader, records, damaged = SpoolReader(folder), [], 0
    while True:
        batch = reader.read(time.time_ns())
        reader.acknowledge(batch)
        records, damaged = records + batch.records, damaged + batch.damaged
        if not batch.full:
            return records, damaged


def sealed_segment(folder, records):
    writer = SpoolWriter(folder, CAP)
    for record in records:
        writer.append(record)
    writer.seal()
    return list_segments(folder)[-1].path


def test_records_of_several_writers_come_in_the_order_of_their_appends(tmp_path):
    writers, records = [SpoolWriter(tmp_path, CAP) for _ in range(3)], labels(1200)
    for number, record in enumerate(records):
        writers[number % 3].append(record)
        if number % 100 == 0:
            writers[0].seal()
    assert drain(tmp_path) == (records, 0)


def test_nothing_appended_after_the_limit_is_read(tmp_path):
    writer, (early, late) = SpoolWriter(tmp_path, CAP), labels(2)
    writer.append(early)
    until = time.time_ns()
    time.sleep(0.001)
    writer.append(late)
    writer.seal()
    batch = SpoolReader(tmp_path).read(until)
    assert (batch.records, batch.finished) == ([early], [])


def test_a_clock_that_was_set_back_holds_nothing_up(tmp_path, monkeypatch):
    tomorrow = time.time_ns() + 86_400 * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: tomorrow)
        sealed_segment(tmp_path, labels(2))
    assert drain(tmp_path) == (labels(2), 0)


def test_a_segment_is_deleted_only_when_sealed_and_acknowledged(tmp_path):
    writer, reader, (record,) = SpoolWriter(tmp_path, CAP), SpoolReader(tmp_path), labels(1)
    writer.append(record)
    assert reader.read(time.time_ns()).records == [record]
    reader.acknowledge(batch := reader.read(time.time_ns()))
    assert (batch.records, len(list_segments(tmp_path))) == ([record], 1)
    writer.release()
    reader.acknowledge(batch := reader.read(time.time_ns()))
    assert (batch.records, list(tmp_path.iterdir())) == ([], [])


def test_an_outage_does_not_fill_the_folder_with_small_files(tmp_path):
    writer = SpoolWriter(tmp_path, CAP)
    for record in labels(50):
        writer.append(record)
        writer.release()
    assert len(list_segments(tmp_path)) == 2


@given(st.data())
def test_damage_costs_only_the_record_that_it_hit(tmp_path_factory, data):
    folder, records = tmp_path_factory.mktemp("spool"), labels(5)
    path = sealed_segment(folder, records)
    content = bytearray(path.read_bytes())
    length = len(content) // 5
    hit, within = divmod(at := data.draw(st.integers(0, len(content) - 1)), length)
    if data.draw(st.booleans(), "torn"):
        path.write_bytes(content[:at])
        assert drain(folder) == (records[:hit], int(within > 0))
    elif not 8 <= within < 16:  # The time only orders records, and has no checksum.
        content[at] ^= 0xFF
        path.write_bytes(content)
        assert drain(folder) == (records[:hit] + records[hit + 1 :], 1)


def test_half_a_record_in_an_open_segment_is_waited_for(tmp_path):
    writer = SpoolWriter(tmp_path, CAP)
    writer.append(labels(1)[0])
    path = list_segments(tmp_path)[0].path
    os.truncate(path, path.stat().st_size - 3)
    assert (drain(tmp_path), path.exists()) == (([], 0), True)


def test_the_cap_refuses_records_until_there_is_room(tmp_path):
    writer, records = SpoolWriter(tmp_path, 10_000), labels(20, width=900)
    with pytest.raises(OSError, match="at its cap"):
        for record in records:
            writer.append(record)
    assert 9_000 < measure_backlog(tmp_path).bytes <= 10_000
    assert drain(tmp_path) == (records[:10], 0)
    time.sleep(0.25)
    writer.append(records[-1])
    assert drain(tmp_path) == (records[-1:], 0)


def test_a_write_that_the_disk_cuts_short_leaves_no_torn_record(tmp_path):
    writer, records = SpoolWriter(tmp_path, CAP), labels(3, width=900)
    writer.append(records[0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        with pytest.raises(OSError, match="No space"):
            writer.append(records[1])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.append(records[2])
    writer.seal()
    assert drain(tmp_path) == ([records[0], records[2]], 0)


def test_a_segment_of_this_version_stays_readable(tmp_path):
    (tmp_path / "1-0102030405060708.spool1").write_bytes(bytes.fromhex(VERSION_1))
    (later := tmp_path / "2-0102030405060708.spool2").write_bytes(b"of a later version")
    (exchange,), _ = drain(tmp_path)
    assert (exchange.id, exchange.request_body, exchange.status) == ("a", b"{}", 200)
    assert list(tmp_path.iterdir()) == [later]
