"""An MCP tool that OpenCode denies is not reachable through `run_mcptool`."""

import json
import sys

import pytest

from acp_harness.bridge.policy.mcp import parse_mcp_servers
from acp_harness.bridge.policy.mcp_permissions import get_tool_permission
from acp_harness.bridge.policy.tool_calls import Forward, Retry
from acp_harness.bridge.policy.tools import Call, McpTool, Tool
from conformance.bridge.in_memory import build_call_policy
from conformance.bridge.server_fixture import write_file
from conformance.bridge.support import (
    OPENCODE_TOOLS,
    TOOLS,
    build_print_steps,
    build_started_event,
    covers,
)

# Each page has one tool. The second page's cursor is empty, and the third page repeats for ever.
PAGING_SERVER = """
import json, sys
pages = {None: ("first", ""), "": ("drop", "next"), "next": ("last", "next")}
for request in map(json.loads, sys.stdin):
    params, response = request.get("params") or {}, {"jsonrpc": "2.0", "id": request.get("id")}
    name, cursor = pages[params.get("cursor")]
    results = {
        "initialize": {"protocolVersion": params.get("protocolVersion"),
                       "capabilities": {"tools": {}}, "serverInfo": {"name": "db", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}}],
                       "nextCursor": cursor},
    }
    if request["method"] in results:
        print(json.dumps(response | {"result": results[request["method"]]}), flush=True)
    elif "id" in request:
        print(json.dumps(response | {"error": {"code": -32601, "message": "No"}}), flush=True)
"""
SERVERS = {"mcp": {"db": {"type": "local", "command": [sys.executable, "-c", PAGING_SERVER]}}}
DENY_DROP = {"permission": {"db_dr*": "deny"}}


@covers("MCP-7")
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, "allow"),
        ({"permission": "deny"}, "deny"),
        ({"permission": {"*": "deny", "my_db_*": "allow"}}, "allow"),
        ({"permission": {"my_db_*": "allow", "*": "ask"}}, "ask"),
        ({"permission": {"my_db_dro?": {"*": "deny", "src/*": "allow"}}}, "deny"),
        ({"permission": {"other_*": "deny"}}, "allow"),
        ({"tools": {"my_db*": False}}, "deny"),
        ({"tools": {"my_db*": False}, "permission": {"my_db_drop": "allow"}}, "allow"),
        ({"permissions": [{"action": "my_db_*", "resource": "*", "effect": "deny"}]}, "deny"),
    ],
)
def test_the_last_matching_rule_decides(config, expected, snapshot):
    assert get_tool_permission(config, "my.db", "drop") == expected == snapshot


@covers("MCP-7")
@pytest.mark.parametrize(
    ("path", "env"),
    [
        (".config/opencode/opencode.jsonc", {}),
        ("opencode.json", {}),
        ("project/.opencode/opencode.jsonc", {}),
        ("project/extra/opencode.json", {"OPENCODE_CONFIG_DIR": "extra"}),
        ("unused", {"OPENCODE_CONFIG_CONTENT": json.dumps(DENY_DROP)}),
        ("unused", {"OPENCODE_PERMISSION": json.dumps(DENY_DROP["permission"])}),
    ],
)
def test_a_denial_in_any_configuration_refuses_the_call(
    cli_environment, monkeypatch, path, env, snapshot
):
    write_file(cli_environment.config, SERVERS)
    write_file(cli_environment.home / path, SERVERS | DENY_DROP)
    (cli_environment.home / "project").mkdir(exist_ok=True)
    monkeypatch.chdir("project")
    status, message = cli_environment.run_mcptool("call", "db", "drop", env=env)
    assert (status, "db/drop is denied by" in message) == (1, True) == snapshot


@covers("MCP-7")
def test_approval_and_unreadable_permissions_refuse_the_call(cli_environment, snapshot):
    write_file(cli_environment.config, SERVERS | {"permission": {"db_*": "ask"}})
    environments = {}, {"OPENCODE_PERMISSION": "{oops"}
    results = [cli_environment.run_mcptool("call", "db", "drop", env=env) for env in environments]
    assert results == snapshot


@covers("MCP-7", "MCP-8")
def test_the_listing_follows_an_empty_cursor_and_omits_denied_tools(cli_environment, snapshot):
    write_file(cli_environment.config, SERVERS | DENY_DROP)
    status, listing = cli_environment.run_mcptool("tools", "--json")
    assert (
        (status, [tool["name"] for tool in json.loads(listing)["tools"]])
        == (
            0,
            ["first", "last"],
        )
        == snapshot
    )


@covers("MCP-9")
def test_opencode_executes_its_own_mcp_tools_and_omits_denied_ones(start_bridge, snapshot):
    async def list_mcp_tools():
        return [McpTool("db", "drop", "mcp__db__drop")]

    steps = build_print_steps(build_started_event("mcp__db__drop", {"table": "a"}))
    bridge = start_bridge(*steps, sources={"list_mcp_tools": list_mcp_tools})
    headers = {"X-OpenCode-Directory": "/project"}
    [call] = bridge.send_chat(
        tools=[*OPENCODE_TOOLS, {"name": "db_drop"}], headers=headers
    ).tool_calls
    assert (call["name"], call["arguments"]) == ("db_drop", {"table": "a"}) == snapshot
    assert bridge.send_chat(tools=OPENCODE_TOOLS, headers=headers).tool_calls == []
    assert "mcptool" not in "".join(bridge.fake.prompts)


@covers("MCP-9")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("mcptool call db list '{}'", Forward),
        ("cd /; mcptool  call 'db' \"drop\"", Retry),
        ("mcptool call db list;mcptool call db drop", Retry),
        ("mcptool tools db", Forward),
    ],
)
def test_a_shell_command_cannot_name_a_tool_that_opencode_omits(command, expected, snapshot):
    policy = build_call_policy(TOOLS | {"db_list": Tool("db_list")}, mcp_tools=None)
    verdict = policy.evaluate_call(Call("c", "shell", {"command": command}))
    assert type(verdict).__name__ == expected.__name__ == snapshot


@covers("MCP-1")
def test_servers_in_the_format_of_opencode_2(snapshot):
    server = {"type": "local", "command": ["x"], "timeout": {"execution": 1500}}
    config = {"mcp": {"servers": {"on": server, "off": server | {"disabled": True}}}}
    servers = parse_mcp_servers(config)
    assert (
        {name: entry.timeout_seconds for name, entry in servers.items()} == {"on": 1.5} == snapshot
    )
