"""A program written against a release keeps working: all that `surface.json` lists is still accepted."""

import importlib.util
import math
from pathlib import Path

import httpx
import pytest

from tests.released import surface
from tests.released.folders import DB, read, serving

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def released(release):
    return read(release / "surface.json")


@pytest.fixture
def settings(project, model_url, monkeypatch):
    """The sample settings files, which between them use every released key."""
    for path in Path("settings").glob("*.toml"):
        path.write_text(path.read_text().replace("MODEL_URL", model_url))
    monkeypatch.setenv("SHOP_KEY", "a-made-up-key")
    monkeypatch.setenv("SHOP_DATABASE", "shop.db")


def narrowed(old, new):
    """The ways in which a flag or an argument takes less than it did."""
    if new is None:
        return ["is gone"]
    old, new = surface.USUAL | old, surface.USUAL | new

    def bound(described, side, otherwise):
        return otherwise if described[side] is None else described[side]

    faults = {
        "changed whether it takes a value": new["takes_value"] != old["takes_value"],
        "became required": new["required"] > old["required"],
        "no longer repeats": new["repeats"] < old["repeats"],
        "lost a choice": new["choices"] and not (old["choices"] and {*old["choices"]} <= {*new["choices"]}),
        "lost its variable": not {*(old["env"] or ())} <= {*(new["env"] or ())},
        "has a higher minimum": bound(new, "min", -math.inf) > bound(old, "min", math.inf),
        "has a lower maximum": bound(new, "max", math.inf) < bound(old, "max", -math.inf),
    }
    return [fault for fault, found in faults.items() if found]


def assert_takes_the_same_calls(name, old, new):
    if old is None:
        return
    now = {parameter["name"]: parameter for parameter in new}
    for place, was in enumerate(old):
        where = f"{name}({was['name']})"
        if was["kind"] in POSITIONAL:
            assert place < len(new) and new[place]["kind"] in POSITIONAL, where
        if was["kind"] == "POSITIONAL_OR_KEYWORD":
            assert new[place]["name"] == was["name"], where
        kept = now.pop(new[place]["name"] if was["kind"] in POSITIONAL else was["name"], None)
        assert kept and kept["kind"] in (was["kind"], "POSITIONAL_OR_KEYWORD"), where
        assert kept["required"] <= was["required"], where
    assert [added for added in now if now[added]["required"]] == [], name


def test_every_command_flag_and_argument_is_still_taken(released):
    commands, faults = surface.commands(), []
    assert commands.keys() >= released["commands"].keys()
    for name, old in released["commands"].items():
        was, now = (each["flags"] | dict(enumerate(each["arguments"])) for each in (old, commands[name]))
        faults += [f"{name} {key} {fault}" for key in was for fault in narrowed(was[key], now.get(key))]
        faults += [
            f"{name} now requires {key}" for key in now.keys() - was.keys() if now[key].get("required")
        ]
    assert faults == []


def test_the_python_names_take_the_same_calls(released):
    names = surface.python_names()
    assert names.keys() >= released["python"].keys()
    for name, old in released["python"].items():
        assert_takes_the_same_calls(name, old, names[name])


def test_what_the_examples_import_is_where_it_was(released):
    for module, names in released["examples"].items():
        for name, old in names.items():
            thing = getattr(importlib.import_module(module), name)
            assert_takes_the_same_calls(f"{module}.{name}", old, surface.signature(thing))


def test_the_pytest_plugin_has_its_options(released):
    assert surface.pytest_options().items() >= released["pytest"].items()


def test_the_proxy_takes_its_settings_and_has_its_routes(settings, ask, monkeypatch):
    token = "a-made-up-token-for-this-test"
    monkeypatch.setenv("RUNBACK_TOKEN", token)
    call = {"model": "stand-in", "messages": [{"role": "user", "content": "I am ada@example.com"}]}
    with (
        serving("serve", "--config", "settings/runback-serve.toml", "--db", "new.db") as proxy,
        httpx.Client(base_url=proxy, headers={"x-runback-token": token}, trust_env=False) as client,
    ):
        for route in ("/healthz", "/readyz", "/metrics", "/runback/status"):
            assert client.get(route).status_code == 200, route
        given = {"conversation": "A", "agent": "desk", "task": "refund", "tags": "eu"}
        headers = {f"x-runback-{name}": value for name, value in given.items()}
        assert client.post("/shop/v1/chat/completions", json=call, headers=headers).status_code == 200
        path = "/shop/conversation/B/agent/desk/task/refund/tags/eu/v1/chat/completions"
        assert client.post(path, json=call).status_code == 200
        assert client.post("/runback/conversations/A/outcome", json={"outcome": "success"}).status_code == 202
    stored = ask("export", "new.db")
    assert [(each["id"], each["agent"], each["task"], each["tags"], each["outcome"]) for each in stored] == [
        ("A", "desk", "refund", ["eu"], "success"),
        ("B", "desk", "refund", ["eu"], "unknown"),
    ]
    assert "ada@example.com" not in str(stored)


@pytest.mark.parametrize("file", ["runback-learned.toml", "runback-real.toml"])
def test_the_world_takes_its_settings(settings, cli, model_url, file):
    flags = ["--scenario", "refund-*", "-k", "1", "--customer", "script", "--base-url", model_url]
    cli("replay", "suite", "--config", f"settings/{file}", "--db", DB, *flags)


def test_a_pilot_takes_its_file(settings, ask):
    assert "endpoint" in str(ask("pilot settings/pilot.toml --dry-run --json"))


def test_a_pilot_takes_its_bench_table(settings, cli):
    if not importlib.util.find_spec("tau2"):
        pytest.skip("needs the tau extra")
    assert "mini" in cli("pilot", "settings/pilot-bench.toml", "--dry-run", "--json", "--db", DB).stdout
