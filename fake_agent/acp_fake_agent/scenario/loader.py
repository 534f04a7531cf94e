"""Loads a scenario file. Valid JSON does not import the YAML library."""

import json
import os
from typing import Any

from acp_fake_agent.runtime.errors import UsageError
from acp_fake_agent.scenario.model import Scenario

MAX_BYTES = 64 * 1024 * 1024


def load_scenario(path: str | os.PathLike[str]) -> Scenario:
    """Return the scenario in `path`. A `UsageError` names the file, the line and the cause."""
    text = _read_text(path)
    try:
        value = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        # Every value must be encodable.
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        return Scenario(value)
    except (ValueError, RecursionError) as error:
        if not isinstance(error, json.JSONDecodeError):
            # The YAML parser reports line numbers, but rejects tabs.
            text = text.replace("\t", " ")
    from acp_fake_agent.scenario.yaml_loader import parse_yaml_scenario

    return parse_yaml_scenario(text, os.fspath(path))


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return values


def _read_text(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None
