"""The environment that a real agent sees: the gateway's addresses, and no provider's key."""

import os
import re
from collections.abc import Iterable

from runback_replay.gateway.addresses import PLACEHOLDER_KEY, WORLD_VARIABLE, Address
from runback_replay.variables import own_variable

_PROVIDER_KEY = re.compile(
    r"(OPENAI|ANTHROPIC|AZURE_OPENAI|OPENROUTER|GEMINI|GROQ|MISTRAL|DEEPSEEK|TOGETHER|FIREWORKS|XAI|COHERE)"
    r"_(API_KEY|ADMIN_KEY|AUTH_TOKEN|AD_TOKEN)"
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
        **({} if direct.startswith("*") else dict.fromkeys(("no_proxy", "NO_PROXY"), direct)),
        WORLD_VARIABLE: address.world_url,
        # Its traces would go to OpenAI, with a key that it no longer has.
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
