import json
import random
import unicodedata

import pytest

from runback_proxy.messages import Message, ToolResult
from runback_proxy.store.search import bring_up_to_date
from runback_proxy.store.search_text import first_match, fold
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation

SPELLINGS = [
    ("MÜLLER", json.dumps({"name": "Müller"})),
    ("Jürgen", json.dumps({"body": json.dumps({"inner": json.dumps("Jürgen")})})),
    ("Zoë", json.dumps(unicodedata.normalize("NFD", "Zoë"))),
    (unicodedata.normalize("NFD", "José"), '"Jos\\u00C9"'),
    ("AT&T", '"AT\\u0026T"'),
    ("a/b", '"a\\/b"'),
    ('said "no"', json.dumps('said "no"')),
    ("🚲 hire", json.dumps("🚲 hire")),
    ("k4000", "Ｋ４０００"),
    ("C:\\new", "C:\\new"),
    ("D:\\tmp", json.dumps("D:\\tmp")),
]


def result(text):
    return Message("tool", (ToolResult("1", text),))


@pytest.mark.parametrize("indexed", [False, True])
def test_a_phrase_is_found_however_it_was_spelled(tmp_path, indexed):
    with Store.open(str(tmp_path / "a.db"), create=True) as store:
        store.add(Conversation(id=str(n), messages=(result(text),)) for n, (_, text) in enumerate(SPELLINGS))
        if indexed:
            bring_up_to_date(store.database)
        for number, (phrase, _) in enumerate(SPELLINGS):
            assert [each.id for each in store.summaries(Selection(search=phrase))] == [str(number)], phrase


def test_the_match_is_the_text_that_was_found():
    chance = random.Random(0)
    for _ in range(300):
        words = chance.choices(["ß", "ü", "u\u0308", "İ", "ﬁ", "🚲", "a", '"', "\n", "注", " "], k=40)
        start = chance.randrange(37)
        phrase, text = "".join(words[start : start + 3]), "".join(words)
        for _ in range(chance.randrange(3)):
            text = json.dumps(text)
        assert fold(phrase) in fold(first_match([result(text)], phrase).found)
    match = first_match([result(json.dumps({"street": "Große Straße", "name": "Müller"}))], "müller")
    assert (match.place, match.before[-4:], match.found, match.after) == ("Result", '": "', "Müller", '"}')
