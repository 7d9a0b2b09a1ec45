"""Undoing `Content-Encoding` on the recorder's copy of a body, in bounded memory."""

import sys
import zlib
from collections.abc import Callable, Iterator

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Above the gateway's default body limit. Large bodies are media, which hardly compresses.
MAX_DECOMPRESSED_BYTES = 128 * 1024 * 1024
MAX_STACKED_ENCODINGS = 4
_PIECE = 1024 * 1024
# Input is fed in slices, since a decompressor copies what it has not read at every step.
_SLICE = 16 * 1024


def decompress(body: bytes, encoding: str | None, limit: int = MAX_DECOMPRESSED_BYTES) -> bytes:
    """The body without its `Content-Encoding`. One that was cut short gives as much as had arrived.

    Raises `ValueError` for an unknown encoding, damaged data, or more than `limit` bytes of output.
    """
    if not encoding or not body:
        return body
    names = [name for part in encoding.lower().split(",") if (name := part.strip()) not in ("", "identity")]
    if len(names) > MAX_STACKED_ENCODINGS:
        raise ValueError(f"more than {MAX_STACKED_ENCODINGS} content encodings")
    for name in reversed(names):
        if name not in _DECODERS:
            raise ValueError(f"unknown content encoding {name!r}")
        pieces, size = [], 0
        try:
            for piece in _DECODERS[name](body):
                size += len(piece)
                if size > limit:
                    raise ValueError(f"the body decompresses to more than {limit:,} bytes")
                pieces.append(piece)
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise ValueError(f"the body is not valid {name}: {error}") from None
        body = b"".join(pieces)
    return body


def _slices(body: bytes) -> Iterator[bytes]:
    return (body[start : start + _SLICE] for start in range(0, len(body), _SLICE))


def _inflate(body: bytes, window: int) -> Iterator[bytes]:
    decoder = zlib.decompressobj(window)
    for data in _slices(body):
        while data:
            if decoder.eof:
                # Another member follows, or padding.
                if not (data := data.lstrip(b"\0")):
                    break
                decoder = zlib.decompressobj(window)
            yield decoder.decompress(data, _PIECE)
            data = decoder.unused_data if decoder.eof else decoder.unconsumed_tail
    yield decoder.flush()


def _gzip(body: bytes) -> Iterator[bytes]:
    return _inflate(body, 16 + zlib.MAX_WBITS)


def _deflate(body: bytes) -> Iterator[bytes]:
    # The standard asks for a zlib header, which some servers leave out.
    wrapped = len(body) < 2 or (body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0)
    return _inflate(body, zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)


def _brotli(body: bytes) -> Iterator[bytes]:
    decoder = brotli.Decompressor()
    for data in _slices(body):
        piece = decoder.process(data, output_buffer_limit=_PIECE)
        while piece or not decoder.can_accept_more_data():
            yield piece
            if decoder.is_finished():
                break
            piece = decoder.process(b"", output_buffer_limit=_PIECE)


def _zstd(body: bytes) -> Iterator[bytes]:
    decoder = zstd.ZstdDecompressor()
    for data in _slices(body):
        while data or not (decoder.eof or decoder.needs_input):
            if decoder.eof:
                decoder = zstd.ZstdDecompressor()
            yield decoder.decompress(data, _PIECE)
            data = decoder.unused_data if decoder.eof else b""


_DECODERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
