"""Opt-in: a real model, however poor, plays both sides, and every trial ends in an explained verdict."""

import json
import os

import pytest

from tests.support.bike_hire import cancellation, hand_off, mine_suite

URL, MODEL = os.environ.get("RUNBACK_TEST_MODEL_URL"), os.environ.get("RUNBACK_TEST_MODEL")


@pytest.mark.skipif(
    not (URL and MODEL), reason="needs a model: set RUNBACK_TEST_MODEL_URL and RUNBACK_TEST_MODEL"
)
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("customer", ["llm", "script"])
def test_every_trial_with_a_real_model_ends_in_an_explained_verdict(customer, cli, tmp_path):
    suite = mine_suite(tmp_path, [cancellation("R1001"), hand_off("R1002")])
    done = cli(
        *("replay", suite, "--base-url", URL, "--model", MODEL, "--customer", customer, "--json"),
        *("--trials", 2, "--max-steps", 8, "--concurrency", 1),
        *("--param", "max_tokens=40", "--customer-param", "max_tokens=30"),
    )

    report = json.loads(done.stdout)
    print(cli("runs", "last").stdout)
    assert len(report["results"]) == 4
    assert all(trial["verdict"] != "error" and trial["reason"] for trial in report["results"])
    assert report["spend"]["customer" if customer == "llm" else "agent"]["output_tokens"] > 0
