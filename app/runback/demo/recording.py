"""A day in the demo's shop: its agent serves customers through the real proxy."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import openai

from runback.demo.agent import ShopAgent
from runback.demo.jobs import Visit, visits
from runback.demo.shop import Shop
from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.traffic import Outcome

DB = "runback.db"
_MARKER = ".runback-demo"
_AT_ONCE = 8


def clear(folder: Path) -> None:
    """Make the folder new. Only what an earlier demo left is ever deleted."""
    try:
        if (folder / _MARKER).exists():
            shutil.rmtree(folder)
        if folder.exists() and any(folder.iterdir()):
            raise RunbackError(f"{folder} is not empty. Give the demo a new folder with --out.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
    except OSError as error:
        raise RunbackError(f"Cannot use {folder} for the demo: {error.strerror}") from None


def record(folder: Path, upstream: str, model: str, customers: int, *, key: str = "none") -> None:
    """Record and label conversations in the store `DB` in `folder`."""
    with _proxy(folder, upstream) as base_url:
        try:
            outcomes = asyncio.run(_serve(base_url, model, key, visits(customers)))
        except openai.APIError as error:
            cause = error.body.get("message") if isinstance(error.body, dict) else None
            text = str(cause or error.message).replace(key, "(the key)") if key != "none" else cause or error
            raise RunbackError(f"The demo's agent could not use {model}: {text}") from None
    with Store.open(str(folder / DB)) as store:
        store.label(outcomes)


@contextmanager
def _proxy(folder: Path, upstream: str) -> Iterator[str]:
    """`runback serve` as a user starts it, but apart from the user's own Runback settings."""
    command = [sys.executable, "-m", "runback", "serve", "--port", "0", "--db", DB]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RUNBACK_")}
    log = folder / "serve.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment | {"RUNBACK_UPSTREAM": upstream},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            listening = re.search(r"http://\S+:\d+", process.stdout.readline() if process.stdout else "")
            if listening is None:
                process.wait()
                raise RunbackError(log.read_text().strip().removeprefix("Error: "))
            yield f"{listening[0]}/v1"
        finally:
            process.terminate()
            process.communicate()


async def _serve(base_url: str, model: str, key: str, queue: list[Visit]) -> dict[str, Outcome]:
    """Each conversation's outcome, by its last response's id: the shop knows what each customer was due."""
    now = datetime.now(UTC)
    shop, correct = Shop(now), Shop(now)
    outcomes: dict[str, Outcome] = {}
    waiting = iter(queue)

    async def desk(client: openai.AsyncOpenAI) -> None:
        for visit in waiting:
            agent = ShopAgent(client, model, shop, now)
            for turn in visit.turns:
                await agent.reply(turn)
            for tool, arguments in visit.writes:
                correct.call(tool, arguments)
            right = shop.orders_of(visit.customer) == correct.orders_of(visit.customer)
            outcomes[agent.response_id] = "success" if right else "failure"

    direct = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(base_url=base_url, api_key=key, http_client=direct) as client:
        await asyncio.gather(*(desk(client) for _ in range(_AT_ONCE)))
    return outcomes
