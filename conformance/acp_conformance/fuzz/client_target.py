"""Starts a client and acts as its agent. All cases run inside the client's first turn."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.case import get_params
from acp_conformance.fuzz.connection import TargetConnection
from acp_conformance.fuzz.timeouts import AdaptiveTimeout
from acp_conformance.peer import HOLD, Peer
from acp_conformance.peer.client_capabilities import CLIENT_INFO
from acp_conformance.peer.client_launcher import LaunchedClient
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.run.config import RunConfig
from acp_harness.protocol import VERSIONS
from acp_harness.wire.json_access import get_integer, get_string
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND, RpcError
from acp_harness.wire.transcript import AGENT, CLIENT, Message

SESSION_PREFIX: Final = "fuzz-session"


class ClientConnection(TargetConnection):
    """An agent whose first turn never ends."""

    def __init__(
        self, peer: Peer, timeouts: AdaptiveTimeout, config: RunConfig, client: LaunchedClient
    ) -> None:
        super().__init__(peer, timeouts, VERSIONS[config.protocol_version], config.cwd)
        self._client = client
        self._session_count = 0
        self.offered_version: int | None = None

    def is_exit_legal(self) -> bool:
        """A client that has cancelled its turn or closed its session may disconnect."""
        return any(
            sender == CLIENT and get_string(message, "method") in messages.TURN_ENDING_METHODS
            for sender, message, *_ in self.peer.transcript
        )

    def describe_exit(self) -> str:
        return f"the client closed the connection, and {self._client.describe_status()}"

    def build_result(self, request: Message) -> Any:
        params, protocol = get_params(request), self.protocol
        match request["method"]:
            case "initialize":
                self.capabilities = protocol.get_capabilities(CLIENT, params)
                self.offered_version = get_integer(params, "protocolVersion")
                capabilities = protocol.build_capabilities([messages.NEW_SESSION])
                return protocol.build_initialize_payload(AGENT, capabilities, CLIENT_INFO)
            case "session/list":
                return {"sessions": []}
            case protocol.login_method | "session/set_mode" | "session/close":
                return {}
            case messages.NEW_SESSION:
                self._session_count += 1
                self.workspace = str(params.get("cwd", self.workspace))
                return {"sessionId": f"{SESSION_PREFIX}-{self._session_count}"}
            case messages.PROMPT:
                self.sessions.append(str(params.get("sessionId")))
                for message in protocol.build_turn_start(request, f"user-{self.next_index}"):
                    self.peer.send_messages(message)
                return HOLD
        raise RpcError(METHOD_NOT_FOUND)

    async def wait_for_prompt(self) -> bool:
        """Return whether the client sent a prompt within the startup timeout."""
        number = self.protocol.number
        await self.wait_optional(
            lambda: self.sessions or (self.offered_version or number) < number,
            self.timeouts.startup,
        )
        if (self.offered_version or number) < number:
            raise SubjectUnavailableError(
                f"the client offers ACP version {self.offered_version}, not version {number}"
            )
        return bool(self.sessions)


@asynccontextmanager
async def start_client(
    config: RunConfig, timeouts: AdaptiveTimeout, peers: list[Peer]
) -> AsyncIterator[ClientConnection]:
    """Start a client, add its connections to `peers`, and wait for its prompt.

    Raises `SubjectUnavailableError`.
    """
    async with LaunchedClient.launch_command(config) as client:
        peer, _ = await client.accept_agent()
        # A client may start one agent to query its capabilities, and another for the turn.
        while True:
            peers.append(peer)
            connection = ClientConnection(peer, timeouts, config, client)
            if await connection.wait_for_prompt():
                break
            try:
                peer, _ = await client.accept_agent(None if peer.close_reason else 0)
            except SubjectUnavailableError:
                limit = f" within {timeouts.startup:g} s (--startup-timeout)"
                raise SubjectUnavailableError(
                    f"the client sent no prompt{'' if peer.close_reason else limit}; use a "
                    f"command that sends one and waits. It {client.describe_status()}"
                ) from None
        yield connection
