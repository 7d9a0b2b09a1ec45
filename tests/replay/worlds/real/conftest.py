import pytest

from tests.support.repair_suite import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
