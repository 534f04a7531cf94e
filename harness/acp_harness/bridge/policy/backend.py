"""Selecting the API key and the backend for a request."""

import re

_BEARER = re.compile(r"^bearer(\s+|$)", re.IGNORECASE)
PLACEHOLDER_KEY = "cursor-agent"
"""The API key that OpenCode sends when the user has none: its provider requires one."""


def parse_bearer_value(authorization: str) -> str:
    """Return an `Authorization` header's value without the scheme."""
    return _BEARER.sub("", authorization.strip())


def select_api_key(*candidates: str | None) -> str | None:
    """Return the first of `candidates` that is neither blank nor the placeholder."""
    keys = (candidate.strip() for candidate in candidates if candidate)
    return next((key for key in keys if key and key.lower() != PLACEHOLDER_KEY), None)


def choose_backend(preference: str, agent_available: bool, key: str | None) -> str:
    """Return `sdk` or `cursor-agent`. `auto` selects the SDK only if the binary is missing."""
    if preference != "auto":
        return preference
    return "sdk" if key and not agent_available else "cursor-agent"
