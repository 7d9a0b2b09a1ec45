"""Starting the servers under test, and measuring their processes."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.proxy.traffic import HEADERS
from tests.support.proxy import running_proxy, wait_for
from tests.support.servers import free_port


@dataclass
class Target:
    url: str
    pid: int
    drain: Callable[[], None] = lambda: None

    def processes(self):
        parent = psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self):
        """User and system time, for each process."""
        return [sum(process.cpu_times()[:2]) for process in self.processes()]

    def megabytes(self):
        """Resident size, for each process. Their sum counts shared libraries several times."""
        return [process.memory_info().rss / 1e6 for process in self.processes()]


@contextlib.contextmanager
def _started(command, port, **options):
    def listening():
        assert process.poll() is None, f"{command[0]} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            wait_for(listening, timeout=180)
            yield Target(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def server(role, argument):
    port = free_port()
    return _started([sys.executable, "-m", "benchmarks.proxy.servers", port, role, argument], port)


@contextlib.contextmanager
def runback(upstream, *flags, env=None):
    """Gives the target and its `Proxy`."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running_proxy(f"{upstream.url}/v1", folder, *flags, env=env) as proxy,
    ):
        wait_for(lambda: proxy.status()["recording"])

        def drain():
            # The folder is watched directly, since asking for the status would cost the proxy CPU.
            wait_for(lambda: not any(proxy.spool.iterdir()), timeout=600)

        yield Target(proxy.url, proxy.process.pid, drain), proxy


def checkout(folder, upstream, *flags):
    """The same for the Runback in another checkout, on this environment's libraries."""
    packages = [Path(folder, name).resolve() for name in ("app", "proxy", "replay")]
    # Python would quietly take the installed package in place of a missing one.
    if not all(package.is_dir() for package in packages):
        sys.exit(f"{folder} is no checkout of Runback: it needs the folders app, proxy and replay.")
    return runback(upstream, *flags, env={"PYTHONPATH": os.pathsep.join(map(str, packages))})


@contextlib.contextmanager
def litellm(program, upstream):
    """With one model and no callbacks, database or request log."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(
            "model_list:\n- model_name: gpt-4o\n"
            f"  litellm_params: {{model: openai/gpt-4o, api_base: '{upstream.url}/v1', api_key: none}}\n"
            "litellm_settings: {telemetry: false}\n"
            "general_settings: {disable_spend_logs: true}\n"
        )
        quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
        quiet["LITELLM_MASTER_KEY"] = HEADERS["authorization"].split()[1]
        command = [program, "--config", config, "--host", "127.0.0.1", "--port", port]
        with _started(command, port, cwd=folder, env=os.environ | quiet, stdout=subprocess.DEVNULL) as target:
            yield target


def verdict(holds):
    return "holds" if holds else "MISSED"
