import json

import msgspec
import pytest
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_replay.bench.ranking import as_leaderboard, rank
from runback_replay.formats.leaderboard import PublishedScore, read_leaderboard
from runback_replay.models.settings import ModelSettings, Price
from runback_replay.runs.results import RunResults
from runback_replay.specs.run_settings import RebuiltAgentSettings
from tests.support.bike_hire import cancellation, good_agent, mine_suite, model_server, says, settings_for
from tests.support.replaying import replay

pytestmark = pytest.mark.anyio


@pytest.fixture
def run(run_store, cancel_suite):
    async def one(model, agent=good_agent, price=None, suite=cancel_suite, trials=2):
        with model_server(agent) as server:
            settings = settings_for(suite, server.url, trials=trials)
            tested = RebuiltAgentSettings(ModelSettings(base_url=server.url, model=model, price=price))
            return await replay(run_store, replace(settings, agent=tested))

    return one


async def test_runs_are_ranked_by_reliability_and_then_by_cost(run):
    runs = [
        await run("idle", lambda body: says("No."), Price(1, 1)),
        await run("unpriced"),
        await run("priced", price=Price(10, 20), trials=3),
    ]

    [board] = rank(runs).boards

    assert board.k == 2
    assert [(s.rank, s.model) for s in board.standings] == [(1, "priced"), (1, "unpriced"), (3, "idle")]
    # Five calls a trial, each of 120 tokens in and 30 out.
    assert [s.cost_per_pass for s in board.standings] == [pytest.approx(5 * 1800 / 1e6), None, None]
    assert board.standings[0].tokens_per_trial == 750


async def test_a_published_price_fills_in_only_an_unknown_one(run):
    runs = [await run("router/Acme-1"), await run("acme-1", price=Price(1, 0)), await run("acme-2")]
    published = [
        PublishedScore(model_id="acme-1", input_cost_per_million=10, output_cost_per_million=20),
        PublishedScore(model_id="acme-2", input_cost_per_million=10),
    ]

    [board] = rank(runs, published=published).boards

    assert [(s.cost_per_pass, s.published_price) for s in board.standings] == [
        (pytest.approx(600 / 1e6), False),
        (pytest.approx(9000 / 1e6), True),
        (None, False),
    ]


async def test_only_finished_runs_of_the_same_scenarios_share_a_board(run, tmp_path):
    first, other = await run("a"), await run("b", suite=mine_suite(tmp_path, [cancellation("R2002")]))

    ranking = rank([first, other, RunResults(first.run, first.trials[:1])])

    assert [[s.model for s in board.standings] for board in ranking.boards] == [["a"], ["b"]]
    assert ranking.left_out == [f"{first.run.id} is unfinished"]


def test_a_published_leaderboard_is_written_back_as_it_came(data):
    board = as_leaderboard(rank([]), [read_leaderboard(data / "leaderboard.json")])
    assert msgspec.to_builtins(board) == json.loads((data / "leaderboard.json").read_text())


async def test_the_command_keeps_published_entries_apart_and_reads_its_own_file(run, cli, tmp_path):
    await run("mine")
    entry = {"rank": 1, "model_id": "theirs", "benchmark_score": 0.9, "self_reported": True}
    (tmp_path / "public.json").write_text(json.dumps({"entries": [entry]}))

    ours, theirs = cli("leaderboard", "public.json", "--db", "runs.db", "--out", "all.json").stdout.split(
        "Published"
    )

    assert ("mine" in ours, "theirs" in ours, "not comparable" in theirs) == (True, False, True)
    entries = read_leaderboard(tmp_path / "all.json").entries
    assert [(e.model_id, e.self_reported, e.input_cost_per_million) for e in entries] == [
        ("mine", False, None),
        ("theirs", True, None),
    ]


@pytest.mark.parametrize("unknown", [None, "", " N/A ", float("nan")])
def test_an_unknown_price_is_never_zero(tmp_path, unknown):
    entry = {"model_id": "a", "input_cost_per_million": unknown, "output_cost_per_million": "0"}
    (tmp_path / "board.json").write_text(json.dumps({"entries": [entry]}))

    [read] = read_leaderboard(tmp_path / "board.json").entries

    assert (read.input_cost_per_million, read.output_cost_per_million) == (None, 0)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ({"models": []}, "not a leaderboard"),
        (
            {"entries": [{"model_id": "a"}, {"model_id": "b", "benchmark_score": "high"}]},
            "entry 2: .*benchmark_score",
        ),
        ({"entries": [{"model_id": "a", "input_cost_per_million": -1}]}, "entry 1: .*input_cost_per_million"),
    ],
)
def test_a_bad_leaderboard_is_refused_with_its_place(tmp_path, content, complaint):
    (tmp_path / "board.json").write_text(json.dumps(content))
    with pytest.raises(RunbackError, match=complaint):
        read_leaderboard(tmp_path / "board.json")
