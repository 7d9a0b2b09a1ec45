"""A team's own agent in a trial, whichever form it has."""

import asyncio
import os
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeAlias

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message
from runback_replay.agents.external import open_command, open_endpoint
from runback_replay.agents.function import load_agent, open_function
from runback_replay.agents.guest import AgentTurn, decorated
from runback_replay.basics.variables import overridden, own_variable
from runback_replay.sandbox.addresses import PLACEHOLDER_KEY, WORLD_VARIABLE, Address
from runback_replay.sandbox.server import Gateway, open_gateway
from runback_replay.sandbox.session import SandboxSession
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.trials.protocols import Agent, AgentFactory
from runback_replay.trials.trial import Trial

Replier: TypeAlias = Callable[[AgentTurn], Awaitable[object]]
Opener: TypeAlias = Callable[[SandboxSession], AbstractAsyncContextManager[Replier]]

# Words on which no agent acts, should they reach its real model and tools.
CHECK_TEXT = "This is an automatic connection check, not a customer. Take no action, and answer OK."
_SECONDS_TO_FINISH_THE_CHECK = 10
_WAY_OUT = "If that is as it should be, pass --no-gateway-check."
# The model providers and gateways that the SDKs, Pydantic AI and LiteLLM find a key for by its name alone.
_PROVIDERS = """
    AI21 AI_GATEWAY ALEPH_ALPHA ALIBABA ANTHROPIC ANYSCALE ARK AZURE AZURE_AI AZURE_INFERENCE AZURE_OPENAI
    BASETEN CEREBRAS CHUTES CLAUDE CO CODESTRAL COHERE COPILOT_GITHUB CRUSOE DASHSCOPE DEEPINFRA DEEPSEEK
    FEATHERLESS FIREWORKS FRIENDLI GEMINI GIGACHAT GITHUB_COPILOT GOOGLE GOOGLE_GENAI GOOGLE_GENERATIVE GROK
    GROQ HELICONE HEROKU_INFERENCE HF HUGGINGFACE HUGGINGFACEHUB HUGGING_FACE_HUB HYPERBOLIC INCEPTION
    LAMBDA LITELLM LITELLM_PROXY LLAMA META MINIMAX MISTRAL MODELSCOPE MOONSHOT NEBIUS NLP_CLOUD NOVITA
    NVIDIA NVIDIA_NIM OLLAMA OPENAI OPENROUTER OVHCLOUD PALM PERPLEXITY PORTKEY PPLX PYDANTIC_AI_GATEWAY
    REPLICATE SAMBANOVA TOGETHER UPSTAGE VERCEL_AI_GATEWAY VERTEX VLLM VOLCENGINE VOYAGE WATSONX XAI ZAI
    ZHIPU
"""
_PROVIDER_KEY = re.compile(
    rf"({'|'.join(_PROVIDERS.split())})(_?AI)?_((API|ADMIN|AUTH|AD|IDENTITY|OAUTH)_?)?(KEY|TOKEN)"
    r"|AWS_BEARER_TOKEN_BEDROCK",
    re.IGNORECASE,
)


class RealAgent:
    """A team's own agent in one trial: it hands the agent each turn, and notes its reply."""

    def __init__(self, session: SandboxSession, replier: Replier) -> None:
        self._session = session
        self._replier = replier
        trial, address = session.trial, session.address
        self._dialogue = [(m.role, m.text) for m in trial.setup.opening if m.text and m.role != "system"]
        recorded = trial.scenario.time or (trial.recording.started if trial.recording else None)
        self._turn = AgentTurn(
            conversation=uuid.uuid4().hex,
            text="",
            messages=[],
            now=recorded or datetime.now(UTC),
            context=dict(trial.scenario.context),
            prompt=trial.setup.prompt,
            model=session.agent.model.model or trial.setup.model or "",
            base_url=address.base_url,
            anthropic_base_url=address.root,
            api_key=PLACEHOLDER_KEY,
            world_url=address.world_url,
            mcp_url=address.mcp_url,
        )

    async def respond(self, said: str, /) -> str | None:
        trial, words = self._session.trial, await self.hear(said)
        if words is not None:
            self._dialogue.append(("assistant", words))
            trial.add(Message.of("assistant", words))
        return None if any(step.tool in trial.setup.closing for step in trial.steps) else words

    async def hear(self, said: str) -> str | None:
        self._dialogue.append(("user", said))
        messages = [{"role": role, "content": text} for role, text in self._dialogue]
        return await self._session.take_turn(self._ask(replace(self._turn, text=said, messages=messages)))

    async def _ask(self, turn: AgentTurn) -> str | None:
        words = await self._replier(turn)
        if words is not None and not isinstance(words, str):
            raise RunbackError(
                f"The agent's reply is of type {type(words).__name__}. It must be the text that the customer "
                "hears, or null (None) to end the conversation."
            )
        # Frameworks return subclasses of their own, which cannot be stored.
        return None if words is None else "".join(iter(words))


