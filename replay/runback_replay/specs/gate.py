"""A gate, as it is stored with a pilot or a replay."""

from typing import Literal

from msgspec import Struct


class Gate(Struct, frozen=True, omit_defaults=True):
    """A condition on an arm. `limit` is the least pass^k, or the most dollars, or times the baseline's."""

    kind: Literal["pass", "regression", "cost", "cost-ratio"]
    limit: float = 0.0
    k: int = 1

    def __str__(self) -> str:
        if self.kind == "regression":
            return self.kind
        return f"pass^{self.k}={self.limit:g}" if self.kind == "pass" else f"{self.kind}={self.limit:g}"
