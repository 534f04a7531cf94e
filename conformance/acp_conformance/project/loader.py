"""Imports the modules of `--plugin`, in the reporting process and in each pytest process."""

import importlib
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import click

from acp_conformance.project.registry import PROJECT_CASES
from acp_harness.rules import RULES


class PluginError(click.UsageError):
    """A plugin cannot be imported, or is incomplete. The message names it and the cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"--plugin: {cause}")


def load_plugins(sources: Sequence[str]) -> None:
    """Import each of `sources`: a `.py` file, or an installed module. Raises `PluginError`."""
    for source in sources:
        try:
            _import_plugin(source)
        except (Exception, SystemExit) as error:
            raise PluginError(_describe_import_error(source, error)) from None
    tested_ids = {case.rule.id for cases in PROJECT_CASES.values() for case in cases.values()}
    for rule in RULES.values():
        if rule.basis == "project" and rule.id not in tested_ids:
            raise PluginError(f"the rule {rule.id} has no case")
    if sources and not tested_ids:
        raise PluginError(f"{', '.join(sources)}: no rule or case is declared")


def _import_plugin(source: str) -> None:
    """Import a file under its dotted name, so that its relative and sibling imports work."""
    if not source.endswith(".py"):
        importlib.import_module(source)
        return
    path = Path(source).resolve(strict=True)
    root = next(parent for parent in path.parents if not (parent / "__init__.py").exists())
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if str(root) not in sys.path:
        sys.path.append(str(root))
    origin = importlib.import_module(name).__file__
    if origin is None or not path.samefile(origin):
        raise ImportError(f"another module is already named {name}; rename the file")


def _describe_import_error(source: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    locations = [f"{frame.filename}:{frame.lineno}" for frame in frames if frame.name == "<module>"]
    return f"{next(iter(locations), source)}: {type(error).__name__}: {error}"
