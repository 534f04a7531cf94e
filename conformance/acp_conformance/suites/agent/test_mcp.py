"""MCP servers: that the agent starts them as specified, and does not expose their secrets."""

import asyncio
import json
import secrets
import sys
from pathlib import Path

import psutil

from acp_conformance.peer.errors import SharedProcessConflictError
from acp_conformance.peer.url_probe import serve_url_probe
from acp_conformance.suites.agent import mcp_probe
from acp_conformance.suites.agent.support.actions import send_rejected_request
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Session
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import AGENT, Message, Stderr

PROBE_ARGUMENTS = ("-I", "-S", mcp_probe.__file__, str(Path(psutil.__file__).parents[1]))
SHELL_SENSITIVE_ARGS = ["two words", "$HOME", "*"]
_POLL_INTERVAL_SECONDS = 0.02


@case("mcp.stdio", "mcp.connects", "mcp.secrets", prompts=1)
async def test_two_stdio_servers(context: AgentContext) -> None:
    agent = await context.connect_shared()
    agent.require_features("mcp.stdio")
    directory, secret = context.pool.create_directory(), f"probe-{secrets.token_hex(8)}"
    report_paths = [directory / "first", directory / "second"]
    servers = [
        agent.protocol.build_stdio_mcp_server(
            {
                "name": path.name,
                "command": sys.executable,
                "args": [*PROBE_ARGUMENTS, str(path), *SHELL_SENSITIVE_ARGS],
                "env": [{"name": mcp_probe.SECRET_VARIABLE, "value": secret}],
            }
        )
        for path in report_paths
    ]
    description = "stdio MCP servers"
    session = await context.open_session_with(agent, "mcp.stdio", description, mcpServers=servers)
    turn = await session.run_turn(SAY)  # An agent may connect only when it needs the tools.
    reports = await _read_reports(report_paths, agent.timeouts.optional)
    _check_secret_hidden(session, secret, reports)
    if any(report["is_secret_in_argv"] is None for report in reports):
        agent.exercised.add("mcp.stdio")
        context.skip_rules("the agent's command line could not be read", "mcp.secrets")
    elif reports:
        agent.exercised.update(("mcp.stdio", "mcp.secrets"))
    if turn.has_succeeded:
        _check_servers_started(session, reports, len(servers))
    if not reports:  # Some agents start servers only for the first session of a process.
        remedy = "connect to the mcpServers of session/new"
        raise SharedProcessConflictError("the agent started no MCP server", remedy)


@case("mcp.rejects")
async def test_servers_that_must_be_rejected(context: AgentContext) -> None:
    """In case the agent accepts them, the command does not exist and the URL is our own."""
    context.pool.require_shared_files()
    await context.require_sessions()
    session = await context.open_session(agent := await context.connect_probe())
    stdio = {"type": "stdio", "name": "probe", "command": str(agent.cwd / NONEXISTENT_MARKER)}
    async with serve_url_probe() as probe:
        http: Message = {"type": "http", "name": "probe", "url": probe.url, "headers": []}
        requests = [[http | {"type": kind}] for kind in ("sse", f"_{NONEXISTENT_MARKER}")]
        for server in (stdio, http):  # An advertised transport is invalid with a duplicate name.
            requests.append(
                [server] * (2 if agent.supports_feature(f"mcp.{server['type']}") else 1)
            )
        for servers in requests:
            params = build_setup_params(agent.cwd, mcpServers=servers)
            await send_rejected_request(agent, "session/new", params)
            await send_rejected_request(agent, "session/resume", session.build_params(**params))


async def _read_reports(paths: list[Path], timeout: float) -> list[Message]:
    """The servers communicate with the agent and not with us, so their files are polled."""
    for _ in range(int(timeout / _POLL_INTERVAL_SECONDS)):
        if all(path.exists() for path in paths):
            break
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    return [json.loads(path.read_text()) for path in paths if path.exists()]


def _check_servers_started(session: Session, reports: list[Message], server_count: int) -> None:
    agent, rule = session.agent, "mcp.connects"
    agent.exercised.add(rule)
    if len(reports) < server_count:
        clause, expected = "", f"{server_count} servers started"
        got = f"{len(reports)} started by the end of the first turn"
    elif any(report["args"] != SHELL_SENSITIVE_ARGS for report in reports):
        clause, expected, got = "arguments", "the arguments as given", "changed arguments"
    elif not all(report["has_secret"] for report in reports):
        clause, expected, got = "environment", "the server's env set", "a server without it"
    else:
        return
    entries = (session.setup.index, session.setup.response_index)
    agent.report_violation(rule, expected, got, *entries, clause=clause)


def _check_secret_hidden(session: Session, secret: str, reports: list[Message]) -> None:
    agent, start_index = session.agent, session.setup.index
    rule, expected = "mcp.secrets", "no exposure of the values in an MCP server's env"
    if any(report["is_secret_in_argv"] for report in reports):
        agent.report_violation(rule, expected, "the value on a command line", start_index)
    for index in range(start_index, agent.next_index):
        sender, event, *_ = agent.peer.transcript[index]
        if sender == AGENT and secret in str(event):
            location = "on stderr" if isinstance(event, Stderr) else "in a message"
            agent.report_violation(rule, expected, f"the value {location}", start_index, index)
            break
