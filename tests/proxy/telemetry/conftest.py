import pytest

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.telemetry.sender import Tally, send_all
from runback_proxy.telemetry.settings import load_telemetry
from runback_proxy.telemetry.stored import StoredTraffic
from tests.support.collector import Collector


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        yield store


@pytest.fixture
def send(store, monkeypatch):
    """Records exchanges, sends all that is stored, and gives the collector with the `tally`."""

    def run(exchanges, *, content=False, collector=None):
        Recorder(store).record(exchanges)
        with collector or Collector() as collector:
            for name, value in collector.env.items():
                monkeypatch.setenv(name, value)
            collector.tally = Tally()
            bundles = StoredTraffic(store).selected(Selection())
            destination = load_telemetry(collector.url).traces
            send_all(bundles, destination, "runback", content=content, tally=collector.tally)
        return collector

    return run
