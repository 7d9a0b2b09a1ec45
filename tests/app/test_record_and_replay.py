import json

from runback.demo.day import serve_customers
from runback.demo.shop import email
from tests.support.proxy import files_holding, running_proxy
from tests.support.stand_in import strict_stand_in

KEY = "sk-planted-0123456789abcdef"


def test_a_replay_through_the_proxy_is_not_taken_for_traffic(cli, tmp_path):
    with strict_stand_in() as url, running_proxy(url, tmp_path) as proxy:
        serve_customers(proxy.base_url, "stand-in-flawless", 1)
        proxy.wait_until_drained()
        cli("mine", "--out", "suite", "--db", proxy.db)
        run = cli("replay", "suite", "--base-url", proxy.base_url, "--json").stdout
    assert json.loads(run)["verdicts"]["pass"] == 4 and len(proxy.conversations()) == 1


def test_a_planted_key_and_email_reach_no_store_log_export_suite_run_or_report(cli, tmp_path):
    db, env = ["--db", "runback.db"], {"OPENAI_API_KEY": KEY}
    with strict_stand_in() as url:
        with running_proxy(url, tmp_path, "--redact") as proxy:
            serve_customers(proxy.base_url, "stand-in-flawless", 3, KEY)
        cli("export", "--out", "export.jsonl", *db)
        cli("mine", "--out", "suite", *db)
        run = cli("replay", "suite", "--base-url", url, "--trials", 1, "--json", *db, env=env).stdout
    cli("report", "--out", "report.html", *db)
    scenario = json.loads(run)["results"][0]["scenario"]
    (tmp_path / "trial.txt").write_text(run + cli("runs", "last", scenario, "1", *db).stdout)

    assert json.loads(run)["verdicts"]["pass"] == 3
    assert "find_customer(email=" in (tmp_path / "trial.txt").read_text()
    for secret in (KEY, *map(email, range(3))):
        assert files_holding(tmp_path, secret) == []
