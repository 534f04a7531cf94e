"""Discovery of the stored API key, Cursor's models and the MCP servers' tools."""

import subprocess
import sys
from collections.abc import Mapping, Sequence

from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.log import Log
from acp_harness.bridge.mcptool import optional_dependency
from acp_harness.bridge.models import discover_models
from acp_harness.bridge.opencode.config import Config
from acp_harness.bridge.policy.mcp import parse_mcp_servers, parse_tool_listing
from acp_harness.bridge.policy.models import add_missing_models, count_changes, merge_models
from acp_harness.bridge.policy.tools import McpTool
from acp_harness.bridge.policy.values import parse_object
from acp_harness.bridge.tools.command import run_command
from acp_harness.settings.bridge import BridgeSettings

# A subprocess, because importing `mcp` would double the server's memory use.
_LIST_MCP_TOOLS = [sys.executable, "-P", "-m", "acp_harness.bridge.mcptool", "tools", "--json"]
_MCP_GRACE_SECONDS = 6  # The time that `mcp` can take to kill a server.


class ServerDiscovery:
    """The discovery operations of one server. Each raises on failure. Children get `env`."""

    def __init__(
        self, settings: BridgeSettings, workspace: str, env: Mapping[str, str], log: Log
    ) -> None:
        self._settings, self._workspace, self._env, self._log = settings, workspace, env, log
        self.stored_key: str | None = None
        try:
            self.stored_key = Config(settings).get_stored_api_key()
        except (BridgeError, OSError) as error:
            log.write("warn", "config", "OpenCode's configuration cannot be read", cause=str(error))

    async def list_model_ids(self, key: str | None) -> Sequence[str]:
        """Return the ids of Cursor's models."""
        return list(await discover_models(self._settings, self._env, key))

    async def refresh_models(self, key: str | None) -> None:
        """Add new models to OpenCode's configuration, if it has the provider."""
        if not Config(self._settings).has_provider:
            return
        models = await discover_models(self._settings, self._env, key)
        config = Config(self._settings)  # Reload: the user may have saved it since.
        if not config.has_provider:
            return
        before = config.get_provider_section("models")
        if self._settings.model_auto_refresh == "compact":
            after = merge_models(before, models, variants=True, compact=True)
        else:
            after = add_missing_models(before, models)
        config.update_provider(models=after)
        if config.is_changed:
            config.save_file(backup=False)
            self._log.write("info", "models", "Refreshed", **count_changes(before, after))

    async def list_mcp_tools(self) -> Sequence[McpTool]:
        """Return the tools of the MCP servers that respond."""
        if not parse_mcp_servers(Config(self._settings).expand_references()):
            return ()
        optional_dependency.require_package()
        output, exit_error = await run_command(
            _LIST_MCP_TOOLS,
            cwd=self._workspace,
            env=self._env,
            timeout_seconds=None,  # Each server has its own timeout.
            max_output_bytes=32 * 1024 * 1024,
            stderr=subprocess.DEVNULL,
            grace_seconds=_MCP_GRACE_SECONDS,
        )
        if (listing := parse_object(output)) is None:
            raise BridgeError(f"mcptool: {exit_error or 'its listing is too large'}")
        for error in listing["failures"]:
            self._log.write("warn", "mcp", "A server is left out", cause=error)
        self._log.write("info", "mcp", "Listed the MCP tools", count=len(listing["tools"]))
        return parse_tool_listing(listing["tools"])
