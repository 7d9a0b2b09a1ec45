import gzip
from pathlib import Path

import pytest

from runback_proxy.recorder.privacy import redactor_with
from runback_proxy.redaction.settings import KEY_FILE, KEY_VARIABLE, RedactionSettings
from tests.proxy.redaction.test_pseudonyms import KEY, RELEASED

TEXT = "(415) 555-0132 or +44 (0)20 7946 0958, call me at 555-0132"


@pytest.mark.parametrize("source", ["file", "variable"])
def test_a_released_store_goes_on_with_its_pseudonyms_and_a_new_one_does_not(tmp_path, monkeypatch, source):
    db = tmp_path / "runback.db"
    db.write_bytes(gzip.decompress((Path(__file__).parent / "6a3e04e/runback.db.gz").read_bytes()))
    if source == "file":
        (tmp_path / KEY_FILE).write_bytes(KEY)
    else:
        monkeypatch.setenv(KEY_VARIABLE, KEY.decode())
    assert redactor_with(str(db), RedactionSettings()).text(TEXT) == RELEASED[TEXT]
    assert redactor_with(str(tmp_path / "new.db"), RedactionSettings()).text(TEXT) != RELEASED[TEXT]
