"""Connections to MCP servers, through the official package.

Timeouts and signals cancel through anyio's scopes. The package shields its cleanup from those, but
not from asyncio's own cancellation, which would leave a server running.
"""

import asyncio
import logging
import signal
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TextIO, TypeVar

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from acp_harness.bridge.errors import BridgeError
from acp_harness.bridge.policy.mcp import McpServer
from acp_harness.bridge.policy.values import Json, serialize_json
from acp_harness.command_line import describe_error
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.settings.table import copy_environment

T = TypeVar("T")


def list_tools(servers: Sequence[McpServer]) -> tuple[list[Json], list[str]]:
    """List the tools of `servers` concurrently. Return them and the error messages."""
    tools: dict[str, list[Json]] = {server.name: [] for server in servers}
    failures = dict.fromkeys(tools, "")

    async def list_server_tools(server: McpServer) -> None:
        try:
            tools[server.name] = await _run_with_client(
                server, partial(_list_all_pages, server.name)
            )
        except (BridgeError, OSError) as error:
            failures[server.name] = describe_error(error)

    async def list_all_tools() -> None:
        async with anyio.create_task_group() as group:
            for server in servers:
                group.start_soon(list_server_tools, server)

    _run_interruptibly(list_all_tools)
    return [tool for server_tools in tools.values() for tool in server_tools], [
        *filter(None, failures.values())
    ]


def call_tool(server: McpServer, tool: str, arguments: Json) -> tuple[list[str], bool]:
    """Return the result's parts as text, and its error flag. Raises `BridgeError`."""
    result = _run_interruptibly(
        partial(_run_with_client, server, lambda client: client.call_tool(tool, arguments))
    )
    dumped = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    parts = [
        part["text"] if part["type"] == "text" else serialize_json(part)
        for part in dumped["content"]
    ]
    if not parts and result.structured_content is not None:
        parts = [serialize_json(result.structured_content)]
    return parts, bool(result.is_error)


async def _list_all_pages(server: str, client: Client) -> list[Json]:
    pages = [await client.list_tools()]
    while (cursor := pages[-1].next_cursor) is not None:  # The empty string is a valid cursor.
        page = await client.list_tools(cursor=cursor)
        if page == pages[-1]:  # The server does not advance.
            break
        pages.append(page)
    return [
        {
            "server": server,
            "name": tool.name,
            "description": tool.description or "",
            "parameters": tool.input_schema,
        }
        for page in pages
        for tool in page.tools
    ]


async def _run_with_client(server: McpServer, operation: Callable[[Client], Awaitable[T]]) -> T:
    results: list[T] = []
    cause = f"no response in {server.timeout_seconds:g} s"
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:
        try:
            with anyio.move_on_after(server.timeout_seconds) as limit:
                async with Client(_open_transport(server, stderr)) as client:
                    limit.deadline = anyio.current_time() + server.timeout_seconds
                    results.append(await operation(client))
        except Exception as error:
            cause = _describe_root_cause(error)
        if results:  # An error during shutdown does not fail a completed call.
            return results[0]
        stderr.seek(0)
        last_stderr_line = stderr.read().strip().rpartition("\n")[2]
    text = f"{cause} (last line of stderr: {last_stderr_line})" if last_stderr_line else cause
    raise BridgeError(f"{server.name}: {_redact_secrets(text, server)[:500]}")


@asynccontextmanager
async def _open_transport(server: McpServer, stderr: TextIO) -> AsyncIterator[Any]:
    if server.url:
        async with (
            httpx2.AsyncClient(headers=server.headers, timeout=None) as http,
            streamable_http_client(server.url, http_client=http) as streams,
        ):
            yield streams
        return
    program, *arguments = server.command
    env = copy_environment() | server.environment
    parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=server.cwd)
    async with stdio_client(parameters, stderr) as streams:
        yield streams


def _describe_root_cause(error: Exception) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return " ".join(describe_error(error).split()) or type(error).__name__


def _redact_secrets(text: str, server: McpServer) -> str:
    redactor = TextRedactor(copy_environment() | server.environment)
    redactor.learn_arguments(server.command)
    for value in filter(None, (server.url, *server.headers.values())):
        redactor.add_secret(value)
    return redactor.redact_text(text)


def _run_interruptibly(operation: Callable[[], Awaitable[T]]) -> T:
    """Run `operation`. A signal cancels it, stops its servers and raises `KeyboardInterrupt`."""

    async def run_until_signal() -> T:
        with anyio.CancelScope() as scope:
            for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(signal_number, scope.cancel)
            result = await operation()
            if not scope.cancel_called:
                return result
        raise KeyboardInterrupt

    logging.getLogger().addHandler(logging.NullHandler())  # The package logs with tracebacks.
    return asyncio.run(run_until_signal())
