import json
import shutil
from pathlib import Path

import pytest
from aiohttp import web

from runback_replay.basics import yamlfile
from tests.support import parcel_desk
from tests.support.parcel_desk import action, command, redirection
from tests.support.proxy import files_holding
from tests.support.servers import serving

DEPOTS = ["Hill Depot", "Hill Depot", "Hill Depot", "Moor Depot"]
HOURS = {"opens": "08:00", "closes": "17:00"}
DB = ("--db", "runback.db")


@pytest.fixture(scope="module")
def mined(tmp_path_factory):
    """Four scenarios on the test side, none of whose recordings asked for a depot's hours."""
    folder = tmp_path_factory.mktemp("parcels")
    dialogues = {f"move-{n}": redirection(1020 + n, depot) for n, depot in enumerate(DEPOTS)}
    for n, depot in enumerate(["Dock Depot", "Mill Depot"]):
        hours = action("get_opening_hours", {"depot": depot}, HOURS | {"opens": f"0{n + 6}:00"})
        dialogues[f"hours-{n}"] = redirection(1030 + n, depot, *hours)
    db = ("--db", folder / "runback.db")
    command("import", parcel_desk.write_traffic(folder / "chat.jsonl", dialogues), *db)
    command("mine", folder / "suite", *db)
    parcel_desk.edit_scenarios(folder / "suite", [f"move-{n}" for n in range(4)], split="test")
    parcel_desk.edit_scenarios(folder / "suite", ["hours-0", "hours-1"], split="train")
    return folder


@pytest.fixture
def desk(mined, tmp_path, monkeypatch):
    """Gives the flags of a run of two trials, and the count of the model's calls."""
    shutil.copytree(mined, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with parcel_desk.stand_in() as (url, served):
        yield ["suite", "--base-url", url, "--customer", "script", "-k", "2", *DB], served


def replay(desk, model="careful"):
    return command("replay", *desk[0], "--split", "test", "--model", model, "--json")


def answers(*depots, result=HOURS, **fields):
    entries = [
        {"tool": "get_opening_hours", "arguments": {"depot": d}, "result": result, **fields} for d in depots
    ]
    Path("answers.yaml").write_text(yamlfile.dump({"version": 2, "answers": entries}))
    return "--answers", "answers.yaml"


def verdicts(report, arm):
    return {verdict: n for verdict, n in report["arms"][arm]["score"]["verdicts"].items() if n}


def test_gaps_are_ranked_and_a_filled_in_file_redoes_only_their_trials(desk):
    assert "runback gaps" in command("replay", *desk[0], "--split", "test", "--model", "careful")
    found = command("gaps", "last", *DB, "--template", "answers.yaml", "--json")
    assert [(gap["arguments"]["depot"], gap["left_open"]) for gap in found["gaps"]] == [
        ("Hill Depot", 3),
        ("Moor Depot", 1),
    ]
    assert "may hold answers" in command("gaps", "last", *DB, "--template", "answers.yaml", code=2)
    assert "is filled in" in command("gaps", "last", *DB, "--answers", "answers.yaml", code=2)

    filled = Path("answers.yaml").read_text().replace("result: null", f"result: {json.dumps(HOURS)}", 1)
    Path("answers.yaml").write_bytes(b"\xef\xbb\xbf" + filled.replace("\n", "\r\n").encode())
    done = command("gaps", "last", *DB, "--answers", "answers.yaml", "--json")
    assert (done["open_before"], done["redone"], done["open"]) == (4, 3, 1)
    assert [gap["arguments"]["depot"] for gap in done["gaps"]] == ["Moor Depot"]
    assert command("gaps", "last", *DB, "--rerun", "--json")["redone"] == 0


def test_every_arm_goes_on_from_the_gap_whatever_its_verdict_and_each_call_is_counted(desk):
    arms = ["--arm=careful:model=careful", "--arm=rash:model=rash"]
    before = command("pilot", *desk[0], *arms, "--json")
    assert verdicts(before, "careful") == {"pass": 4, "inconclusive": 4}
    assert verdicts(before, "rash") == {"pass": 8}
    calls = desk[1]["calls"]

    # One arm's id stands for the pilot.
    after = command("gaps", before["arms"]["careful"]["run"], *DB, *answers(*DEPOTS), "--json")["report"]
    assert verdicts(after, "careful") == {"pass": 8}
    # Started afresh, some of these trials would not have looked up the hours, and would have passed.
    assert verdicts(after, "rash") == {"pass": 4, "fail": 4}
    assert desk[1]["calls"] - calls == 8 * 2
    assert sum(arm["spend"]["agent"]["calls"] for arm in after["arms"].values()) == desk[1]["calls"]
    assert after["arms"]["careful"]["costs"]["calls"] == 3.5
    assert after["arms"]["careful"]["sources"]["supplied"] == 4
    assert after["suite"]["digest"] != before["suite"]["digest"]


def test_a_round_that_is_cut_short_resumes_and_loses_no_call(desk):
    run = command("replay", *desk[0], "--split", "test", "--model", "rash", "--price", "1,1", "--json")
    cap = run["spend"]["agent"]["cost"] + 1e-5
    command("gaps", "last", *DB, *answers(*DEPOTS), "--max-cost", cap, "--concurrency", 1, code=3)
    assert command("runs", run["run"], *DB, "--json")["spend"]["agent"]["calls"] == desk[1]["calls"]
    whole = command("replay", "--resume", "last", "--max-cost", 10, *DB, "--json")
    assert whole["verdicts"]["fail"] == 4 and whole["spend"]["agent"]["calls"] == desk[1]["calls"]


def test_answers_outlive_mining_and_an_older_run_can_catch_up(desk):
    first = replay(desk)
    command("gaps", "last", *DB, *answers(*DEPOTS), "--only-keep")
    command("mine", "suite", *DB)
    assert replay(desk)["verdicts"]["pass"] == 8
    assert "--rerun" in command("replay", "--resume", first["run"], *DB, code=2)
    assert command("gaps", first["run"], *DB, "--rerun", "--json")["open"] == 0

    Path("suite/gaps.yaml").unlink()
    assert command("gaps", first["run"], *DB, "--rerun", "--json")["open"] == 4


def test_a_run_is_not_redone_on_a_suite_that_was_edited(desk):
    replay(desk)
    parcel_desk.edit_scenarios(Path("suite"), ["move-0"], expect={})
    assert "has changed since" in command("gaps", "last", *DB, *answers(*DEPOTS), code=2)
    assert not Path("suite/gaps.yaml").exists()


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"tool": "get_opening_hour"}, "line 3: answers.0.tool: the suite has no such tool. Did you mean"),
        ({"tool": "redirect_parcel"}, "only a read can be answered"),
        ({"scenarios": ["nowhere"]}, "has no scenario nowhere"),
        ({"reslt": 1}, "answers.0.reslt: unknown key"),
    ],
)
def test_an_answer_that_could_never_be_used_is_refused(desk, fields, said):
    replay(desk, "plain")
    assert said in command("gaps", "last", *DB, *answers("Hill Depot", **fields), code=2)


