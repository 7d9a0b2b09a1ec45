"""One spending cap and one rate, kept by several processes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from runback_proxy.messages import Api
from runback_replay.models.budget import Budget
from runback_replay.models.client import ModelClient, Response
from runback_replay.models.endpoint import Endpoint
from runback_replay.models.metering import Caller, MeteredCall, spend_by_caller
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.queue.board import SpendByRun

Meter = Callable[[MeteredCall], None]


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


class SharingClient(ModelClient):
    """One run's calls, within a `Share`."""

    def __init__(self, share: Share, run: str) -> None:
        super().__init__(share.limits)
        self._budget = self._share = share
        self._endpoints = share.endpoints
        self._run = run

    async def send(
        self,
        settings: ModelSettings,
        api: Api,
        model: str | None,
        body: bytes,
        *,
        caller: Caller,
        meter: Meter | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        def count(call: MeteredCall) -> None:
            self._share.count(self._run, call)
            if meter:
                meter(call)

        return await super().send(settings, api, model, body, caller=caller, meter=count, headers=headers)
