"""A call's request, written as spans of its conversation's messages.

A request that resends the history is one span, whatever its length. Only the messages that the conversation
does not hold, such as a changed system prompt or a summary, are spelled out as digests.
"""

import msgspec

from runback_proxy.store.contents import DIGEST, split

_Piece = tuple[int, int] | bytes
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[_Piece]).decode


def pack(request: bytes, dialogue: bytes) -> bytes:
    if dialogue.startswith(request):
        return _encode([(0, len(request) // DIGEST)])
    pieces: list[_Piece] = []
    start = end = 0
    # From the end, as that is where a trimmed request and its conversation agree.
    for digest in reversed(split(request)):
        if start < end and dialogue.endswith(digest, 0, start):
            start -= DIGEST
            continue
        if start < end:
            pieces.append((start // DIGEST, end // DIGEST))
        start = end = dialogue.rfind(digest)
        if start < 0 or start % DIGEST:
            pieces.append(digest)
        else:
            end += DIGEST
    if start < end:
        pieces.append((start // DIGEST, end // DIGEST))
    return _encode(pieces[::-1])


def unpack(packed: bytes, dialogue: bytes) -> bytes:
    return b"".join(
        piece if isinstance(piece, bytes) else dialogue[piece[0] * DIGEST : piece[1] * DIGEST]
        for piece in _decode(packed)
    )
