import zlib
from itertools import pairwise

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.gateway.capture import FinalEventWatch, zstd

# The first event of each only talks about the last.
STREAMS = {
    "chat": 'data: {"content": "data: [DONE]\\n\\n"}\n\ndata:[DONE]\n\n',
    "responses": 'data: {"delta": "\\"type\\":\\"response.completed\\""}\n\n'
    'event: response.completed\ndata: {"type":"response.completed",\ndata: "response": {}}\n\n',
    "anthropic": 'data: {"text": "message_stop"}\n\nevent: message_stop\ndata: {"type": "message_stop"}\n\n',
}


@given(st.sampled_from(sorted(STREAMS)), st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(1, 200)))
def test_the_end_is_seen_in_the_chunk_that_completes_the_event(api, newline, cuts):
    stream = STREAMS[api].replace("\n", newline).encode()
    # A carriage return already ends a line, so a client need not wait for the line feed.
    end = len(stream) - (newline == "\r\n")
    bounds = sorted({0, *(cut for cut in cuts if cut < end), end})
    watch = FinalEventWatch(api, "")
    seen = [watch.ends_with(stream[start:stop]) for start, stop in pairwise(bounds)]
    assert seen == [False] * (len(seen) - 1) + [True]


def compressor(encoding):
    if encoding == "gzip":
        gzip = zlib.compressobj(wbits=31)
        return lambda data: gzip.compress(data) + gzip.flush(zlib.Z_SYNC_FLUSH)
    if encoding == "br":
        br = brotli.Compressor()
        return lambda data: br.process(data) + br.flush()
    standard = zstd.ZstdCompressor()
    return lambda data: standard.compress(data, standard.FLUSH_BLOCK)


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_the_end_of_a_compressed_stream_is_seen(encoding):
    compress, watch = compressor(encoding), FinalEventWatch("chat", encoding)
    assert not watch.ends_with(compress(b"data: {}\n\n"))
    assert watch.ends_with(compress(b"data: [DONE]\n\n"))


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_a_stream_that_cannot_be_followed_raises_nothing(encoding):
    assert not FinalEventWatch("chat", encoding).ends_with(b"\xff" * 50)
    bomb = compressor(encoding)(bytes(5 << 20) + b"data: [DONE]\n\n")
    assert not FinalEventWatch("chat", encoding).ends_with(bomb)