class _Arm:
    """What the trials of one agent share: above all, the proof that it uses the gateway."""

    def __init__(self, settings: RealAgentSettings, gateway: Gateway, opener: Opener) -> None:
        self._gateway = gateway
        self._opener = opener
        self._decorated = decorated if settings.form == "python" else set[str]()
        self._door = asyncio.Lock()
        self._check = settings.check
        self._rehearsed = False

    @asynccontextmanager
    async def open(self, trial: Trial) -> AsyncIterator[Agent]:
        async with self._door:
            if self._check and not self._rehearsed and self._gateway.fault is None:
                try:
                    await self._rehearse(trial)
                except RunbackError as error:
                    self._gateway.fault = error
                self._rehearsed = True
        async with (
            self._alone_until_proven(trial),
            self._gateway.session(trial, decorated=self._decorated) as session,
        ):
            async with self._opener(session) as replier:
                yield RealAgent(session, replier)
            await _count_late_calls(session)
            if self._unproven(trial) and not session.broke_down:
                self._gateway.fault = RunbackError(
                    f"The agent went through {trial.scenario.id} and offered no tool in any call to the "
                    "gateway, though its recording used tools. Its tools may have run for real, so the run "
                    f"was stopped. Point every model client at the turn's `base_url`. {_WAY_OUT}"
                )
                raise self._gateway.fault

    def _unproven(self, trial: Trial) -> bool:
        """A router's call passes the rehearsal, while the loop that holds the tools may go elsewhere."""
        if not self._check or self._gateway.tools_seen.is_set():
            return False
        return bool(trial.recording and trial.recording.actions)

    @asynccontextmanager
    async def _alone_until_proven(self, trial: Trial) -> AsyncIterator[None]:
        """If the agent does use its real tools, it does so in one conversation only."""
        if not self._unproven(trial):
            yield
            return
        await self._door.acquire()
        proof = asyncio.create_task(self._gateway.tools_seen.wait())
        proof.add_done_callback(lambda _: self._door.release())
        try:
            yield
        finally:
            proof.cancel()

    async def _rehearse(self, trial: Trial) -> None:
        """No customer's words reach an agent until it has shown that it calls the gateway."""
        async with self._gateway.session(trial, rehearsal=True) as session, self._opener(session) as replier:
            turn = asyncio.create_task(RealAgent(session, replier).hear(CHECK_TEXT))
            called = asyncio.create_task(session.called.wait())
            try:
                await asyncio.wait([turn, called], return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([turn], timeout=_SECONDS_TO_FINISH_THE_CHECK)
            finally:
                turn.cancel()
                called.cancel()
            error = turn.exception() if turn.done() else None
            if isinstance(error, RunbackError):
                raise error
            # Once it has called, it may well choke on the gateway's canned answer.
            if error and not session.called.is_set():
                raise RunbackError(f"Before its first model call, {error}")
            if not session.called.is_set():
                raise RunbackError(
                    "The agent answered a test message without calling the replay gateway. If it calls a "
                    "model somewhere else, its real tools would run, so no trial was started. Point its "
                    f"client at the turn's `base_url`. {_WAY_OUT}"
                )
            if turn.done():
                self._gateway.outworn = session.address.token


async def _count_late_calls(session: SandboxSession) -> None:
    """The trial has its verdict by now, and only what stops the whole run still matters."""
    try:
        await session.settle()
    except RunbackError:
        raise
    except Exception:
        return


@asynccontextmanager
async def open_real_agents(
    settings: RealAgentSettings, secrets: Sequence[str]
) -> AsyncIterator[AgentFactory]:
    """`secrets` names the variables that hold the run's own keys, which the agent must not see."""
    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(open_gateway(settings))
        opener: Opener
        if settings.form == "python":
            variables = agent_variables(gateway.untied, secrets)
            stack.enter_context(overridden(variables))
            agent = await load_agent(settings.entry)
            opener = lambda session: open_function(agent, session.address, variables)  # noqa: E731
        elif settings.form == "command":
            opener = partial(_open_command, secrets)
        else:
            opener = lambda session: open_endpoint(settings.entry)  # noqa: E731
        yield _Arm(settings, gateway, opener).open


def _open_command(secrets: Sequence[str], session: SandboxSession) -> AbstractAsyncContextManager[Replier]:
    return open_command(session.agent.entry, session.agent.folder, agent_variables(session.address, secrets))


def agent_variables(address: Address, key_variables: Iterable[str]) -> dict[str, str]:
    """A key is replaced and not removed, so that a `.env` file does not bring it back."""
    keys = {
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        *key_variables,
        *filter(_PROVIDER_KEY.fullmatch, os.environ),
    }
    direct = ",".join(filter(None, (own_variable("no_proxy") or own_variable("NO_PROXY"), "127.0.0.1")))
    return {
        **dict.fromkeys(keys, PLACEHOLDER_KEY),
        # The second of each pair is read first by LangChain or LiteLLM.
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), address.base_url),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), address.root),
        **({"AZURE_OPENAI_ENDPOINT": address.root} if own_variable("AZURE_OPENAI_ENDPOINT") else {}),
        **({} if direct.startswith("*") else dict.fromkeys(("no_proxy", "NO_PROXY"), direct)),
        WORLD_VARIABLE: address.world_url,
        # Its traces would go to OpenAI, with a key that it no longer has.
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
