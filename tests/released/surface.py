"""The installed Runback's public surface as JSON, found without naming any internal module."""

import argparse
import inspect
import runpy
import sys
from importlib.metadata import distribution
from types import SimpleNamespace
from unittest import mock

import pytest
import typer.main

import runback

# What a flag or an argument is like where its description says nothing.
USUAL = {"takes_value": True, "required": False, "repeats": False} | dict.fromkeys(
    ["choices", "min", "max", "env"]
)


def commands():
    """Each command's flags, by every spelling, and its arguments in order. "" is `runback` itself."""
    built, build = [], typer.main.get_command

    def catch(app):
        built.append(build(app))
        raise SystemExit

    with (
        mock.patch.object(typer.main, "get_command", catch),
        mock.patch.object(sys, "argv", ["runback"]),
        pytest.raises(SystemExit),
    ):
        runpy.run_module("runback", run_name="__main__")
    [group] = built
    root = group.context_class(group, **group.context_settings)
    found = {"": _command(group, root)}
    for name in group.list_commands(root):
        command = group.get_command(root, name)
        found[name] = _command(command, command.context_class(command, parent=root))
    return found


def _command(command, context):
    flags, arguments = {}, []
    for each in command.get_params(context):
        # Older Typers keep the choices and the range on Click's type.
        kind = getattr(each, "type_descriptor", None) or each.type
        choices = getattr(kind, "choices", None)
        variables = [each.envvar] if isinstance(each.envvar, str) else list(each.envvar or ())
        described = {
            "takes_value": not getattr(each, "is_flag", False),
            "required": each.required,
            "repeats": each.multiple or each.nargs == -1,
            "choices": choices and list(choices),
            "min": getattr(each, "min", getattr(kind, "min", None)),
            "max": getattr(each, "max", getattr(kind, "max", None)),
            "env": variables or None,
        }
        described = {key: value for key, value in described.items() if value is not USUAL[key]}
        if each.param_type_name == "argument":
            arguments.append(described)
        else:
            flags |= dict.fromkeys([*each.opts, *each.secondary_opts], described)
    return {"flags": flags, "arguments": arguments}


def signature(thing):
    """A callable's parameters. None for a constant or a plain exception."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return None
    return [{"name": p.name, "kind": p.kind.name, "required": _is_required(p)} for p in parameters]


def _is_required(parameter):
    gathers = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not gathers


def python_names():
    return {name: signature(getattr(runback, name)) for name in runback.__all__}


def pytest_options():
    """The plugin's options, each with its argparse action."""
    parser = argparse.ArgumentParser(add_help=False)
    options = SimpleNamespace(addoption=parser.add_argument, addini=lambda *_, **__: None)
    options.getgroup = lambda *_, **__: options
    [plugin] = distribution("runback").entry_points.select(group="pytest11")
    plugin.load().pytest_addoption(options)
    return {flag: type(action).__name__ for action in parser._actions for flag in action.option_strings}
