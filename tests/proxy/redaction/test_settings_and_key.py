from concurrent.futures import ThreadPoolExecutor

import pytest

from runback_proxy.config import read_table
from runback_proxy.errors import RunbackError
from runback_proxy.redaction.settings import KEY_FILE, KEY_VARIABLE, RedactionSettings, load_key


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('patterns = ["("]', "not a regular expression"),
        ('patterns = ["a*"]', "matches empty text"),
        ('fields = ["a..b"]', "not a key"),
        ('field = ["name"]', "unknown field `field`"),
        ('fields = "name"', "Expected `array`"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, line, cause):
    path = tmp_path / "runback.toml"
    path.write_text(f"[redact]\n{line}\n")
    with pytest.raises(RunbackError, match=cause):
        read_table(path, "redact", RedactionSettings)


def test_the_key_is_made_once_and_is_private(tmp_path):
    folder = tmp_path / "store"
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(load_key, [folder] * 8))) == 1
    assert [(path.name, path.stat().st_mode & 0o777) for path in folder.iterdir()] == [(KEY_FILE, 0o600)]


def test_the_file_can_be_copied_into_the_variable(tmp_path, monkeypatch):
    key = load_key(tmp_path)
    monkeypatch.setenv(KEY_VARIABLE, (tmp_path / KEY_FILE).read_text())
    assert load_key(tmp_path / "elsewhere") == key
    assert not (tmp_path / "elsewhere").exists()


def test_a_short_key_is_refused(tmp_path):
    (tmp_path / KEY_FILE).write_text("short")
    with pytest.raises(RunbackError, match="at least 16"):
        load_key(tmp_path)


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunbackError, match=KEY_VARIABLE):
        load_key(tmp_path / "file" / "store")
