"""The pytest plugin. pytest loads it wherever Runback is installed, so by itself it only adds an option."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("runback").addoption(
        "--runback",
        action="append",
        default=[],
        metavar='"DIR FLAGS"',
        help="Run a Runback suite as tests, one for each scenario. It takes the arguments of "
        "`runback replay`, and makes model calls.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if lines := config.getoption("runback"):
        from runback.suite_tests import SuiteTests

        config.pluginmanager.register(SuiteTests(config, lines), "runback-suites")
