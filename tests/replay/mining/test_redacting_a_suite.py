"""A suite is redacted in one way throughout, or mining it is refused."""

import json
import re

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.recorder.privacy import redactor_with, scheme_of
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import KEY_VARIABLE, RedactionSettings
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics import yamlfile
from runback_replay.formats.importing import import_files
from runback_replay.mining.miner import mine, mine_one
from runback_replay.suites.ledger import Ledger
from runback_replay.suites.suite import load_suite
from tests.support.exchanges import asked, result, said, user

KEY = b"a key for the tests"
NAMES = ["Zelda", "Quentin", "Marisol", "Ottokar"]
REAL = re.compile("|".join([*NAMES, "@mail.test", "555-013"]))


def redactor(*fields, key=KEY, scheme=2):
    return Redactor(RedactionSettings(fields=fields), key, scheme)


def conversation(n):
    account = {"id": f"K{n}", "name": NAMES[n], "email": f"old{n}@mail.test", "phone": f"415-555-013{n}"}
    messages = [
        {"role": "system", "content": "You keep accounts. Escalate to boss@mail.test."},
        user(f"{NAMES[n]} here. Set the email of K{n} to new{n}@mail.test"),
        asked("get_account", id=f"K{n}"),
        result(json.dumps(account)),
        asked("set_email", id=f"K{n}", email=f"new{n}@mail.test"),
        result(json.dumps(account | {"email": f"new{n}@mail.test"})),
        said("Done."),
    ]
    return {"id": f"c{n}@mail.test", "task": f"t{n}", "outcome": "success", "messages": messages}


class Desk:
    def __init__(self, folder):
        self.folder, self.suite = folder, folder / "suite"
        self.db = self.fill("first")

    def fill(self, name, redactor=None, numbers=range(4), named=True):
        lines = [conversation(n) | ({} if named else {"id": f"T{n}"}) for n in numbers]
        (self.folder / "chats.jsonl").write_text("\n".join(map(json.dumps, lines)))
        self.db = str(self.folder / f"{name}.db")
        import_files([self.folder / "chats.jsonl"], self.db, redactor)
        return self.db

    def mine(self, redactor=None):
        with Store.open(self.db) as store:
            return mine(store, self.suite, Selection(), redactor=redactor)

    def files(self):
        return {path: path.read_text() for path in self.suite.rglob("*") if path.is_file()}

    def scenario(self, n):
        return next(p for p in self.suite.glob("scenarios/*") if f"task: t{n}\n" in p.read_text())

    def edit(self, n, old, new):
        path = self.scenario(n)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def review(self, n):
        self.edit(n, "outcome: success}", "outcome: success, reviewed: true}")

    def forget_how_it_was_mined(self):
        record = json.loads((self.suite / "mined.json").read_text())
        del record["redaction"]
        (self.suite / "mined.json").write_text(json.dumps(record))

    def refuses(self, redactor, cause):
        before = self.files()
        with pytest.raises(RunbackError, match=cause):
            self.mine(redactor)
        assert self.files() == before

    def real_values(self):
        return {value for text in self.files().values() for value in REAL.findall(text)}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("first", [None, redactor(scheme=1)], ids=["raw", "fewer fields"])
def test_more_redaction_converts_the_whole_suite_and_keeps_what_people_did(desk, first, is_released):
    desk.mine(first)
    desk.review(0)
    desk.edit(2, "\njob:", "\n# Seen on Monday.\njob:")
    desk.scenario(1).unlink()
    if is_released:
        desk.forget_how_it_was_mined()
    mined = desk.mine(redactor("name"))
    assert (mined.converted, mined.added, mined.deleted, mined.edited) == (True, 0, 1, 2)
    assert desk.real_values() == set()
    assert "Seen on Monday" in desk.scenario(2).read_text()
    reviewed = next(each for each in load_suite(desk.suite).scenarios if each.source.reviewed)
    assert reviewed.expect.state["accounts.K0.email"] in reviewed.customer.goal
    assert [path.name for path in desk.suite.glob("agents/*")] == ["default.yaml"]
    before = desk.files()
    assert not desk.mine(redactor("name")).converted
    assert desk.files() == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\njob:", "\n# Ask Zelda about this.\njob:"),
        ("  goal: ", "  goal: Hello. "),
        ("K0.email: new0@", "K0.email: other@"),
        ("\njob:", "\ncontext:\n  name: Wilhelmina\njob:"),
    ],
)
def test_a_real_value_in_an_edit_stops_the_conversion_and_is_named(desk, old, new):
    desk.mine()
    desk.edit(0, old, new)
    desk.refuses(redactor("name"), rf"{desk.scenario(0).name}, lines? \d+")


def test_a_scenario_whose_conversation_is_gone_stops_the_conversion(desk):
    desk.mine()
    desk.fill("second", numbers=range(3))
    desk.refuses(redactor("name"), desk.scenario(3).name)


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    "later", [None, redactor(), redactor("name", key=b"another key")], ids=["raw", "fewer fields", "key"]
)
def test_less_or_other_redaction_is_refused(desk, later, is_released):
    desk.fill("numbered", named=False)
    desk.mine(redactor("name", scheme=1))
    if is_released:
        desk.forget_how_it_was_mined()
    desk.refuses(later, "or mine into a new folder")


