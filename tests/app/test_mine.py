import json

import pytest
from aiohttp import web

import runback
from tests.support import bookshop
from tests.support.playback import completion
from tests.support.proxy import files_holding
from tests.support.strict_provider import serving_strictly

EMAIL = "planted.reader@mail.test"


@pytest.fixture
def traffic(cli, tmp_path):
    """Twelve conversations of six customers: eight cancel an order, and the last one failed."""
    lines = [bookshop.conversation(n, cancels=n <= 8, email=EMAIL) for n in range(1, 13)]
    for number, line in enumerate(lines):
        line["tags"] = [f"customer:{number // 2}"]
    lines[-1]["outcome"] = "failure"
    cli("import", bookshop.write(tmp_path / "chat.jsonl", lines))


def test_mine_warns_of_personal_data_and_failures_and_can_redact(cli, tmp_path, traffic):
    warnings = cli("mine", "--out", "plain").stderr
    assert "personal data (email)" in warnings and "failed conversations" in warnings

    done = cli("mine", "--out", "safe", "--outcome", "success", "--redact", "--json")
    assert (json.loads(done.stdout)["scenarios"], done.stderr) == (11, "")
    assert files_holding(tmp_path / "plain", EMAIL) and not files_holding(tmp_path / "safe", EMAIL)


def test_mine_lists_doubtful_tools_first_and_optional_writes_apart(cli, tmp_path):
    lines = [bookshop.conversation(n) for n in range(1, 4)]
    for line in lines:
        line["tools"] = [{"type": "function", "function": {"name": name}} for name in ("zap", "add_note")]
    cli("import", bookshop.write(tmp_path / "chat.jsonl", lines))

    listed = cli("mine", "--out", "suite").stdout.partition("depend on it:\n")[2].splitlines()
    assert [line.split(":")[0].split(maxsplit=1) for line in listed[:5]] == [
        ["unsure", "add_note, taken as optional"],
        ["unsure", "zap, taken as read"],
        ["write", "cancel_order"],
        ["optional", "add_note"],
        ["read", "zap, get_order"],
    ]
    mined = json.loads(cli("mine", "--out", "suite", "--json").stdout)
    assert (list(mined["doubts"]), mined["optional"]) == (["add_note", "zap"], ["add_note"])


def test_jobs_export_and_mine_agree_on_the_split(cli, tmp_path, traffic):
    train = [json.loads(line) for line in cli("export", "--split", "train").stdout.splitlines()]
    jobs = {job["name"]: job for job in json.loads(cli("jobs", "--json").stdout)}
    cli("mine", "--out", "suite")

    assert {name: (job["train"], job["test"]) for name, job in jobs.items()} == {
        "cancel order": (4, 4),
        "look up only": (2, 2),
    }
    assert jobs["cancel order"]["share"] == pytest.approx(8 / 12) and jobs["cancel order"]["cost"] is None
    held_out = [s for s in runback.load_suite(tmp_path / "suite").scenarios if s.split == "test"]
    assert len(held_out) == len(train) == 6 and len({scenario.cluster for scenario in held_out}) == 3
    assert not {s.tags[0] for s in held_out} & {conversation["tags"][0] for conversation in train}


def test_a_model_writes_each_brief_once(cli, tmp_path, traffic):
    asked = []

    async def model(request):
        said = (await request.json())["messages"][-1]["content"].removeprefix("Customer: ")
        asked.append(said)
        return web.json_response(completion({"content": json.dumps({"goal": f"In short: {said}"})}))

    with serving_strictly(model) as url:
        for _ in range(2):
            cli("mine", "--out", "suite", "--job", "look_up_only", "--model", "m", "--base-url", url)
    goals = [scenario.customer.goal for scenario in runback.load_suite(tmp_path / "suite").scenarios]
    assert len(asked) == len(goals) == 4 and all(goal.startswith("In short: Where is") for goal in goals)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "s", "--tag", "none"], "No conversation matches"),
        (["--out", "s", "--job", "fly"], "has the job 'fly'"),
        (["--out", "chat.jsonl"], "is a file"),
    ],
)
def test_bad_choices_are_explained_and_write_nothing(cli, tmp_path, traffic, arguments, message):
    assert message in cli("mine", *arguments, code=2).stderr
    assert not (tmp_path / "s").exists()


def test_the_split_survives_a_move_to_another_store(cli, tmp_path, traffic):
    def train(*db):
        return {json.loads(line)["id"] for line in cli("export", "--split", "train", *db).stdout.splitlines()}

    before = train()
    # Alone in a new store, half of these would go to the test side.
    (tmp_path / "train.jsonl").write_text(cli("export", "--split", "train").stdout)
    cli("import", "train.jsonl", "--db", "other.db")
    assert train("--db", "other.db") == before
