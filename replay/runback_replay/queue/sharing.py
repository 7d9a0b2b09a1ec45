"""One spending cap and one rate, kept by several processes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from runback_replay.models.client import ModelClient
from runback_replay.models.endpoint import Endpoint
from runback_replay.models.metering import Budget, MeteredCall, spend_by_caller
from runback_replay.models.settings import Limits
from runback_replay.queue.board import SpendByRun


class Share(Budget):
    """This process's part of the limits. `spent` is its own spending, in dollars."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits.max_cost)
        self.limits = limits
        self.spent = 0.0
        self.workers = 1
        self.endpoints: defaultdict[str, Endpoint] = defaultdict(lambda: _SharedEndpoint(self))
        self._unsettled: defaultdict[str, dict[str, MeteredCall]] = defaultdict(dict)

    @property
    def unsettled(self) -> SpendByRun:
        """The calls that are in no stored trial: all that would go uncounted if this process died now."""
        return {run: spend_by_caller(calls.values()) for run, calls in self._unsettled.items()}

    def hear(self, spent_by_others: float, workers: int) -> None:
        self._spent = spent_by_others + self.spent
        self.workers = max(1, workers)

    def count(self, run: str, call: MeteredCall) -> None:
        self.spent += call.cost or 0.0
        self._unsettled[run][call.id] = call

    def settle(self, run: str, calls: Iterable[MeteredCall]) -> None:
        for call in calls:
            self._unsettled[run].pop(call.id, None)


class _SharedEndpoint(Endpoint):
    def __init__(self, share: Share) -> None:
        super().__init__(share.limits.rate)
        self._share = share
        self._interval_alone = self._interval

    async def pace(self) -> None:
        self._interval = self._interval_alone * self._share.workers
        await super().pace()


def sharing_client(share: Share, run: str) -> ModelClient:
    """A client for one run's calls, within a `Share`."""
    return ModelClient(share.limits, budget=share, endpoints=share.endpoints, meter=partial(share.count, run))
