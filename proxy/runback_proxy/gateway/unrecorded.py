"""Model calls in APIs that the proxy forwards but cannot read.

Their traffic flows as usual, so without a count and a line in the log, an empty store would be the only sign.
"""

import functools
import re
from typing import NamedTuple
from urllib.parse import unquote


class OtherApi(NamedTuple):
    """`paths` matches the end of a POST's path, and `advice` completes "To record them, …"."""

    name: str
    paths: str
    advice: str


OTHER_APIS = (
    OtherApi(
        "Gemini's own API",
        r":(generateContent|streamGenerateContent|embedContent|batchEmbedContents)|/v1\w*/interactions",
        "use an OpenAI client and Gemini's OpenAI-compatible endpoint, such as "
        "--upstream https://generativelanguage.googleapis.com/v1beta/openai",
    ),
    OtherApi(
        "Vertex AI's prediction API",
        r"(?<!/count-tokens):(rawPredict|streamRawPredict)",
        "call the model through an endpoint that speaks Chat Completions or Anthropic Messages",
    ),
    OtherApi(
        "Bedrock's own API",
        r"/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)",
        "use Bedrock's OpenAI-compatible or Anthropic-compatible endpoint with a Bedrock API key. "
        "A request signed with SigV4 cannot pass, because its signature covers the host",
    ),
    OtherApi(
        "Ollama's own API",
        r"/api/(chat|generate|embed)",
        "use an OpenAI client, with a base URL that ends in /v1",
    ),
    OtherApi(
        "Cohere's own API",
        r"/v[12]/(chat|embed)",
        "use an OpenAI client and Cohere's OpenAI-compatible endpoint",
    ),
    OtherApi(
        "the Assistants API",
        r"/threads(/[^/]+)?/runs(/[^/]+/submit_tool_outputs)?",
        "move the agent to the Responses API",
    ),
    OtherApi(
        "a text completion API",
        r"(?<!/chat)/completions|/v1/complete",
        "move the agent to Chat Completions or Anthropic Messages",
    ),
)


@functools.lru_cache(maxsize=256)
def other_api_of(path: str) -> OtherApi | None:
    """The unreadable API that a POST to this path calls a model in, whatever comes before it."""
    # A path's end tells, and searching all of a huge one would hold up other calls.
    end = unquote(path[-512:]).rstrip("/")
    return next((api for api in OTHER_APIS if re.search(f"(?:{api.paths})$", end)), None)
