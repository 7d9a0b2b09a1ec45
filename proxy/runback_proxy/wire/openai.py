"""What the descriptions of OpenAI's three APIs share."""

from collections.abc import Callable

from runback_proxy.messages import Verbatim
from runback_proxy.wire.description import Provider, ToolChoice

PROVIDER = Provider(
    name="openai",
    domain="openai.com",
    key_variable="OPENAI_API_KEY",
    url_variable="OPENAI_BASE_URL",
    feature_headers=("openai-beta",),
)


def encode_error(message: str) -> Verbatim:
    return {"error": {"message": message, "type": "server_error", "param": None, "code": None}}


def write_choice(choice: ToolChoice, typed: Callable[[str, Verbatim], Verbatim]) -> object:
    """`typed` makes an object from its type and its fields, which one API nests and the other does not."""
    tools = [typed("function", {"name": name}) for name in choice.names]
    if choice.forced or not tools:
        return tools[0] if tools else choice.mode
    return typed("allowed_tools", {"mode": choice.mode, "tools": tools})


def free_choice(choice: object) -> object:
    if not isinstance(choice, dict) or choice.get("type") != "allowed_tools":
        return "auto"
    nested = choice.get("allowed_tools")
    return choice | (
        {"allowed_tools": nested | {"mode": "auto"}} if isinstance(nested, dict) else {"mode": "auto"}
    )
