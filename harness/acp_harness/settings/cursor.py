"""The variables of Cursor's own programs that we read."""

from typing import Any

from acp_harness.settings.table import Setting, Table


def parse_text(value: Any) -> str:
    """Return `value` without leading and trailing whitespace."""
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text that is not blank")
    return value.strip()


API_KEY: Setting[str | None] = Setting(
    "S-1", "CURSOR_API_KEY", parse_text, None, "Cursor's API key", secret=True
)
"""Shared by the bridge and the loop; a table lists it under the name `api_key`."""


class CursorSettings(Table):
    """The location of Cursor's programs, and the credentials for them."""

    api_key = API_KEY
    executable: Setting[str | None] = Setting(
        "BACK-1", "CURSOR_AGENT_EXECUTABLE", parse_text, None, "Cursor's command-line program"
    )
    sdk_bridge_url: Setting[str | None] = Setting(
        "SDK-1", "CURSOR_SDK_BRIDGE_URL", parse_text, None, "A running SDK bridge to use"
    )
    sdk_bridge_token: Setting[str | None] = Setting(
        "SDK-2", "CURSOR_SDK_BRIDGE_TOKEN", parse_text, None, "That bridge's token", secret=True
    )
