"""The fuzzer's connection to one process of the subject."""

import asyncio
from typing import TYPE_CHECKING, Any, Final, cast

from acp_conformance.fuzz import messages
from acp_conformance.fuzz.timeouts import AdaptiveTimeout
from acp_conformance.peer import Call, Handler, Peer
from acp_conformance.peer.connection import CaseConnection
from acp_harness.protocol import ProtocolVersion, Turn
from acp_harness.transport.stdio import StdioTransport
from acp_harness.wire.json_access import get_text
from acp_harness.wire.transcript import AGENT, Message, Side

if TYPE_CHECKING:
    from acp_harness.transport.process import Process

MAX_ENTRIES: Final = 50_000
MAX_BYTES: Final = 200 << 20
MAX_OPEN_SESSIONS: Final = 20


class TargetConnection(CaseConnection):
    """The state that consecutive cases share on one process. A subclass implements each side."""

    timeouts: AdaptiveTimeout

    def __init__(
        self, peer: Peer, timeouts: AdaptiveTimeout, protocol: ProtocolVersion, workspace: str
    ) -> None:
        super().__init__(peer, timeouts, protocol)
        self.workspace = workspace
        self.probe = messages.build_ping()
        """A cheap request to which the subject is known to respond."""
        self.capabilities: Any = {}
        self.sessions: list[str] = []
        """The sessions that exist before every case."""
        self.handshake_length = 0
        """The number of transcript entries before the first case."""
        self.seen_finding_count = 0
        self.sent_byte_count = 0
        self.open_session_count = 0
        self.has_sent_eof = False
        self.has_sent_invalid_input = False
        self.is_mid_line = False
        """While a line of ours is incomplete, no response may be written."""
        self.holds_requests = False
        """Whether the subject's requests stay pending, so that a cancel finds its turn blocked."""
        self.cancelled_sessions: set[str] = set()
        self._released = asyncio.Event()
        self._turn_tracker = protocol.create_turn_tracker()
        self._turns: dict[int, Turn] = {}
        self._turn_end_indexes: dict[Turn, int] = {}
        peer.on_message = self._track_turns
        peer.handlers = _CatchAllHandlers(self._respond_when_released)

    @property
    def needs_restart(self) -> bool:
        """Whether we closed the process's input, or it or its transcript has grown too large.

        A process that exited by itself is not replaced, so that the next case reports the exit.
        """
        return (
            self.has_sent_eof
            or self.next_index > MAX_ENTRIES
            or self.sent_byte_count > MAX_BYTES
            or self.open_session_count > MAX_OPEN_SESSIONS
        )

    @property
    def input_descriptor(self) -> int:
        """Our end of the subject's input."""
        assert isinstance(self.peer.transport, StdioTransport)
        return cast("Process", self.peer.transport.stream).input_descriptor

    def build_result(self, request: Message) -> Any:
        """Return the result for a request of the subject, or `HOLD`. Raises `RpcError`."""
        raise NotImplementedError

    def get_turn(self, call: Call) -> Turn | None:
        """Return the turn that `call` started, if it is a prompt."""
        return self._turns.get(call.index)

    def get_end_index(self, call: Call) -> int:
        """Return the index of the message that completed `call`, or the turn that it started."""
        turn = self.get_turn(call)
        return (
            self._turn_end_indexes.get(turn, call.response_index) if turn else call.response_index
        )

    def supports_method(self, method: str) -> bool:
        """Return whether `method` needs no capability, or the subject advertises it."""
        is_optional = method in self.protocol.capability_paths
        return not is_optional or self.protocol.supports_feature(self.capabilities, method)

    async def clean_up_sessions(self, session_ids: list[str], timeout: float) -> Call | None:
        """Close and delete the sessions if possible. Return the call left pending, if any."""
        methods = list(filter(self.supports_method, ("session/close", "session/delete")))
        self.open_session_count += 0 if methods else len(session_ids)
        for session_id in session_ids:
            for method in methods:
                request = messages.build_request(method, sessionId=session_id)
                if not (call := await self.call_template(request, timeout)).done:
                    return call
        return None

    def release_responses(self) -> None:
        """Send the responses that `is_mid_line` and `holds_requests` no longer delay."""
        self._released.set()
        self._released.clear()

    def send_template(self, request: Message) -> Call:
        """Send a request from `messages` that is not part of a case."""
        request = self.fill_placeholders(request, self.sessions)
        return self.send_request(request["method"], request["params"])

    async def call_template(self, request: Message, timeout: float) -> Call:
        """As `send_template`, and wait at most `timeout` seconds for the response."""
        call = self.send_template(request)
        await self.wait_optional(lambda: call.done, timeout)
        return call

    def fill_placeholders(self, message: Message, sessions: list[str]) -> Message:
        """Return `message` with live values for its placeholders, and `probe` for a ping."""
        params = message.get("params")
        if not isinstance(params, dict):
            return message
        if message.get("method") == messages.PING != self.probe["method"]:
            params = self.probe["params"] | params
            message = message | {"method": self.probe["method"]}
        values = {
            key: self.workspace + path.removeprefix(messages.WORKSPACE)
            for key in ("cwd", "path")
            if isinstance(path := params.get(key), str) and path.startswith(messages.WORKSPACE)
        }
        if (index := messages.get_session_index({"params": params})) is not None:
            values["sessionId"] = sessions[index]
        return message | {"params": params | values}

    def _track_turns(self, index: int, sender: Side, message: Message) -> None:
        if self.peer.subject_side != AGENT:
            return
        for turn in self._turn_tracker.track_message(sender, message):
            self._turn_end_indexes[turn] = index
        if sender != AGENT and message.get("method") == messages.PROMPT:
            session_id = get_text(message, "params", "sessionId")
            for turn in self._turn_tracker.get_open_turns(session_id)[-1:]:
                self._turns[index] = turn

    async def _respond_when_released(self, request: Message) -> Any:
        while self.is_mid_line or self.holds_requests:
            await self._released.wait()
        return self.build_result(request)


class _CatchAllHandlers(dict[str, Handler]):
    """One handler for every method: the peer's own -32601 could be written inside a line."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    def get(self, method: str, default: Any = None) -> Handler:
        return self._handler


def get_new_sessions(calls: list[Call]) -> list[str]:
    """Return the ids of the sessions that `calls` created."""
    ids = (call.result.get("sessionId") for call in calls if call.method == messages.NEW_SESSION)
    return [session_id for session_id in ids if isinstance(session_id, str)]
