"""`run_mcptool` and the server's discovery, against a real MCP server."""

import signal
import subprocess
import sys
from importlib import metadata

import pytest

from acp_harness.bridge.policy.mcp import parse_mcp_servers, parse_tool_listing
from conformance.bridge import mcp_server
from conformance.bridge.server_fixture import start_command, write_file, write_script
from conformance.bridge.support import OPENCODE_TOOLS, covers
from tests.support.processes import TIMEOUT_SECONDS, is_running, wait_until

SUMS = {"type": "local", "command": [sys.executable, "-P", mcp_server.__file__]}
ABSENT = {"type": "local", "command": ["absent"]}


def build_unresponsive_server(directory):
    """Return the entry of a server that ignores requests and EOF, and its pid file."""
    program = write_script(directory / "deaf", f"echo $$ > '{directory}/pid'; exec /bin/sleep 60")
    return {"type": "local", "command": [str(program)]}, directory / "pid"


@covers("MCP-1")
def test_server_entry_parsing(snapshot):
    entries = {
        "full": ABSENT | {"timeout": 1500, "cwd": "sub", "environment": {"A": "1", "B": 2}},
        "no number": {"type": "remote", "url": "u", "timeout": True, "headers": []},
        "no time": ABSENT | {"timeout": 0},
        "odd word": {"type": "local", "command": ["a", 1]},
        "no object": True,
    }
    assert parse_mcp_servers({"mcp": entries}) == snapshot


@covers("MCP-2")
def test_the_first_of_equal_names_wins(snapshot):
    tool = {"server": "s", "description": "", "parameters": {}}
    assert parse_tool_listing([tool | {"name": "a.b"}, tool | {"name": "a b"}]) == snapshot


@covers("MCP-5", "CONF-4")
def test_servers_are_listed_without_secrets_and_errors_name_their_cause(cli_environment, snapshot):
    runs = [cli_environment.run_mcptool("servers")]
    remote = {"type": "remote", "url": "http://127.0.0.1/{env:PLACE}", "headers": {"A": "hidden"}}
    local = {"type": "local", "command": ["my server", "--api-key", "hidden-0123456789"]}
    write_file(
        cli_environment.config,
        {"mcp": {"near": local, "far": remote, "off": SUMS | {"enabled": False}}},
    )
    runs += [
        cli_environment.run_mcptool("servers", env={"PLACE": "hidden"}),
        cli_environment.run_mcptool("tools", "off"),
    ]
    runs += [
        cli_environment.run_mcptool("call", "near", "add", text)
        for text in ("[]", "{a: 1}", "-1", "\udcff")
    ]
    assert runs == snapshot


@covers("MCP-1", "MCP-5")
def test_tools_are_listed_although_one_server_fails(cli_environment, snapshot):
    dying = write_script(
        cli_environment.bin / "dying", 'echo "Starting\nBad $MY_TOKEN" >&2; exit 3'
    )
    failing = {"type": "local", "command": [str(dying)], "environment": {"MY_TOKEN": "a1" * 12}}
    write_file(cli_environment.config, {"mcp": {"dying": failing, "sums": SUMS, "absent": ABSENT}})
    assert cli_environment.run_mcptool("tools") == snapshot


@covers("MCP-1", "MCP-5")
def test_a_local_server_gets_its_cwd_and_environment(cli_environment, snapshot):
    (cli_environment.home / "sub").mkdir()
    entry = SUMS | {"cwd": "sub", "environment": {"GREETING": "{env:WORD}\x1b[0m"}}
    write_file(cli_environment.config, {"mcp": {"sums": entry}})
    assert (
        cli_environment.run_mcptool("call", "sums", "where am I", env={"WORD": "hello"}) == snapshot
    )


