"""The demo's live agent: the usual tool loop on the `openai` SDK. It knows nothing of Runback."""

from datetime import datetime
from typing import Any, cast

from openai import AsyncOpenAI

from runback.demo.shop import PROMPT, TOOL_SCHEMAS, Shop
from runback_proxy.jsontext import parse_or_text

_MAX_CALLS_A_TURN = 8


class ShopAgent:
    def __init__(self, client: AsyncOpenAI, model: str, shop: Shop, now: datetime) -> None:
        self._client, self._model, self._shop = client, model, shop
        self._messages: list[Any] = [{"role": "system", "content": PROMPT.format(now=now)}]
        self.response_id = ""

    async def reply(self, text: str) -> None:
        self._messages.append({"role": "user", "content": text})
        for _ in range(_MAX_CALLS_A_TURN):
            response = await self._client.chat.completions.create(
                model=self._model, messages=self._messages, tools=cast(Any, TOOL_SCHEMAS)
            )
            self.response_id = response.id
            message = response.choices[0].message
            self._messages.append(message.model_dump(exclude_none=True))
            calls = [call for call in message.tool_calls or () if call.type == "function"]
            if not calls:
                return
            for call in calls:
                arguments = parse_or_text(call.function.arguments)
                result = self._shop.call(call.function.name, arguments if isinstance(arguments, dict) else {})
                self._messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
