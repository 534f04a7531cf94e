"""The defaults that a project keeps under `[tool.acp-harness]` in its `pyproject.toml`."""

import os
import tomllib
from pathlib import Path

from acp_conformance.docs_check.model import ComparisonError

KEYS = ("docs", "source", "prefix", "ignore")


def load_project_defaults() -> dict[str, list[str]]:
    """Read the nearest `pyproject.toml`. Paths are relative to that file's directory."""
    directories = (Path.cwd(), *Path.cwd().parents)
    path = next(
        filter(Path.is_file, (directory / "pyproject.toml" for directory in directories)), None
    )
    if not path:
        return {}
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
        table = dict(tools.get("acp-harness", {}))
    except (ValueError, TypeError, AttributeError) as error:
        raise ComparisonError(f"{path}: {error}") from None
    defaults = {}
    for key, value in table.items():
        origin = f"{path}: {key} in [tool.acp-harness]"
        if isinstance(value, dict) and key not in KEYS:  # The table of another subcommand.
            continue
        if key not in KEYS:
            raise ComparisonError(f"{origin} is none of {', '.join(KEYS)}")
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise ComparisonError(f"{origin} must be a string or a list of strings")
        is_path = key in ("docs", "source")
        defaults[key] = [
            os.path.relpath(path.parent / item) if is_path else item for item in values
        ]
    return defaults
