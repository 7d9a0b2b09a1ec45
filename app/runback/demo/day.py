"""A day in the demo's shop: its agent serves customers, and the shop's records say how each one fared."""

import asyncio
from datetime import UTC, datetime

import openai

from runback.demo.agent import ShopAgent
from runback.demo.jobs import visits
from runback.demo.shop import Shop
from runback_proxy.errors import RunbackError
from runback_proxy.traffic import Outcome

_AT_ONCE = 8


def serve_customers(base_url: str, model: str, customers: int, key: str | None = None) -> dict[str, Outcome]:
    """Each conversation's outcome, by the id of its last response."""
    try:
        return asyncio.run(_serve(base_url, model, customers, key or "none"))
    except openai.APIError as error:
        cause = str(error.body.get("message") if isinstance(error.body, dict) else error.message)
        cause = cause.replace(key, "(the key)") if key else cause
        raise RunbackError(f"The demo's agent could not use {model}: {cause}") from None


async def _serve(base_url: str, model: str, customers: int, key: str) -> dict[str, Outcome]:
    now = datetime.now(UTC)
    shop, correct = Shop(now), Shop(now)
    outcomes: dict[str, Outcome] = {}
    waiting = iter(visits(customers))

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
