import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.postgres", "tests.support.replay_fixtures"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure():
    """No test may reach a real model, collector or store through the developer's own settings."""
    gc.set_threshold(50_000)  # Full collections are slow with so many SDKs imported.
    for name in list(os.environ):
        ours = name.startswith("RUNBACK_") and not name.startswith("RUNBACK_TEST_")
        if ours or name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_", "LANGSMITH_", "LANGCHAIN_")):
            del os.environ[name]
    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    folder = os.environ.get("RUNBACK_TEST_DATA")
    if not folder:
        pytest.skip("needs the public test data: set RUNBACK_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`, and checks its exit code and that it showed no traceback."""

    def run(*arguments, code=0, env=None, stdin=""):
        done = subprocess.run(
            [sys.executable, "-m", "runback", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run
