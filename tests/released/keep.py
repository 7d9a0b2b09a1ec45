"""Keep what a release stores and prints, as a folder that every later version is tested against.

Run it once for each release, from this repository's root, with that release's own environment:

    RELEASE/.venv/bin/python -m tests.released.keep RELEASE

It needs the `dev` extra and PostgreSQL's programs. The model is the demo's rule-based stand-in. The imports
of internal names below are the release's, so they need updating when the next one is kept.

Never make a kept folder again to get a test to pass. Where a later version corrects a wrong result, change
that value in `printed.json`, and say why in the commit.
"""

import ast
import gzip
import importlib
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
import zlib
from contextlib import chdir, closing
from datetime import UTC, datetime
from pathlib import Path

import anthropic
import httpx
import openai
import psycopg

from tests.released import surface
from tests.released.folders import DB, SPOOL, drained, lost, parse, rewrite, serving, unpack, until
from tests.support.postgres import find_binaries, running_postgres

HERE = Path(__file__).resolve().parent
MODEL = "stand-in-flawless"
NOW = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
TRIALS = "-k 2 --customer script --seed 1"


class Desk:
    """One conversation of the demo's shop, through the real SDK of one API."""

    def __init__(self, proxy, api, streamed=False, **labels):
        from runback.demo import shop

        headers = {f"x-runback-{name}": value for name, value in labels.items()}
        self.openai = openai.OpenAI(base_url=f"{proxy}/v1", api_key="none", default_headers=headers)
        self.claude = anthropic.Anthropic(base_url=proxy, api_key="none", default_headers=headers)
        self.step, self.streamed, self.history = getattr(self, api), streamed, []
        self.shop, self.prompt = shop.Shop(NOW), shop.PROMPT.format(now=NOW)
        self.tools = [schema["function"] for schema in shop.TOOL_SCHEMAS]

    def hear(self, turns):
        for turn in turns:
            self.history.append({"role": "user", "content": turn})
            while self.step():
                pass
        return self

    def ask(self, endpoint, final, **request):
        if self.streamed:
            with endpoint.stream(model=MODEL, **request) as stream:
                reply = getattr(stream, final)()
        else:
            reply = endpoint.create(model=MODEL, **request)
        self.response_id = reply.id
        return reply

    def chat(self):
        messages = [{"role": "system", "content": self.prompt}, *self.history]
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        reply = self.ask(
            self.openai.chat.completions,
            "get_final_completion",
            messages=messages,
            tools=tools,
            temperature=0,
        )
        message = reply.choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls or ():
            result = self.shop.call(call.function.name, json.loads(call.function.arguments))
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return message.tool_calls

    def responses(self):
        tools = [{"type": "function", **tool} for tool in self.tools]
        request = {"instructions": self.prompt, "input": self.history, "tools": tools, "store": False}
        output = self.ask(self.openai.responses, "get_final_response", **request).output
        self.history += [item.model_dump(exclude_none=True, warnings=False) for item in output]
        calls = [item for item in output if item.type == "function_call"]
        for call in calls:
            result = self.shop.call(call.name, json.loads(call.arguments))
            self.history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
        return calls

    def anthropic(self):
        tools = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in self.tools
        ]
        system = [{"type": "text", "text": self.prompt, "cache_control": {"type": "ephemeral"}}]
        request = {"system": system, "messages": self.history, "tools": tools, "max_tokens": 512}
        blocks = self.ask(self.claude.messages, "get_final_message", **request).content
        self.history.append(
            {"role": "assistant", "content": [b.model_dump(exclude_none=True) for b in blocks]}
        )
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": self.shop.call(b.name, b.input)}
            for b in blocks
            if b.type == "tool_use"
        ]
        if results:
            self.history.append({"role": "user", "content": results})
        return results


def run(line, code=0, db=DB):
    command = [sys.executable, "-m", "runback", *shlex.split(line), "--db", db]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, f"{line}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    return parse(line, done.stdout) if "--json" in line or "--calls" in line else None


