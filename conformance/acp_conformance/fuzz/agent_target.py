"""Starts an agent and acts as its client. No permission is ever granted."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import get_params
from acp_conformance.fuzz.connection import TargetConnection, get_new_sessions
from acp_conformance.fuzz.timeouts import AdaptiveTimeout
from acp_conformance.peer import Peer
from acp_conformance.peer.client_capabilities import BARE
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.formatting import describe_response, format_output_tails
from acp_conformance.peer.permission_policy import CANCELLED_OUTCOME, select_option
from acp_conformance.run.config import RunConfig
from acp_harness.protocol import VERSIONS
from acp_harness.transport.errors import SpawnError
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, METHOD_NOT_FOUND, RpcError
from acp_harness.wire.transcript import AGENT, Message


class AgentConnection(TargetConnection):
    """A client that advertises no capability and rejects every request."""

    def build_result(self, request: Message) -> Any:
        if request["method"] != messages.PERMISSION:
            raise RpcError(METHOD_NOT_FOUND)
        is_cancelled = str(get_params(request).get("sessionId")) in self.cancelled_sessions
        return CANCELLED_OUTCOME if is_cancelled else select_option(request, "reject_once")

    async def initialize_agent(self) -> None:
        """Send `initialize`. Raises `SubjectUnavailableError`."""
        protocol = self.protocol
        request = messages.build_request("initialize", **BARE.build_initialize_params(protocol))
        call = await self.call_template(request, timeout := self.timeouts.startup)
        if call.ok and call.result.get("protocolVersion") == protocol.number:
            self.capabilities = protocol.get_capabilities(AGENT, call.result)
            return
        if call.done:
            cause = f"responded to initialize (v{protocol.number}) with {describe_response(call)}"
        elif self.peer.close_reason:
            raise SubjectUnavailableError(
                f"before it responded to initialize, {self.describe_exit()}"
            )
        else:
            cause = f"did not respond to initialize within {timeout:g} s (--startup-timeout)"
        raise SubjectUnavailableError(f"the agent {cause}{format_output_tails(self.peer)}")

    async def authenticate_if_required(self, method_id: str) -> None:
        """Log in if `session/new` demands it. Raises `SubjectUnavailableError`."""
        timeout = self.timeouts.response
        call = await self.call_template(messages.build_session_request(), timeout)
        await self.clean_up_sessions(get_new_sessions([call]), timeout)
        if call.code == AUTH_REQUIRED:
            request = messages.build_request(self.protocol.login_method, methodId=method_id)
            if not (call := await self.call_template(request, timeout)).ok:
                cause = describe_response(call) + format_output_tails(self.peer)
                raise SubjectUnavailableError(f"{call.method} got {cause}")


@asynccontextmanager
async def start_agent(
    config: RunConfig,
    workspace: str,
    command: Sequence[str],
    env: Mapping[str, str],
    timeouts: AdaptiveTimeout,
    peers: list[Peer],
) -> AsyncIterator[AgentConnection]:
    """Start and initialize a process, and add it to `peers`. Raises `SubjectUnavailableError`."""
    try:
        peer = await Peer.start_process(command, cwd=config.cwd, env=env)
    except SpawnError as error:
        raise SubjectUnavailableError(str(error)) from None
    try:
        peers.append(peer)
        connection = AgentConnection(peer, timeouts, VERSIONS[config.protocol_version], workspace)
        await connection.initialize_agent()
        if config.auth_method:
            await connection.authenticate_if_required(config.auth_method)
        yield connection
    finally:
        await peer.close()
