import contextlib
import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.wire.compression import decompress, zstd

COMPRESS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
# Larger than one step of input and one of output.
BODY = random.Random(0).randbytes(200_000).hex().encode() + b"a" * 3_000_000
each_encoding = pytest.mark.parametrize("name", COMPRESS)


@each_encoding
def test_a_body_comes_back_whole(name):
    assert decompress(COMPRESS[name](BODY), name.upper()) == BODY


@each_encoding
def test_a_body_that_was_cut_gives_its_beginning(name):
    packed = COMPRESS[name](BODY[:400_000])
    arrived = decompress(packed[: len(packed) * 3 // 4], name)
    assert len(arrived) > 100_000
    assert BODY.startswith(arrived)


@each_encoding
def test_a_bomb_is_refused_in_bounded_memory(name):
    bomb = COMPRESS[name](bytes(64 * 2**20))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="more than 2,000,000 bytes"):
            decompress(bomb, name, limit=2_000_000)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_stacked_encodings_are_undone_last_first():
    assert decompress(brotli.compress(gzip.compress(b"hi")), "gzip, identity,br") == b"hi"


@pytest.mark.parametrize("name", ["gzip", "zstd"])
def test_several_frames_are_joined(name):
    assert decompress(COMPRESS[name](BODY) + COMPRESS[name](b"b"), name) == BODY + b"b"


def test_deflate_may_lack_its_header():
    assert decompress(zlib.compress(b"hi", wbits=-15), "deflate") == b"hi"


@pytest.mark.parametrize(
    ("encoding", "cause"), [("lzma", "unknown"), ("gzip", "not valid gzip"), ("br," * 5, "more than 4")]
)
def test_the_cause_is_named(encoding, cause):
    with pytest.raises(ValueError, match=cause):
        decompress(b"not compressed", encoding)


@each_encoding
@given(cut=st.integers(0, 60), junk=st.binary(max_size=20))
def test_damage_raises_nothing_but_value_error(name, cut, junk):
    with contextlib.suppress(ValueError):
        assert isinstance(decompress(COMPRESS[name](b"hello world" * 9)[:cut] + junk, name), bytes)
