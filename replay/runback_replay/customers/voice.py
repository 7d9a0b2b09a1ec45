"""A model that writes a customer's messages, by one of four strategies."""

import re
from collections.abc import Sequence

from runback_proxy.messages import Message, Request
from runback_replay.customers import prompts
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.run_settings import Strategy
from runback_replay.trials.trial import Trial

_DRAFTS = 3
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_MESSAGE_LABEL = re.compile(r"(?:^|\s)[*_#]*(?:message|(?:user )?response)[*_]*:[*_]*", re.IGNORECASE)
_THOUGHT = re.compile(r"^\W*thought\W*:.*", re.IGNORECASE)
_REJECTION = re.compile(r"\W*(no|false)\b", re.IGNORECASE)


class Voice:
    """Keeps the dialogue as the model sees it: the agent is the user, and the customer the assistant."""

    def __init__(self, trial: Trial, model: ModelSettings, strategy: Strategy) -> None:
        self._trial = trial
        self._model = model
        self._strategy = strategy
        self._dialogue: list[Message] = []

    async def answer(self, instructions: str, heard: str) -> str:
        self._dialogue.append(Message.of("user", heard.strip() or "(The agent sent an empty message.)"))
        if self._strategy == "react":
            written = await self._write(f"{instructions}\n\n{prompts.THINK_FIRST}")
            said = _after_thought(written)
        else:
            said = await self._write(instructions)
            if self._strategy != "llm":
                said = await self._checked(instructions, said)
            written = said
        self._dialogue.append(Message.of("assistant", written))
        return said

    async def _checked(self, instructions: str, draft: str) -> str:
        """`verify` draws a new draft after a rejection, and `reflection` has the model repair the old one."""
        for draw in range(1, _DRAFTS):
            if await self._approves(instructions, draft):
                break
            if self._strategy == "verify":
                draft = await self._write(instructions, draw=draw)
            else:
                aside = (Message.of("assistant", draft or "(nothing)"), Message.of("user", prompts.REFLECT))
                draft = _after_thought(await self._write(instructions, aside))
        return draft

    async def _approves(self, instructions: str, draft: str) -> bool:
        conversation = "\n".join(
            f"{'Agent' if message.role == 'user' else 'Customer'}: {message.text}"
            for message in self._dialogue
        )
        question = prompts.VERIFY.format(instructions=instructions, conversation=conversation, draft=draft)
        return not _REJECTION.match(await self._ask((Message.of("user", question),)))

    async def _write(self, instructions: str, aside: Sequence[Message] = (), draw: int = 0) -> str:
        return await self._ask((Message.of("system", instructions), *self._dialogue, *aside), draw)

    async def _ask(self, messages: tuple[Message, ...], draw: int = 0) -> str:
        request = Request(self._model.api, self._trial.setup.model, messages)
        reply = await self._trial.ask("customer", self._model, request, draw=draw)
        return _THINKING.sub("", reply.choices[0].text).strip()


def _after_thought(written: str) -> str:
    """The thought may hold the whole brief, so it must not reach the agent even if the label is missing."""
    *before, message = _MESSAGE_LABEL.split(written)
    return (message if before else _THOUGHT.sub("", written)).strip()
