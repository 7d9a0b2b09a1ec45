"""Fixtures for tests that run trials."""

import pytest

from runback_proxy.store.store import Store
from tests.support.bike_hire import cancellation, mine_suite


@pytest.fixture(scope="session")
def cancel_suite(tmp_path_factory):
    """One scenario, in which rental R1001 is cancelled. Tests must not change it."""
    return mine_suite(tmp_path_factory.mktemp("cancel"), [cancellation("R1001")])


@pytest.fixture
def run_store(tmp_path):
    with Store.open(str(tmp_path / "runs.db"), create=True) as store:
        yield store
