"""Importing a benchmark without its side effects."""

import contextlib
import importlib
import io
import os
import sys
import warnings
from typing import Any

# The benchmarks and LiteLLM read these as they are imported. Left alone they would load a .env file into
# this process, and might connect to a cache.
_WHILE_IMPORTING = {"PYTHON_DOTENV_DISABLED": "1", "LITELLM_MODE": "PRODUCTION", "LLM_CACHE_ENABLED": "false"}


def load(module: str) -> Any:
    if module in sys.modules:
        return sys.modules[module]
    # Without this, LiteLLM downloads a price list.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    before = dict(os.environ)
    os.environ.update(_WHILE_IMPORTING)
    try:
        if module.startswith("tau2"):
            importlib.import_module("loguru").logger.disable("tau2")
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            return importlib.import_module(module)
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
