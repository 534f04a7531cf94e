"""Introspection of the names that users type: Python members, commands and pytest's options."""

import inspect
import pkgutil
import re

import click


def list_members(dotted_name):
    """Return the public attributes of an object. For a class, those set on `self` count too."""
    target = pkgutil.resolve_name(dotted_name)
    members = set(dir(target))
    for base in target.__mro__ if inspect.isclass(target) else ():
        if base.__module__.startswith("acp_"):
            members |= set(vars(base).get("__annotations__", ()))
            members |= set(
                re.findall(r"self\.(\w+)(?::[^=\n]+)?(?: =|,) ", inspect.getsource(base))
            )
    return {member for member in members if not member.startswith("_")}


def list_parameters(dotted_name):
    """Return the parameter names of a function, or those of a class and of its bases."""
    target = pkgutil.resolve_name(dotted_name)
    callables = [base.__init__ for base in target.__mro__] if inspect.isclass(target) else [target]
    functions = filter(inspect.isfunction, callables)
    return {name for function in functions for name in inspect.signature(function).parameters}


def list_command_options(command, path):
    """Return the options of a click command and of its subcommands, by command line."""
    options = {path: {name for p in command.params for name in (*p.opts, *p.secondary_opts)}}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            options |= list_command_options(command.get_command(context, name), f"{path} {name}")
    return options
