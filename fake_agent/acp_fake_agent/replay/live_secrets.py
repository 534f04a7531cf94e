"""Finds the live value of a secret that the agent emits but the client has not sent."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from acp_harness.redaction.declarations import find_dotenv_secrets, is_dotenv
from acp_harness.redaction.names import is_secret_name


def find_live_secret(
    name: str, workspaces: Sequence[str], environ: Mapping[str, str]
) -> str | None:
    """Return the variable `name` from `environ` or from a `.env` file in `workspaces`."""
    if is_secret_name(name) and environ.get(name):
        return environ[name]
    for directory in workspaces:
        with suppress(OSError):
            for file in filter(is_dotenv, sorted(os.listdir(directory))):
                if value := _read_dotenv_value(name, os.path.join(directory, file)):
                    return value
    return None


def _read_dotenv_value(name: str, path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read()
    return next((text[a:b] for each, a, b in find_dotenv_secrets(text) if each == name), None)