def record(model, out):
    """Record the store's traffic, and then the spool's, while the store is locked."""
    from runback.demo.jobs import visits

    turns = [visit.turns for visit in visits(36)]
    with serving("serve", "--port", "0", "--db", DB, "--upstream", model) as proxy:

        def label(key, outcome):
            url = f"{proxy}/runback/conversations/{key}/outcome"
            assert httpx.post(url, json={"outcome": outcome}).status_code == 202

        for api, plain, streamed in (("chat", 0, 1), ("responses", 12, 13), ("anthropic", 2, 3)):
            label(Desk(proxy, api).hear(turns[plain]).response_id, "success")
            Desk(proxy, api, True, conversation=f"T-{streamed}", tags="eu,vip").hear(turns[streamed])
        failing = {"model": "no-such-model", "messages": [{"role": "user", "content": "Grüße \0 🫖"}]}
        assert httpx.post(f"{proxy}/v1/chat/completions", json=failing).status_code == 404
        label("T-14", "success")  # This label waits in the store for calls that are in the spool.
        unfinished = Desk(proxy, "chat").hear(turns[24][:1])
        drained(proxy)
        with closing(sqlite3.connect(DB, isolation_level=None)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            Desk(proxy, "chat").hear(["Hello?"])
            strikes = Path(SPOOL, "strikes")
            [call] = json.loads(until(lambda: strikes.exists() and strikes.read_text()))
            label(unfinished.hear(turns[24][1:2]).response_id, "failure")
            Desk(proxy, "responses", True).hear(turns[25][:1])
            Desk(proxy, "anthropic", conversation="T-14").hear(turns[14][:1])
            shutil.copytree(SPOOL, out / SPOOL)
            with closing(sqlite3.connect(DB)) as store, closing(sqlite3.connect("before.db")) as before:
                store.backup(before)
    # The one count that a spool keeps on disk, raised to what four crashes on this call would leave.
    (out / SPOOL / "strikes").write_text(json.dumps({call: 4}))
    for path in Path().glob(f"{DB}-*"):
        path.unlink()
    Path("before.db").replace(DB)


def import_and_label():
    said = [{"role": "user", "content": "Öffnet ihr sonntags?"}, {"role": "assistant", "content": "Nein."}]
    common = {"messages": said, "agent": "hours", "task": "sunday", "model": "small", "tags": ["old"]}
    lines = [common | {"id": f"import-{n}", "trial": n, "started": NOW.isoformat()} for n in range(2)]
    Path("old.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    run("import old.jsonl")
    Path("labels.csv").write_text("id,outcome\nT-1,success\nT-3,success\nT-13,success\nimport-0,failure\n")
    run("label labels.csv")


def mine_and_edit():
    """Make one scenario expect another result, so that it fails, and delete another. Returns their files."""
    run("mine --out suite --outcome success")
    edited, *_ = sorted(Path("suite/scenarios").glob("cancel-order-*"))
    text = edited.read_text()
    assert "cancel_reason: mistake" in text
    edited.write_text("# Edited.\n" + text.replace("cancel_reason: mistake", "cancel_reason: not needed"))
    [deleted] = Path("suite/scenarios").glob("look-up-only-*")
    deleted.unlink()
    return {"edited": str(edited), "deleted": str(deleted)}


def replay_and_pilot(model):
    replay = f"replay suite {TRIALS} --base-url {model} --price 2,8 --concurrency 1 --json"
    finished = run(replay)["run"]
    half = run(f"{replay} --max-cost 0.08", code=3)["run"]
    arms = "--arm today:price=2,8 --arm mini:model=stand-in-mini,price=0.4,1.6"
    run(f"pilot suite {TRIALS} --base-url {model} {arms} --gate cost-ratio=0.8 --json")
    with closing(sqlite3.connect(DB)) as store:
        [(pilot,)] = store.execute("SELECT id FROM pilots")
    return {"finished": finished, "half": half, "pilot": pilot}


def questions(made):
    """The commands whose answers are kept. None changes the store."""
    finished, half, pilot = made["finished"], made["half"], made["pilot"]
    lines = [
        "conversations",
        "conversations --search teapot --tag vip",
        "conversations --search SONNTAGS",
        "show T-1",
        "show T-13",
        "show T-3",
        "prune T-1 --dry-run",
        "runs",
        f"runs {finished}",
        f"runs {half}",
        f"runs {finished} {Path(made['edited']).stem}",
        f"score {finished}",
        f"compare {finished} {half}",
        "leaderboard",
        f"report {finished}",
        f"report {pilot}",
    ]
    return [*(f"{line} --json" for line in lines), "export --calls"]


def after_the_spool(out, model):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unpack(out, Path(folder))
        with serving("serve", "--port", "0", "--db", DB, "--upstream", model) as proxy:
            counts = drained(proxy)
        return {"counts": counts, "printed": {line: run(line) for line in ["conversations --json"]}}


def changes(out):
    """What commands that write print, each on a fresh copy. Only the keys are held to."""
    lines = [
        "mine --out suite --outcome success",
        "import export.jsonl",
        "label T-1 failure",
        "jobs",
        "fidelity suite",
    ]
    printed = {}
    for line in lines:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            unpack(out, Path(folder))
            printed[f"{line} --json"] = run(f"{line} --json")
    return printed


def dump_postgres(printed):
    """The same rows in the release's own PostgreSQL tables, from which it must print the same."""
    with running_postgres(find_binaries()) as server, closing(sqlite3.connect(DB)) as source:
        url = server.url("postgres")
        run("import old.jsonl", db=url)
        with psycopg.connect(url) as target:
            target.execute("SET session_replication_role = replica")
            for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                rows = source.execute(f"SELECT * FROM {table}")
                columns = ", ".join(f'"{column[0]}"' for column in rows.description)
                target.execute(f"DELETE FROM {table}")
                with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
        for line, answer in printed.items():
            assert not lost(answer, run(line, db=url)), line
        command = [server.binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Without its schema's name and session settings, it loads into any schema of any version.
    return re.sub(r"(?m)^(--|\\|SET |SELECT pg_catalog\.set_config).*\n|\bpublic\.", "", dump)


def settings_keys():
    """The keys of each table. The sample files must use them all, since the tests run those."""
    from runback.cli import pilot_file as pilot
    from runback_proxy.gateway.upstreams import UpstreamTable
    from runback_proxy.redaction.settings import RedactionSettings
    from runback_proxy.service.settings import ServeTable
    from runback_replay.models.settings import ModelSettings
    from runback_replay.specs.world_settings import WorldSettings

    shapes = {
        "runback": {"serve": ServeTable, "upstreams.*": UpstreamTable, "redact": RedactionSettings}
        | {"world": WorldSettings, "world.model": ModelSettings},
        "pilot": {"": pilot.PilotFile, "arms.*": pilot.Arm, "customer": pilot.Customer}
        | {"judge": pilot._ModelKeys, "bench": pilot.Bench},
    }
    for file, tables in shapes.items():
        for table, shape in tables.items():
            found = [tomllib.loads(path.read_text()) for path in HERE.glob(f"settings/{file}*.toml")]
            for step in filter(None, table.split(".")):
                found = [sub for t in found for sub in (t.values() if step == "*" else [t.get(step, {})])]
            unused = set(shape.__struct_fields__).difference(*found)
            assert not unused, f"no sample in settings/ uses {unused} of {file}'s [{table}]"
    return {f: {t: list(s.__struct_fields__) for t, s in tables.items()} for f, tables in shapes.items()}


def example_imports(source):
    used = {}
    for path in sorted(source.glob("examples/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("runback"):
                module = importlib.import_module(node.module)
                names = {each.name: surface.signature(getattr(module, each.name)) for each in node.names}
                used.setdefault(node.module, {}).update(names)
    return used


def write_json(path, document):
    """One line for each entry of the second level, which is small and still gives a readable diff."""

    def compact(value):
        return json.dumps(value, separators=(",", ":"))

    def entries(table, spell):
        return "{\n" + ",\n".join(f"{json.dumps(key)}: {spell(table[key])}" for key in table) + "\n}"

    path.write_text(entries(document, lambda part: entries(part, compact)) + "\n")


def refuse_local_paths(out, *folders):
    with closing(sqlite3.connect(DB)) as store:
        contents = [zlib.decompress(blob) for (blob,) in store.execute("SELECT transcript FROM trials")]
    for path in filter(Path.is_file, out.rglob("*")):
        contents.append(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    for folder in folders:
        assert not any(bytes(folder) in content for content in contents), f"{folder} is in the kept files"


def keep(source, out, model):
    from runback.web.surveys import update_index

    record(model, out)
    import_and_label()
    made = {"model_url": model} | mine_and_edit() | replay_and_pilot(model)
    update_index(DB)  # The web app would wait for 128 conversations.
    rewrite(DB, str(Path("suite").resolve()), "./suite")
    with closing(sqlite3.connect(DB)) as store:
        store.execute("VACUUM")
    (out / f"{DB}.gz").write_bytes(gzip.compress(Path(DB).read_bytes(), mtime=0))
    shutil.copytree("suite", out / "suite")
    shutil.copytree(HERE / "settings", out / "settings")
    run(f"report {made['pilot']} --out {out / 'report.json'}")
    run(f"export --out {out / 'export.jsonl'}")
    printed = {line: run(line) for line in questions(made)}
    (out / "postgres.sql.gz").write_bytes(gzip.compress(dump_postgres(printed).encode(), mtime=0))
    later = {"spool": after_the_spool(out, model), "changes": changes(out)}
    write_json(out / "printed.json", {"made": made, "store": printed} | later)
    public = {
        "commands": surface.commands(),
        "python": surface.python_names(),
        "pytest": surface.pytest_options(),
        "examples": example_imports(source),
        "settings": settings_keys(),
    }
    write_json(out / "surface.json", public)
    refuse_local_paths(out, Path.cwd(), source, HERE)


if __name__ == "__main__":
    source = Path(sys.argv[1]).resolve()
    assert Path(surface.runback.__file__).is_relative_to(source), "Use the release's own Python."
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], cwd=source, text=True)
    out = HERE / commit.strip()
    out.mkdir()
    with tempfile.TemporaryDirectory() as work, chdir(work), serving("demo", "--serve", "0") as stand_in:
        keep(source, out, f"{stand_in}/v1")
