"""A person who plays the customer. It all goes to standard error, so that `--json` stays clean."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future

from runback.cli.terminal import console
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import printable
from runback_replay.specs.scenario import Scenario


class TerminalPerson:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._spoken = False

    def begin(self, scenario: Scenario, number: int, /) -> None:
        self._spoken = False
        brief = scenario.customer
        self._show(
            f"\n{scenario.id}, trial {number}. You are the customer; an empty line ends the trial.", "bold"
        )
        self._show(f"Goal: {brief.goal}")
        for line in (*brief.facts, *brief.preferences):
            self._show(f"  - {line}")

    async def answer(self, heard: str | None, /) -> str:
        if heard is not None:
            self._show(f"\nagent> {heard}", "green")
        self._console.print("\nyou> ", end="", style="bold cyan")
        line = await asyncio.wrap_future(_read_line())
        if not line and not self._spoken:
            # With no one left to type, the agent would fail every remaining trial.
            raise RunbackError("The input ended before the last trial.")
        self._spoken = True
        return line.strip()

    def _show(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)


def _read_line() -> "Future[str]":
    """In a daemon thread, which unlike an executor's does not hold up the exit after Ctrl-C."""
    future: Future[str] = Future()
    future.set_running_or_notify_cancel()

    def read() -> None:
        line = b""
        while not line.endswith(b"\n") and (byte := os.read(sys.stdin.fileno(), 1)):
            line += byte
        future.set_result(line.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()
    return future
