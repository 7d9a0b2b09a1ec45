"""Exit code 1 means that a gate failed, and nothing else may give it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FAULTY = """
import sys, typer
import runback.command_line
from runback.__main__ import main
from runback_proxy.errors import warn_of_input

def build_app():
    app = typer.Typer(pretty_exceptions_enable=False)
    @app.command()
    def act():
        exec(sys.argv.pop(0))
    return app

runback.command_line.build_app, sys.argv = build_app, sys.argv[1:]
main()
"""


def ending(statement, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    done = subprocess.run([sys.executable, "-c", FAULTY, statement], **options)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("{}['a\\x1b']", "unexpected fault (KeyError: 'a\\x1b')"),
        ("sys.exit(1)", "unexpected fault (SystemExit: 1)"),
        ("raise EOFError", "unexpected fault (Abort)"),
        ("raise ExceptionGroup('', [MemoryError()])", "unexpected fault (MemoryError)"),
        ("open('/nowhere/x')", "/nowhere/x: No such file or directory"),
    ],
)
def test_a_fault_is_a_message_and_exit_2(statement, message):
    code, errors = ending(statement)
    assert code == 2 and "Traceback" not in errors
    assert message in errors.splitlines()[-1]


def test_the_traceback_is_there_for_whoever_asks():
    code, errors = ending("1 / 0", env=os.environ | {"RUNBACK_TRACEBACK": "1"})
    assert code == 2 and "Traceback" in errors


def test_a_warning_is_shown_once_and_plainly_and_a_failed_gate_exits_1():
    statement = "warn_of_input('f, line 2: odd'); warn_of_input('f, line 2: odd'); raise typer.Exit(1)"
    assert ending(statement) == (1, "Warning: f, line 2: odd\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("statement", ["print('x')", "for _ in range(9999): print('x' * 99)"])
def test_a_full_disk_behind_standard_output(statement):
    with Path("/dev/full").open("w") as full:
        code, errors = ending(statement, stdout=full)
    assert code == 2 and "no space left on device" in errors.lower() and "Traceback" not in errors


@pytest.mark.parametrize(
    ("statement", "code"),
    [("print('x', flush=True)", 141), ("print('x')", 0), ("print('x'); raise typer.Exit(1)", 1)],
)
def test_a_reader_that_has_gone_neither_fails_nor_passes_a_gate(statement, code):
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with os.fdopen(writer, "w") as pipe:
        assert ending(statement, stdout=pipe, env=buffered) == (code, "")
