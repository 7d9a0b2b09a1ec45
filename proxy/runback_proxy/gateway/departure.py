"""Cancelling a request's work when its client leaves."""

import asyncio

from starlette.types import Receive

# Listening takes a task, which a call that is over by this time never pays for.
_DELAY_SECONDS = 0.02


class DepartureWatch:
    """A block that is cut short, without an exception, when the client disconnects."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._listener: asyncio.Task[None] | None = None
        self._left = False

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._timer = task.get_loop().call_later(_DELAY_SECONDS, self._start_listening)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self._timer.cancel()
        if self._listener:
            self._listener.cancel()
        return self._left and kind is asyncio.CancelledError and self._task.uncancel() == 0

    def _start_listening(self) -> None:
        self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._left = True
        self._task.cancel()