def test_a_backend_is_asked_only_for_known_reads_and_its_secrets_are_not_kept(desk, monkeypatch):
    token, heard = "a-made-up-token-of-the-replica", []
    private = {"manager": "ana@depot.test", "api_key": "made-up-key", "echo": token}

    async def replica(request):
        heard.append((request.path, (await request.json()).get("tool")))
        return web.json_response({"result": HOURS | private})

    replay(desk)
    monkeypatch.setenv("REPLICA_TOKEN", token)
    with serving(replica) as url:
        Path("runback.toml").write_text(
            f'[world]\nbackend = "{url}"\ntoken_env = "REPLICA_TOKEN"\n[redact]\n'
        )
        tools = Path("suite/tools.yaml").read_text()
        doubted = yamlfile.edit(
            Path("suite/tools.yaml"), {("tools", "get_opening_hours", "doubt"): "it may book"}
        )
        Path("suite/tools.yaml").write_text(doubted)
        assert "may not be a read" in command("gaps", "last", *DB, "--world", url, "--only-keep")
        assert heard == []
        Path("suite/tools.yaml").write_text(tools)
        assert command("gaps", "last", *DB, "--world", url, "--json")["open"] == 0
    assert set(heard) == {("/reset", None), ("/call", "get_opening_hours")}
    assert files_holding(Path("suite"), "17:00") and files_holding(Path("suite"), "@redacted.example")
    assert not [secret for secret in private.values() if files_holding(Path("suite"), secret)]
    assert "Cannot use the backend" in command(
        "gaps", replay_without_answers(desk), *DB, "--world", url, code=2
    )


def replay_without_answers(desk):
    Path("suite/gaps.yaml").unlink()
    return command("replay", *desk[0], "--world", "learned", "--model", "careful", "--json")["run"]


def test_a_trial_that_a_person_decided_is_not_run_again(desk):
    replay(desk)
    command("settle", "last", command("settle", *DB, "--json")[0]["handle"], "fail", *DB)
    assert command("gaps", "last", *DB, *answers(*DEPOTS), "--json")["redone"] == 3
    assert command("score", "last", *DB, "--json")["people"]["settled"] == 1


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([{"arguments": {"depto": "Hill Depot"}}], "has no argument depto. Did you mean depot?"),
        ([{}, {"result": {"opens": "09:00"}}], "an earlier entry gives another result"),
        (
            [{"tool": "get_parcel", "arguments": {}, "result": "TODO"}],
            "not in the form of get_parcel's results",
        ),
    ],
)
def test_an_answer_that_the_backend_could_not_have_given_is_refused(desk, entries, message):
    replay(desk)
    entry = {"tool": "get_opening_hours", "arguments": {"depot": "Hill Depot"}, "result": HOURS}
    Path("answers.yaml").write_text(yamlfile.dump({"version": 2, "answers": [entry | e for e in entries]}))
    assert message in command("gaps", "last", *DB, "--answers", "answers.yaml", code=2)
    assert not Path("suite/gaps.yaml").exists()


def test_an_answer_to_no_gap_is_kept_with_a_warning(desk):
    replay(desk)
    assert "Check the arguments" in command("gaps", "last", *DB, *answers("Hil Depot"), "--only-keep")