@covers("MCP-1", "MCP-5")
def test_calls_to_a_remote_server(cli_environment, snapshot):
    command = [*SUMS["command"], "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=cli_environment.env) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
            remote = {"type": "remote", "url": url, "headers": {"X-Mine": "sent"}}
            lost = remote | {"url": f"{url}/wrong"}
            write_file(cli_environment.config, {"mcp": {"sums": remote, "lost": lost}})
            calls = [("add", '{"a": 20, "b": 22}'), ("header", '{"name": "x-mine"}'), ("absent",)]
            assert [
                cli_environment.run_mcptool("call", "sums", *argv) for argv in calls
            ] == snapshot
            assert cli_environment.run_mcptool("tools", "lost")[0] == 1
        finally:
            server.kill()


@covers("MCP-1")
def test_a_server_that_times_out_is_terminated(cli_environment, snapshot):
    entry, pid = build_unresponsive_server(cli_environment.bin)
    write_file(cli_environment.config, {"mcp": {"deaf": entry | {"timeout": 200}}})
    assert cli_environment.run_mcptool("call", "deaf", "add") == snapshot
    assert not is_running(int(pid.read_text()))


@covers("MCP-5")
def test_ctrl_c_ends_the_server_too(cli_environment, snapshot):
    entry, pid = build_unresponsive_server(cli_environment.bin)
    write_file(cli_environment.config, {"mcp": {"deaf": entry}})
    with start_command(
        "tools", module="acp_harness.bridge.mcptool", env=cli_environment.env
    ) as process:
        child = int(wait_until(lambda: pid.exists() and pid.read_text()))
        process.send_signal(signal.SIGINT)
        assert (process.wait(TIMEOUT_SECONDS), process.stderr.read(), is_running(child)) == snapshot


@covers("MCP-6")
@pytest.mark.parametrize("installed", [None, "1.9.0"])
def test_without_the_package_all_else_works(
    start_bridge, cli_environment, monkeypatch, installed, snapshot
):
    def get_version(name):
        if not installed:
            raise metadata.PackageNotFoundError(name)
        return installed

    monkeypatch.setattr(metadata, "version", get_version)
    write_script(cli_environment.bin / "mcptool", "")
    write_file(cli_environment.config, {"mcp": {"a": ABSENT}})
    runs = [cli_environment.run_mcptool(*argv.split()) for argv in ("servers", "tools", "call a b")]
    messages = [
        line
        for word in ("install", "doctor")
        for line in cli_environment.run_command(word)[1:]
        if "mcp" in line
    ]
    bridge = start_bridge(config={"mcp": {"a": ABSENT}})
    assert (runs, messages, bridge.send_chat(tools=OPENCODE_TOOLS).text) == snapshot
    assert "pip install" in bridge.log


@covers("MCP-3", "CFG-23")
def test_the_prompt_lists_the_tools_of_the_servers_that_answer(start_bridge, snapshot):
    bridge = start_bridge(config={"mcp": {"absent": ABSENT, "my.sums": SUMS}})
    wait_until(lambda: "Listed the MCP tools" in bridge.log)
    bridge.send_chat(tools=OPENCODE_TOOLS)
    assert [line for line in bridge.fake.prompts[0].splitlines() if "mcp" in line] == snapshot
    assert "A server is left out" in bridge.log


@covers("MCP-3")
def test_shutdown_terminates_an_mcp_server_during_discovery(start_bridge, tmp_path, snapshot):
    entry, pid = build_unresponsive_server(tmp_path)
    bridge = start_bridge(config={"mcp": {"deaf": entry}})
    child = int(wait_until(lambda: pid.exists() and pid.read_text()))
    bridge.close()
    assert is_running(child) == snapshot


@covers("MCP-3")
def test_shutdown_lets_discovery_clean_up(start_bridge, tmp_path, monkeypatch, snapshot):
    started, cleaned = tmp_path / "started", tmp_path / "cleaned"
    cleanup = f"/bin/sleep 0.3; : > '{cleaned}'; exit"
    script = f"trap \"{cleanup}\" TERM; /bin/sleep 60 & : > '{started}'; wait"
    monkeypatch.setattr("acp_harness.bridge.discovery._LIST_MCP_TOOLS", ["/bin/sh", "-c", script])
    bridge = start_bridge(config={"mcp": {"my.sums": SUMS}})
    wait_until(started.exists)
    bridge.close()
    assert cleaned.exists() == snapshot
