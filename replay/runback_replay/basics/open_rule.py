"""How open trials count in a decision between two arms. `scoring/decision.py` applies the rule."""

from typing import Literal, TypeAlias

OpenRule: TypeAlias = Literal["alike", "worst"]
