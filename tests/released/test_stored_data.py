"""What users stored with each release opens whole. `keep.py` made the folders, and says how to add one."""

import gzip
import json
from pathlib import Path

import pytest

import runback
from tests.released.folders import DB, SPOOL, drained, lost, parse, read, serving

MINE = "mine --out suite --outcome success --json"


def losses(answers, ask, db=DB):
    return [loss for line, answer in answers.items() for loss in lost(answer, ask(line, db), f"`{line}`")]


def exported(release):
    return parse("export", (release / "export.jsonl").read_text(encoding="utf-8"))


def verdicts(run):
    return {(trial["scenario"], trial["trial"]): trial["verdict"] for trial in run["results"]}


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def keys_of(answer):
    return set().union(*answer) if isinstance(answer, list) else set(answer)


@pytest.fixture
def finished(printed):
    run = printed["store"][f"runs {printed['made']['finished']} --json"]
    assert set(verdicts(run).values()) == {"pass", "fail"}
    return run


def test_the_store_gives_every_answer_that_it_gave(release, printed, ask):
    assert losses(printed["store"] | {"export": exported(release)}, ask) == []


def test_the_postgresql_store_gives_them_too(release, printed, ask, postgres):
    import psycopg

    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((release / "postgres.sql.gz").read_bytes()))
    assert losses(printed["store"] | {"export": exported(release)}, ask, url) == []


def test_the_spool_is_recorded_into_the_old_conversations(printed, ask, model_url):
    agents = names("suite/agents")
    with serving("serve", "--port", "0", "--db", DB, "--upstream", model_url) as proxy:
        assert drained(proxy) == printed["spool"]["counts"]
    assert losses(printed["spool"]["printed"], ask) == []
    assert not list(Path(SPOOL).glob("*.spool*"))
    ask(MINE)
    assert names("suite/agents") == agents


def test_the_suite_replays_to_the_same_verdicts(finished, ask, model_url):
    loaded = runback.load_suite("suite").scenarios
    assert {scenario.id for scenario in loaded} == {scenario for scenario, _ in verdicts(finished)}
    again = ask(f"replay suite -k 2 --customer script --seed 1 --base-url {model_url} --json")
    assert verdicts(again) == verdicts(finished)
    assert again.keys() >= finished.keys()


def test_mining_again_keeps_the_edits_and_adds_nothing(moved_in, printed, finished, ask, model_url):
    folders = ("suite/scenarios", "suite/agents", "suite/prompts", "suite/recordings")
    before, edited = [names(folder) for folder in folders], Path(printed["made"]["edited"])
    ask(MINE)
    assert [names(folder) for folder in folders] == before
    assert not Path(printed["made"]["deleted"]).exists()
    assert edited.read_text().startswith("# Edited.\n")
    again = ask(f"replay suite -k 2 --customer script --base-url {model_url} --json")
    assert verdicts(again) == verdicts(finished)
    assert verdicts(again)[edited.stem, 1] == "fail"


def test_the_half_finished_run_resumes(moved_in, printed, finished, ask):
    run = printed["made"]["half"]
    half = printed["store"][f"runs {run} --json"]
    assert 0 < len(half["results"]) < half["planned"]
    whole = ask(f"replay --resume {run} --max-cost 10 --json")
    assert (whole["run"], whole["status"]) == (run, finished["status"])
    assert verdicts(whole) == verdicts(finished)
    earlier = [trial for trial in whole["results"] if (trial["scenario"], trial["trial"]) in verdicts(half)]
    assert lost(half["results"], earlier) == []


def test_the_pilot_reports_in_every_format(release, printed, cli, project):
    files = [f"new.{ending}" for ending in ("json", "html", "md", "xml")]
    cli("report", printed["made"]["pilot"], "--db", DB, *(f"--out={file}" for file in files))
    assert lost(read(release / "report.json"), read(project / "new.json")) == []
    assert all("mini" in Path(file).read_text(encoding="utf-8") for file in files)


def test_the_export_imports_whole(release, ask):
    ask("import export.jsonl --json", "new.db")
    assert lost(exported(release), ask("export", "new.db")) == []


def test_commands_that_write_print_the_same_keys(printed, ask):
    for line, answer in printed["changes"].items():
        assert keys_of(ask(line)) >= keys_of(answer), line


@pytest.mark.parametrize("new", ['{"a": [1, 2.5]}', '{"a": [1], "b": 0}', '{"a": [true, 2.5], "b": 0}'])
def test_the_comparison_sees_a_loss_and_allows_a_new_key(new):
    old = {"a": [1, 2.5], "b": 0}
    assert len(lost(old, json.loads(new))) == 1
    assert lost(old, old | {"c": 1}) == []
