"""A response, held in memory until its end."""

import zlib

_BLOCK_BYTES = 4096


class HeldBody:
    """Events repeat their envelope for every token, so a long stream compresses well while it waits."""

    def __init__(self) -> None:
        self.size = 0
        self._blocks: list[bytes] = []
        self._recent = bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._recent += chunk

    def shrink(self) -> None:
        # More than a few blocks at once is a burst, such as an image, which would only hold up other calls.
        if _BLOCK_BYTES <= len(self._recent) <= 64 * _BLOCK_BYTES:
            self._blocks.append(zlib.compress(self._recent, 1))
            self._recent = bytearray()

    def whole(self) -> bytes:
        return b"".join([*map(zlib.decompress, self._blocks), self._recent])
