"""What the supervisor tells a child."""

from msgspec import Struct

from runback_proxy.service.settings import Settings


class Orders(Struct, frozen=True):
    """`counters` and `listener` are inherited file descriptors. Only a worker has a listener."""

    settings: Settings
    counters: int
    row: int
    listener: int | None
