"""The errors that the gateway itself answers with."""

from runback_proxy import jsontext


class RejectedRequest(Exception):
    """A request that the gateway does not or cannot forward. The message is sent to the client."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def body(self) -> bytes:
        """OpenAI's error shape, in which Anthropic's SDKs also find what they look for."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": f"Runback: {self}", "type": kind, "param": None, "code": self.code}
        return jsontext.dumps({"error": error}).encode()
