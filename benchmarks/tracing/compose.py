"""Runs the commands, settings and health checks of docker-compose.yml without containers.

COMPOSE="docker compose" benchmarks/tracing/phoenix.sh compose

Runback is this checkout's, unless RUNBACK names another program. Services' names become 127.0.0.1.
"""

import contextlib
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psycopg

from benchmarks.tracing.backend import DIALOGUE, check, converse, read_spans, running_phoenix
from tests.support.playback import playback_upstream
from tests.support.postgres import find_binaries, running_postgres
from tests.support.proxy import wait_for

PROXY = "http://127.0.0.1:8787"


def compose_config(variables):
    command = [*shlex.split(os.environ.get("COMPOSE", "docker compose")), "--env-file", ".env.example"]
    command += ["--profile", "jaeger", "config", "--format", "json"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def healthy(command):
    return subprocess.run(command, capture_output=True).returncode == 0


def check_runback(service, postgres_port, folder):
    environment = os.environ | {
        name: value.replace("@postgres:5432", f"@127.0.0.1:{postgres_port}").replace(
            "//phoenix", "//127.0.0.1"
        )
        for name, value in service["environment"].items()
    }
    probe = json.loads(re.search(r"^  CMD (.*)", Path("Dockerfile").read_text(), re.MULTILINE)[1])
    probe[0] = sys.executable
    check("the image's health check fails before the start", healthy(probe), False)
    program = os.environ.get("RUNBACK") or Path(sys.executable).with_name("runback")
    with subprocess.Popen([program, *service["command"]], cwd=folder, env=environment) as process:
        try:
            wait_for(lambda: healthy(probe))
            converse(f"{PROXY}/conversation/T-17/v1")
            check("spans in Phoenix", len(read_spans("T-17", 10)), 10)
            check("/metrics without the token", httpx.get(f"{PROXY}/metrics").status_code, 401)
            bearer = {"authorization": f"Bearer {environment['RUNBACK_TOKEN']}"}
            metrics = httpx.get(f"{PROXY}/metrics", headers=bearer).text
            check("/metrics with it", "runback_calls_recorded_total 5\n" in metrics, True)
        finally:
            process.terminate()
    check("the exit code after SIGTERM", process.returncode, 0)
    exported = subprocess.run([program, "export"], cwd=folder, env=environment, capture_output=True).stdout
    check("the conversation in PostgreSQL", len(json.loads(exported)["messages"]), len(DIALOGUE))


def main():
    check("it is refused without a password", "POSTGRES_PASSWORD" in compose_config({}).stderr, True)
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(playback_upstream([DIALOGUE]))
        postgres = stack.enter_context(running_postgres(find_binaries()))
        variables = {"POSTGRES_PASSWORD": postgres.password, "RUNBACK_TOKEN": secrets.token_hex(24)}
        variables |= {"RUNBACK_UPSTREAM": upstream.url, "RUNBACK_FLAGS": "--redact"}
        services = json.loads(compose_config(variables).stdout)["services"]
        addresses = {port["host_ip"] for service in services.values() for port in service["ports"]}
        check("ports are published on loopback", addresses, {"127.0.0.1"})
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {services['postgres']['environment']['POSTGRES_DB']}")
        _, program, *flags = services["postgres"]["healthcheck"]["test"]
        check(
            "PostgreSQL's health check",
            healthy([postgres.binaries / program, *flags, f"-p{postgres.port}"]),
            True,
        )
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(running_phoenix(folder, services["phoenix"]["environment"]))
        check("Phoenix's health check", healthy(services["phoenix"]["healthcheck"]["test"][1:]), True)
        check_runback(services["runback"], postgres.port, folder)


if __name__ == "__main__":
    main()
