"""Decoding requests without decoding again what an agent resends on every call: its history and its tools."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from runback_proxy.messages import Api, Message, Request
from runback_proxy.store.contents import digest_of
from runback_proxy.wire import codec
from runback_proxy.wire.credentials import without_credentials

# Twice this is remembered at most, besides the decoded forms.
_GENERATION_BYTES = 4 << 20
_ENTRY_BYTES = 300

_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_entries = msgspec.json.Decoder(list[Raw]).decode
_encode = msgspec.json.Encoder().encode


class Digested(NamedTuple):
    """A request with the digests of its messages, tools and parameters."""

    request: Request
    messages: list[bytes]
    tools: bytes | None
    parameters: bytes | None


class RequestReader:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        # From bytes to what they decode to, so nothing that happens to the database can make it stale.
        self._recent: dict[tuple[Api, bytes], Digested] = {}
        self._older: dict[tuple[Api, bytes], Digested] = {}
        self._size = 0

    def read(self, api: Api, body: bytes, headers: Mapping[str, str]) -> Digested:
        """Raises `ValueError` for a body that cannot be decoded."""
        read = self._read(api, body)
        if not (from_headers := codec.header_parameters(api, headers)):
            return read
        parameters = read.request.parameters | from_headers
        request = replace(read.request, parameters=parameters)
        return read._replace(request=request, parameters=digest_of(parameters, self._secret))

    def _read(self, api: Api, body: bytes) -> Digested:
        if key := codec.APIS[api].message_list:
            try:
                return self._piecemeal(api, body, key)
            except (ValueError, KeyError, RecursionError):
                pass  # The whole body is either unusual JSON that can be read, or gets a better error.
        return self._whole(api, body)

    def _whole(self, api: Api, body: bytes) -> Digested:
        request = without_credentials(codec.decode_request(api, body))
        return Digested(
            request,
            [digest_of(message, self._secret) for message in request.messages],
            digest_of(request.tools, self._secret) if request.tools else None,
            digest_of(request.parameters, self._secret) if request.parameters else None,
        )

    def _piecemeal(self, api: Api, body: bytes, key: str) -> Digested:
        fields = _fields(body)
        entries = _entries(fields[key])
        fields[key] = Raw(b"[]")
        rest = self._remembered(api, _encode(fields))
        messages: list[Message] = [*rest.request.messages]
        digests = [*rest.messages]
        alone = b'{"%b":[%%b]}' % key.encode()
        for entry in entries:
            piece = self._remembered(api, alone % entry)
            messages += piece.request.messages
            digests += piece.messages
        return Digested(replace(rest.request, messages=tuple(messages)), digests, rest.tools, rest.parameters)

    def _remembered(self, api: Api, body: bytes) -> Digested:
        key = api, body
        found = self._recent.get(key)
        if found is None:
            found = self._older.get(key) or self._whole(api, body)
            if len(body) < _GENERATION_BYTES // 8:
                self._recent[key] = found
                self._size += len(body) + _ENTRY_BYTES
            if self._size > _GENERATION_BYTES:
                self._older, self._recent, self._size = self._recent, {}, 0
        return found
