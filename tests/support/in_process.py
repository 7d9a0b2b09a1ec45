"""The `runback` command in the test's own process, which is a second quicker than starting it."""

from typer.testing import CliRunner

from runback.command_line import build_app


def run_command(*arguments, code=0):
    """Gives `.stdout` and `.stderr`. Bad input raises `RunbackError`, which only `main` makes a message."""
    done = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done
