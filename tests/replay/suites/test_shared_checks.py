"""expect.yaml: one edit that holds for a whole job or suite."""

import shutil

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.basics import yamlfile
from runback_replay.grading.reissue import reissue
from runback_replay.mining.miner import mine
from runback_replay.specs.expectation import Expectation
from runback_replay.suites.shared_checks import SharedChecks
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import cancellation, hand_off, mine_suite, recording

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    dialogues = [cancellation("R1001"), cancellation("R1002"), hand_off("R1003")]
    return mine_suite(tmp_path_factory.mktemp("shared"), dialogues)


@pytest.fixture
def folder(mined, tmp_path):
    return shutil.copytree(mined, tmp_path / "suite")


def with_file(folder, text, name="expect.yaml"):
    (folder / name).write_text(text)
    return load_suite(folder, "learned")


async def verdicts(suite):
    """Of each scenario's own recording, by task."""
    scenarios = sorted(suite.scenarios, key=lambda scenario: scenario.task)
    return [(await reissue(suite, each, suite.recording(each))).grade.verdict for each in scenarios]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("all:\njobs:\n  cancel rental:\n", "pass pass pass"),
        ("all: {tell: [helmet]}", "fail fail fail"),
        ("\ufeffjobs:\r\n  Cancel_Rental:\r\n    forbid: [get_rental]\r\n", "fail fail pass"),
        ("jobs:\n  hand*: {require: [cancel_rental]}", "pass pass fail"),
        ("all: {tell: [helmet]}\njobs:\n  hand off: {skip: tell}", "fail fail pass"),
        ("all: {handoff: forbidden}", "pass pass fail"),
        ("jobs:\n  hand off: {handoff: required}\nall: {handoff: forbidden}", "pass pass pass"),
    ],
)
async def test_an_entry_holds_for_the_scenarios_that_it_covers(folder, text, expected):
    assert await verdicts(with_file(folder, text)) == expected.split()


async def test_a_skipped_state_is_not_compared_rather_than_frozen(folder):
    suite = with_file(folder, "jobs:\n  cancel rental: {skip: [state]}", "Expect.yml")
    scenario = next(each for each in suite.scenarios if each.task == "0")
    for messages in (cancellation("R1001"), [m for m in cancellation("R1001") if "cancel_r" not in str(m)]):
        assert (await reissue(suite, scenario, recording(messages))).grade.verdict == "pass"


def test_lists_are_added_to_and_one_value_replaces_another():
    own = Expectation(
        state={"a.x": [1], "a.y": 2}, tell=["one"], handoff="required", alternatives=[{"writes": []}]
    )
    added = {"state": {"a.x": [3]}, "tell": ["one", "two"], "handoff": None}
    merged = SharedChecks.model_validate(added).laid_over(own)
    assert merged == Expectation(state={"a.x": [3], "a.y": 2}, tell=["one", "two"])


@pytest.mark.parametrize("name", [name for name in Expectation.model_fields if name != "state"])
def test_every_key_of_expect_can_be_skipped(name):
    own = Expectation.model_construct(**{name: "anything"})
    key = Expectation.model_fields[name].alias or name
    assert SharedChecks(skip=[key]).laid_over(own) == Expectation()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobs:\n  cancel rentl: {}", r"line 2: jobs.cancel rentl: .* Did you mean cancel rental\?"),
        ("jobs:\n  zzz*: {}", "line 2: .* Its jobs are: cancel rental, hand off"),
        (
            "all:\n  forbid:\n  - get_rental\n  - cancel_rentl",
            r"line 4: all.forbid.1: .* mean cancel_rental\?",
        ),
        (
            "jobs:\n  hand off:\n    require:\n    - {tool: get_rental, arguments: {rental: R1}}",
            r"line 4: jobs.hand off.require.0.arguments.rental: .* mean rental_id\?",
        ),
        ("all:\n  ignore: [rental.*.depot]", r"line 2: .* mean rentals\?"),
        (
            "all:\n  arguments:\n  - {tool: cancel_rental, free: {rental: any value}}",
            r"line 3: .* rental_id\?",
        ),
        ("all:\n  forbidd: [get_rental]", "line 2: all.forbidd: unknown key"),
        ("all:\n  skip: [tel]", r"line 2: all.skip.0: .* mean tell\?"),
        ("forbid: [get_rental]", "line 1: forbid: unknown key"),
        ("all: {skip: [state]}\njobs:\n  hand off:\n    state: {a.b: 1}", "line 4: .* would not be compared"),
    ],
)
def test_a_slip_is_reported_with_its_line(folder, text, message):
    with pytest.raises(RunbackError, match=rf"expect\.yaml, {message}"):
        with_file(folder, text)


def test_the_digest_follows_the_checks_and_not_their_spelling(folder):
    before = load_suite(folder).provenance.digest
    edited = with_file(folder, "all: {tell: [helmet]}")
    assert not edited.has_digest(before)
    assert with_file(folder, "# Safety.\nall:\n  tell:\n  - helmet\n").has_digest(edited.provenance.digest)


async def test_mining_again_keeps_the_file_and_copies_none_of_it(mined, folder):
    with_file(folder, "all: {tell: [helmet]}")
    with Store.open(str(mined.parent / "traffic.db")) as store:
        mine(store, folder, Selection())
    suite = load_suite(folder)
    assert await verdicts(suite) == ["fail"] * 3
    assert not any("helmet" in str(yamlfile.read(path)) for path in suite.files.values())
