from tests.released.folders import lost


def test_every_released_run_is_in_its_suites_trends_with_the_score_that_it_had(printed, ask):
    found = ask("trends suite --json")
    scores = {run["run"]: run["score"] for run in found["runs"]}
    assert scores.keys() == {run["run"] for run in ask("runs --json")}
    finished = printed["made"]["finished"]
    was = printed["store"][f"runs {finished} --json"]
    for key in ("pass_hat_k", "intervals", "verdicts", "jobs"):
        assert list(lost(was[key], scores[finished][key], key)) == []
    assert any(run["candidate"] for run in found["runs"])
    assert not all(run["finished"] for run in found["runs"])
    assert found["traffic"]["total"]["conversations"] == sum(
        job["conversations"] for job in ask("jobs --json")
    )
