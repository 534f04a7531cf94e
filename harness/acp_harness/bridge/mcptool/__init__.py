"""The `mcptool` command: the MCP servers in OpenCode's configuration, reached from a shell."""

import json
import shlex
import sys
from typing import TYPE_CHECKING

import click

from acp_harness.bridge.console import print_line
from acp_harness.bridge.errors import BridgeError
from acp_harness.command_line import HELP_OPTIONS, run_command_line
from acp_harness.platform_support import require_posix

if TYPE_CHECKING:
    from acp_harness.bridge.mcptool.permissions import ToolPermissions
    from acp_harness.bridge.policy.mcp import McpServer


@click.group(context_settings=HELP_OPTIONS)
@click.version_option(package_name="acp-harness")
def command_group() -> None:
    """List and call the tools of the MCP servers in OpenCode's configuration."""


def main() -> None:
    """Run `mcptool` with `sys.argv`, and exit."""
    require_posix("mcptool")
    run_command_line(command_group, "mcptool", errors=(BridgeError,))


@command_group.command("servers")
def print_servers() -> None:
    """List the servers. Starts none."""
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.policy.mcp import parse_mcp_servers
    from acp_harness.redaction.redactor import TextRedactor
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    redactor = TextRedactor(settings.environ)
    # Print `{env:NAME}` unresolved: a model reads this, and the value is usually a secret.
    unresolved, enabled = parse_mcp_servers(Config(settings).value), _load_servers()
    for name, server in ((name, entry) for name, entry in unresolved.items() if name in enabled):
        if server.url:
            print_line(f"{name}  remote  {redactor.redact_text(server.url)}")
        else:
            print_line(f"{name}  local  {shlex.join(redactor.redact_argv(server.command))}")


@command_group.command("tools")
@click.argument("server", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with each tool's schema.")
def print_tools(server: str | None, as_json: bool) -> None:
    """List the permitted tools of SERVER, or of all servers."""
    from acp_harness.bridge.mcptool import optional_dependency
    from acp_harness.wire.json_access import get_object

    selected = list(_load_servers(server).values())
    optional_dependency.require_package()
    from acp_harness.bridge.mcptool.connection import list_tools

    permissions = _load_permissions()
    tools, failures = list_tools(selected)
    tools = [tool for tool in tools if not permissions.find_denial(tool["server"], tool["name"])]
    if as_json:
        click.echo(json.dumps({"tools": tools, "failures": failures}))
    for tool in () if as_json else tools:
        print_line(
            f"{tool['server']}/{tool['name']}  {' '.join(tool['description'].split())}".rstrip()
        )
        print_line(
            f"  Parameters: {', '.join(get_object(tool, 'parameters', 'properties')) or 'none'}"
        )
    if failures:
        raise BridgeError("; ".join(failures))


@command_group.command("call", context_settings={"ignore_unknown_options": True})
@click.argument("server")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
def run_tool(server: str, tool: str, arguments: str) -> None:
    """Call TOOL of SERVER with a JSON object, and print the result."""
    from acp_harness.bridge.mcptool import optional_dependency
    from acp_harness.bridge.policy.values import parse_object

    selected = _load_servers(server)[server]
    if (parsed_arguments := parse_object(arguments)) is None:
        raise BridgeError("""the arguments must be a JSON object, such as '{"name": "value"}'""")
    if denial := _load_permissions().find_denial(server, tool):
        raise BridgeError(denial)
    optional_dependency.require_package()
    from acp_harness.bridge.mcptool.connection import call_tool

    parts, failed = call_tool(selected, tool, parsed_arguments)
    for part in parts:
        # A pipe gets the text unchanged in UTF-8; for a terminal, control characters are escaped.
        if sys.stdout.isatty():
            print_line(part, keep="\n\t")
        else:
            click.echo(part.encode(errors="replace"))
    if failed:
        raise BridgeError(f"{server}/{tool} reported an error")


def _load_permissions() -> "ToolPermissions":
    from acp_harness.bridge.mcptool.permissions import ToolPermissions
    from acp_harness.settings.bridge import BridgeSettings

    return ToolPermissions(BridgeSettings())


def _load_servers(only: str | None = None) -> "dict[str, McpServer]":
    from acp_harness.bridge.opencode.config import Config
    from acp_harness.bridge.policy.mcp import parse_mcp_servers
    from acp_harness.settings.bridge import BridgeSettings

    config = Config(BridgeSettings())
    if not (servers := parse_mcp_servers(config.expand_references())):
        raise BridgeError(f"no MCP server is enabled under `mcp` in {config.path}")
    if only is not None and only not in servers:
        raise BridgeError(f"there is no server {only!r}; the servers are {', '.join(servers)}")
    return servers if only is None else {only: servers[only]}
