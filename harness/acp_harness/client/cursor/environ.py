"""Builds the environment of Cursor's CLI: one explicit key, and no inherited credential."""

import os
from collections.abc import Mapping

from acp_harness.client.cursor.errors import CursorAcpApiKeyError
from acp_harness.settings.cursor import API_KEY
from acp_harness.settings.table import copy_environment


def validate_explicit_api_key(api_key: object) -> str:
    """Return `api_key` without surrounding whitespace. Raises `CursorAcpApiKeyError`."""
    if not isinstance(api_key, str):
        raise CursorAcpApiKeyError("api_key must be str")
    if not api_key.strip():
        raise CursorAcpApiKeyError("api_key must be non-empty")
    return api_key.strip()


def credential_env_vars_from_cursor_docs() -> frozenset[str]:
    """Return the names of the environment variables that authenticate Cursor's CLI."""
    return frozenset({API_KEY.variable, "CURSOR_AUTH_TOKEN"})


def default_local_agent_bin_prefix() -> str:
    """Return the directory in which Cursor's installer puts `agent`."""
    return os.path.expanduser("~/.local/bin")


def build_cursor_acp_subprocess_environ(
    *,
    api_key: str,
    source: Mapping[str, str] | None = None,
    prepend_local_bin_for_agent: bool = True,
) -> dict[str, str]:
    """Return a copy of `source` (default: `os.environ`) with `api_key` as its only credential."""
    key, credentials = validate_explicit_api_key(api_key), credential_env_vars_from_cursor_docs()
    inherited = copy_environment() if source is None else source
    env = {name: value for name, value in inherited.items() if name not in credentials}
    env[API_KEY.variable] = key
    directory, path = default_local_agent_bin_prefix(), env.get("PATH")
    if prepend_local_bin_for_agent and directory not in (path or "").split(os.pathsep):
        env["PATH"] = f"{directory}{os.pathsep}{path}" if path else directory
    return env
