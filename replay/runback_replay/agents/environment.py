"""The environment that a real agent sees: the gateway's addresses, and no provider's key."""

import os
import re
from collections.abc import Iterable

from runback_replay.gateway.addresses import PLACEHOLDER_KEY, WORLD_VARIABLE, Address
from runback_replay.variables import own_variable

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
