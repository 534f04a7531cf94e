"""The `mcp` package, which only the extra `bridge` installs."""

from importlib import metadata

from acp_harness.bridge.errors import BridgeError

MISSING = "MCP servers need the package mcp 2 or later, which is not installed"
REMEDY = "Run `pip install 'mcp>=2'` in the environment of acp-harness."


def is_installed() -> bool:
    """Return whether a supported version is installed, without importing it."""
    try:
        return int(metadata.version("mcp").partition(".")[0]) >= 2
    except metadata.PackageNotFoundError:
        return False


def require_package() -> None:
    """Raise `BridgeError` with installation instructions unless the package is installed."""
    if not is_installed():
        raise BridgeError(f"{MISSING}. {REMEDY}")
