import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.support import bookshop

SUCCESSES = Selection(outcome="success")


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        add(store, tmp_path, [bookshop.conversation(n, cancels=n < 4) for n in range(1, 6)])
        yield store


@pytest.fixture
def folder(store, tmp_path):
    mine(store, tmp_path / "suite", SUCCESSES)
    return tmp_path / "suite"


def add(store, tmp_path, conversations):
    store.add(read_conversations(bookshop.write(tmp_path / "chat.jsonl", conversations)))


def scenario_of(folder, number):
    suite = load_suite(folder)
    scenario = next(s for s in suite.scenarios if f"B{number}" in s.customer.script[0])
    return scenario, suite.files[scenario.id]


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_scenario_gets_back_its_own_prompt_and_a_new_prompt_keeps_its_context(folder):
    suite, (scenario, _) = load_suite(folder), scenario_of(folder, 2)
    assert scenario.job == "cancel order"
    assert suite.setup(scenario).prompt == bookshop.PROMPT.format(day="2026-03-02", who="u2")
    assert suite.setup(scenario, "Be curt.").prompt == "Be curt.\n\nToday is 2026-03-02.\nSigned in: u2"
    assert {tool.name for tool in suite.setup(scenario).tools} == {"get_order", "cancel_order"}


def test_mining_the_same_traffic_again_changes_nothing(store, folder):
    before = contents(folder)
    assert mine(store, folder, SUCCESSES).added == 0
    assert contents(folder) == before


def test_mining_again_keeps_edits_comments_and_deletions_and_updates_the_rest(store, folder, tmp_path):
    (edited, path), (_, unwanted) = scenario_of(folder, 1), scenario_of(folder, 2)
    change(path, "cancelled", "refunded")
    change(path, "expect:", "expect:  # what should have happened")
    change(folder / "prompts" / "default.md", "Be brief", "Be warm")
    unwanted.unlink()
    store.label({edited.source.conversation: "failure"})
    add(store, tmp_path, [bookshop.conversation(9)])

    mined = mine(store, folder, SUCCESSES)

    assert (mined.added, mined.edited, mined.deleted) == (1, 1, 1)
    assert "refunded" in path.read_text() and "expect:  # what should have happened" in path.read_text()
    assert scenario_of(folder, 1)[0].source.outcome == "failure"
    assert not unwanted.exists()
    prompt = load_suite(folder).setup(scenario_of(folder, 9)[0]).prompt
    assert prompt == bookshop.PROMPT.format(day="2026-03-09", who="u9").replace("Be brief", "Be warm")


def test_a_corrected_tool_is_kept_and_reaches_the_scenarios_that_nobody_reviewed(store, folder):
    reviewed, path = scenario_of(folder, 1)
    change(path, "outcome: success", "outcome: success, reviewed: true")
    change(folder / "tools.yaml", "kind: write", "kind: read")

    assert mine(store, folder, SUCCESSES).tools["cancel_order"] == "read"

    assert scenario_of(folder, 1)[0].expect == reviewed.expect
    assert reviewed.expect.state and not scenario_of(folder, 2)[0].expect.state


def test_without_its_ledger_a_suite_loses_no_edit(store, folder):
    _, path = scenario_of(folder, 1)
    change(path, "cancelled", "refunded")
    edited = path.read_text()
    (folder / "mined.json").unlink()
    mine(store, folder, SUCCESSES)
    assert path.read_text() == edited and len(load_suite(folder).scenarios) == 5


def test_a_suite_checked_out_on_windows_is_the_same_suite(store, folder):
    digest = load_suite(folder).provenance.digest
    for path, data in contents(folder).items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    assert load_suite(folder).provenance.digest == digest
    assert mine(store, folder, SUCCESSES).edited == 0


def test_a_broken_edit_stops_mining_and_is_left_as_it_is(store, folder):
    _, path = scenario_of(folder, 1)
    change(path, "customer:", "customer: [")
    broken = path.read_text()
    with pytest.raises(RunbackError, match=rf"{path.name}, line \d+: invalid YAML"):
        mine(store, folder, SUCCESSES)
    assert path.read_text() == broken


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("expect:", "expected:", r"line \d+: expected: unknown key"),
        ("version: 2", "version: 2\nagent: ../../x", r"agent: string should match"),
        ("version: 2", "version: 2\nagent: other", r"there is no .*other.yaml"),
    ],
)
def test_a_mistake_in_a_scenario_is_named(folder, old, new, message):
    change(scenario_of(folder, 1)[1], old, new)
    with pytest.raises(RunbackError, match=message):
        load_suite(folder)


def test_a_copied_scenario_needs_an_id_of_its_own(folder):
    _, path = scenario_of(folder, 1)
    path.with_name("copy.yml").write_text(path.read_text())
    with pytest.raises(RunbackError, match="is also used by"):
        load_suite(folder)


def test_a_customer_named_only_in_the_prompt_is_the_same_customer(tmp_path):
    lines = [bookshop.conversation(n) for n in (11, 12, 13)]
    for line, customer in zip(lines, ["u11", "u12", "u11"], strict=True):
        line["messages"][0]["content"] = f"Example user: u999.\nSigned-in customer: Bo ({customer}7)."
    lines[2]["messages"][2:] = [{"role": "assistant", "content": "We open at nine."}]
    with Store.open(str(tmp_path / "runback.db"), create=True) as store:
        add(store, tmp_path, lines)
        mine(store, tmp_path / "suite", SUCCESSES)
    first, second, third = (scenario_of(tmp_path / "suite", n)[0] for n in (11, 12, 13))
    assert first.cluster == third.cluster != second.cluster