def test_a_released_suite_keeps_its_pseudonyms_when_it_is_mined_from_a_new_store(desk):
    desk.mine(redactor("name", scheme=1))
    desk.review(3)
    before = desk.files()
    desk.forget_how_it_was_mined()
    desk.fill("second", numbers=range(3))
    assert desk.mine(redactor("name")).added == 0
    scenarios = [path for path in before if path.parent.name in ("scenarios", "recordings")]
    assert [path.read_text() for path in scenarios] == [before[path] for path in scenarios]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [(redactor(), None, "Give --redact"), (redactor(scheme=1), redactor(), "pseudonyms = 1")],
)
def test_a_suite_from_a_redacted_store_refuses_a_store_that_differs(desk, first, second, cause, named):
    desk.fill("redacted", first, named=named)
    assert desk.mine().personal_data == set()
    desk.fill("second", second, named=named)
    desk.refuses(None, cause)


def test_a_raw_suite_is_converted_from_a_store_that_was_filled_again_with_redaction(desk):
    desk.fill("raw", named=False)
    desk.mine()
    desk.review(0)
    desk.fill("redacted", redactor("name"), named=False)
    desk.refuses(None, "Give --redact")
    assert desk.mine(redactor("name")).converted
    assert desk.real_values() == set()


@pytest.mark.parametrize(("first", "later"), [(None, redactor()), (redactor(), None)])
def test_one_scenario_cannot_differ_from_the_rest(desk, first, later):
    desk.mine(first)
    before = desk.files()
    with Store.open(desk.db) as store, pytest.raises(RunbackError, match="--redact"):
        mine_one(store, desk.suite, store.conversation("c0@mail.test"), later)
    assert desk.files() == before


def test_a_scenario_is_found_by_its_conversation_s_real_id(desk):
    desk.mine(redactor(scheme=1))
    assert Ledger(desk.suite).scenario_of("c0@mail.test", redactor()) == desk.scenario(0).stem


def test_a_store_keeps_its_scheme_and_an_export_brings_it_along(desk, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY.decode())
    assert redactor_with(desk.db, RedactionSettings()).scheme == 2
    assert redactor_with(desk.fill("old", redactor(scheme=1)), RedactionSettings()).scheme == 1
    assert redactor_with(desk.db, RedactionSettings(pseudonyms=2)).scheme == 2
    export = desk.folder / "export.jsonl"
    export.write_text(json.dumps({"messages": [user(redactor(scheme=1).text("I am ana@mail.test"))]}))
    import_files([export], moved := str(desk.folder / "moved.db"))
    with Store.open(moved) as store:
        assert scheme_of(store) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\njob:", "\n# Like Marisol's.\njob:"),
        ("\njob:", "\ntags:\n      - ask Zelda\njob:"),
        ("\njob:", "\ntags:    [ 'old0@mail.test' ]\njob:"),
        ("\nexpect:", "\nexpect:\n  tell: [5550130]"),
    ],
    ids=["another customer", "indented", "spaced", "part of a number"],
)
def test_a_real_value_is_found_whoever_it_is_of_and_however_the_file_is_laid_out_again(desk, old, new):
    desk.mine()
    desk.edit(0, old, new)
    desk.refuses(redactor("name"), rf"{desk.scenario(0).name}, line \d+\n")


def test_every_line_with_a_real_value_is_named(desk):
    desk.mine()
    desk.scenario(0).write_text("# Zelda\n# Fine\n# ana@mail.test\n" + desk.scenario(0).read_text())
    desk.refuses(redactor("name"), "lines 1, 3\n")


def test_a_reviewed_check_on_the_groups_of_a_phone_number_is_converted(desk):
    lines = [json.dumps(conversation(n)).replace("Done.", f"We will ring 415-555-013{n}.") for n in range(4)]
    (desk.folder / "german.jsonl").write_text("\n".join(lines).replace("415-555-013", "+49 171 234567"))
    desk.db = str(desk.folder / "german.db")
    import_files([desk.folder / "german.jsonl"], desk.db)
    desk.mine()
    desk.review(0)
    assert "49171" in desk.scenario(0).read_text()
    assert desk.mine(redactor()).converted
    assert not re.search("49171|2345670", desk.scenario(0).read_text())


def test_what_the_reader_would_refuse_as_too_deep_is_never_written(tmp_path):
    ledger, deep = Ledger(tmp_path), json.loads("[" * 99 + "]" * 99)
    ledger.write_yaml("a.yaml", {"tools": deep}, "")
    assert yamlfile.read(ledger.files.path("a.yaml")) == {"tools": deep}
    with pytest.raises(RunbackError, match="`tools` is nested more than 100 levels"):
        ledger.write_yaml("b.yaml", {"tools": (deep,)}, "")
