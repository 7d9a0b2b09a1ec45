"""The manual's examples, run or read by the product itself."""

import ast
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import typer
import yaml

from docs.generate_cli import PAGE, reference
from runback.command_line import build_app
from runback_proxy.config import read_table
from runback_proxy.gateway import otlp
from runback_proxy.pricing import read_prices
from runback_proxy.recorder.side_calls.sorting import read_rulings
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.service.settings import load_settings
from runback_proxy.shortcuts.rules import Shortcuts
from runback_replay.api.settings import read_pilot_file
from runback_replay.basics import yamlfile
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.world_settings import configured_world
from runback_replay.suites.layout import AgentFile
from runback_replay.suites.python_checks import configured_checks
from runback_replay.suites.shared_checks import load_entries
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.supplied import AnswersFile
from tests.support.proxy import wait_for
from tests.support.servers import free_port

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = sorted((ROOT / "docs" / "guide").glob("*.md"))


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.S | re.M)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


def commands():
    return [line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines() if line]


def test_the_cli_reference_is_up_to_date():
    assert PAGE.read_text() == reference(), "run `make docs`"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.exists() else []
            anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []


def test_every_command_in_an_example_is_one_that_the_cli_takes():
    group = typer.main.get_command(build_app())
    examples = [shlex.split(line, comments=True) for line in commands() if line.startswith("runback ")]
    assert len(examples) > 40
    for _, name, *arguments in examples:
        end = next((i for i, word in enumerate(arguments) if word in ("&", ">", "|")), None)
        group.commands[name].make_context(name, arguments[:end])


def test_python_examples_parse():
    assert all(ast.parse(block).body for block in blocks("python"))


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.split(":")[0].splitlines()[-1])
def test_suite_examples_load(block, tmp_path):
    document = yamlfile.parse(block, Path("example"))
    if "services" in document:
        assert document["services"].keys() <= yamlfile.read(ROOT / "docker-compose.yml")["services"].keys()
    elif "exporters" in document:
        [(name, exporter)] = document["exporters"].items()
        assert exporter["endpoint"].endswith(otlp.PATH)
        assert all(name in pipeline["exporters"] for pipeline in document["service"]["pipelines"].values())
    elif "all" in document:
        (tmp_path / "expect.yaml").write_text(block)
        assert len(load_entries(tmp_path)) == 1 + len(document["jobs"])
    elif "answers" in document:
        assert AnswersFile.model_validate(document).answers
    elif "rules" in document:
        assert Shortcuts.model_validate({"version": 1} | document).rules
    elif "after_reply" in document:
        assert AgentFile.model_validate({"version": 2} | document).after_reply
    elif "tools" in document:
        assert Rules.model_validate({"version": 1} | document).tools
    else:
        least = {"version": 1, "id": "example", "customer": {"goal": "Help."}, "expect": {}}
        assert Scenario.model_validate(least | document).model_fields_set >= document.keys()


@pytest.mark.parametrize("block", blocks("toml"), ids=lambda block: block.split()[0])
def test_settings_examples_load(block, tmp_path, monkeypatch):
    path, tables = tmp_path / "example.toml", tomllib.loads(block)
    path.write_text(block)
    for variable in ("RUNBACK_TOKEN", *re.findall(r'_env = "(\w+)"', block)):
        monkeypatch.setenv(variable, "x" * 32)
    if "arms" in tables:
        assert len(read_pilot_file(path)["arms"]) > 1
    elif "upstreams" in tables:
        flags = dict.fromkeys(["upstream", "host", "port", "workers", "spool", "otlp"])
        assert load_settings(path, db=str(tmp_path / "db"), redact=False, **flags).upstreams
    elif "prices" in tables:
        assert len(read_prices(path)) == len(tables["prices"])
    elif "checks" in tables:
        assert configured_checks(path).keys() == tables["checks"].keys()
    elif "agents" in tables:
        assert read_rulings(path) == tables["agents"]
    elif "redact" in tables:
        assert read_table(path, "redact", RedactionSettings)
    else:
        assert configured_world(path) != configured_world()


@contextmanager
def in_its_own_terminal(line, **where):
    with subprocess.Popen(f"exec {line}", shell=True, stdout=subprocess.PIPE, text=True, **where) as server:
        try:
            assert "http://127.0.0.1" in server.stdout.readline()
            yield
        finally:
            server.terminate()
            server.communicate()


def steps_of_the_guide():
    """Each command, and each example that opens with a file's name. `make demo` has tests of its own."""
    text = "".join(page.read_text() for page in GUIDE)
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        if language == "sh":
            yield from (line for line in block.replace("\\\n", " ").splitlines() if line != "make demo")
        elif block.startswith("# "):
            yield block


def edit_as_shown(folder, example, last_printed):
    """A scenario's ids differ in every recording, and its example shows only the keys that change."""
    path = folder / example.split()[1]
    if path.suffix == ".yaml":
        path = folder / last_printed
        mined, changes = yamlfile.read(path), yamlfile.parse(example, path)
        changes["source"] |= mined["source"]
        example = yaml.safe_dump(mined | changes)
    path.write_text(example)


def test_the_guide_goes_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    where = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}
    proxy, model, shown = str(free_port()), str(free_port()), ""
    servers = {"runback demo": "", "runback serve": f" --port {proxy}", "runback ui": " --port 0"}
    with ExitStack() as terminals:
        for line in steps_of_the_guide():
            line = re.sub("8787|8790", lambda port: proxy if port[0] == "8787" else model, line)
            if line.startswith("# "):
                edit_as_shown(tmp_path, line, shown.split()[-1])
                continue
            if (port := servers.get(" ".join(line.split()[:2]))) is not None:
                terminals.enter_context(in_its_own_terminal(line + port, **where))
                continue
            done = subprocess.run(line, shell=True, capture_output=True, text=True, **where)
            assert done.returncode == (1 if line.endswith("# exits 1") else 0), f"{line}\n{done.stderr}"
            shown += done.stdout
            # A person is slower than the recorder.
            wait_for(lambda: not list(tmp_path.glob(".runback/*.spool/*.spool1")))
    assert "7 scenarios, 1 trial each" in shown, "the corrected scenario is one of the cancellations"
    assert "Gate regression: failed" in shown and (tmp_path / "junit.xml").exists()
    assert re.search("is worse than .* at “refund item”", shown) and (tmp_path / "report.html").exists()
    assert re.search(r"^Cost +\$[\d.]+ +\$[\d.]+", shown, re.M) and "unknown)" not in shown
