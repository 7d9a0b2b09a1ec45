import pytest

from runback_proxy.store.store import Store
from tests.support.web import cancellations, running_app


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        store.add(cancellations(3))
        yield store


@pytest.fixture
def suite(tmp_path):
    return tmp_path / "suite"


@pytest.fixture
def app(store, suite):
    with running_app(store.name, suite) as client:
        yield client
