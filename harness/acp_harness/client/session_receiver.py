"""The receiving side of a session or subagent: updates, state and permission requests."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from acp_harness.client.connection import CANCELLED_RESULTS, Connection
from acp_harness.client.errors import UnsupportedError
from acp_harness.client.flow_control import CallbackQueue, resolve_awaitable
from acp_harness.client.message_deltas import MessageDeltas
from acp_harness.client.permissions import PermissionRequest, Permissions, decide_permission
from acp_harness.client.results import JsonView, MessageUpsert, ToolCall, Update
from acp_harness.client.state import SessionState
from acp_harness.client.transcript_recorder import log
from acp_harness.client.turn_collector import (
    REPLY_KINDS,
    THOUGHT_KINDS,
    UPSERT_KINDS,
    TurnCollector,
)
from acp_harness.transport.chunk_batches import ChunkBatch
from acp_harness.wire.json_access import collect_strings, get_array, get_nested
from acp_harness.wire.transcript import Message

Listener: TypeAlias = Callable[[list[Any]], Awaitable[None] | None]
"""Receives the `Update`s of one read, in order, and applies backpressure until it returns. During a
turn, an empty list means that the agent sent a message other than an update."""

MAX_UNCLAIMED = 10_000

_MESSAGE_KINDS = REPLY_KINDS | THOUGHT_KINDS
_TOOL_CALL_KINDS = frozenset({"tool_call", "tool_call_update", "tool_call_content_chunk"})
_CHUNK_KINDS = ("agent_message_chunk", "agent_thought_chunk")
_USER_MESSAGE_KINDS = ("user_message", "user_message_chunk")


def dismiss_user_requests(
    connection: Connection, session_id: Any, state: SessionState | None = None
) -> None:
    """Respond with `cancelled` to the requests for user input that a session's cancel covers.

    Where the agent cancels its own requests, that leaves out elicitations, and permission requests
    for the background work in `state`.
    """
    for request in connection.incoming:
        if get_nested(request.params, "sessionId") != session_id:
            continue
        if request.method == "session/request_permission":
            is_covered = not (state and state.is_background_request(request.params))
        else:
            is_covered = not connection.version.agent_cancels_requests
        if is_covered and request.method in CANCELLED_RESULTS:
            request.send_result(CANCELLED_RESULTS[request.method])


class SessionReceiver:
    """The base class of `Session` and `Subagent`. The router calls the `handle_*` methods."""

    def __init__(
        self,
        connection: Connection,
        id: str,
        roots: tuple[Path, ...],
        permissions: Permissions,
        listener: Listener | None,
    ) -> None:
        self.id = id
        self.roots = roots
        """The directories that the file and terminal services allow. The first is the `cwd`."""
        self.permissions = permissions
        self.listener = listener
        self.state = SessionState(connection.version)
        self.subagents: dict[str, Subagent] = {}
        self.history: list[Update] = []
        """The updates that `load_session` replayed, unless a listener received them."""
        self.unclaimed: deque[Update] = deque(maxlen=MAX_UNCLAIMED)
        """The latest updates that arrived outside a turn while there was no listener."""
        self.is_replaying = False
        self.callback_queue = CallbackQueue(connection.flow)
        self._connection = connection
        self._deltas = MessageDeltas() if connection.version.has_upserts else None
        self._turn: TurnCollector | None = None
        self._batches: list[tuple[TurnCollector | None, list[Update]]] = []
        self._message_id = ""
        """The id of the agent's latest message or thought."""
        self._has_unprompted_work = False
        """Work that began outside a turn is running, and no prompt has joined it (v2)."""

    def handle_update(self, kind: str, update: Message) -> None:
        """Process one update, whose `sessionUpdate` is `kind`."""
        turn = self._turn
        if turn and (turn.outcome or self._has_unprompted_work):
            turn = self._get_output_turn(kind)
        if kind in _MESSAGE_KINDS:
            self._handle_message_update(turn, kind, update)
            return
        if kind in _TOOL_CALL_KINDS:
            tool_call = self.state.apply_tool_call(update)
            if turn:
                turn.add_tool_call(tool_call)
        else:
            self.state.apply_update(kind, update)
            if kind == "state_update" and not turn:
                self._has_unprompted_work = self.state.activity in ("running", "requires_action")
        if not turn or turn.consumer_task or self.listener:
            self._queue_update(turn, Update(update))

    def add_chunk_batch(self, batch: ChunkBatch) -> bool:
        """Process updates that differ from the previous one only in their text.

        Return False, and do nothing, unless they continue a message or thought of the open turn.
        """
        turn, kind = self._get_output_turn(), batch.first["params"]["update"].get("sessionUpdate")
        if not turn or kind not in _CHUNK_KINDS:
            return False
        if self._deltas and kind == "agent_message_chunk":
            self._deltas.append_text(self._message_id, "".join(batch.texts))
        turn.add_chunks(kind, self._message_id, batch.texts)
        if turn.consumer_task or self.listener:
            updates = batch.iter_updates(Update)
            self._queue_update(turn, next(updates))
            self._batches[-1][1].extend(updates)
        return True

    def finish_read(self, byte_count: int) -> None:
        """Schedule the delivery of one read's updates. A listener gets even an empty list."""
        if batches := self._batches:
            self._batches = []
        elif self.listener:
            batches = [(self._get_open_turn(), [])]
        queue = self.callback_queue
        for turn, batch in batches:
            is_for_consumer_only = turn and turn.consumer_task and not self.listener
            if turn and is_for_consumer_only and (job := queue.start_external_job(byte_count)):
                turn.offer_batch(batch, partial(queue.finish_external_job, job))
            else:
                queue.add_job(partial(self._deliver_batch, turn, batch), byte_count)

    async def handle_permission_request(self, params: Message) -> Message:
        """Return the result for a permission request, after all earlier updates are delivered."""
        turn, version = self._get_open_turn(), self._connection.version
        request = PermissionRequest(params)
        request.tool_call = ToolCall()
        if fields := version.get_permission_tool_call(params):
            tool_call = self.state.apply_tool_call(fields)
            request.tool_call = ToolCall(tool_call)
            if turn and version.has_upserts and self._get_output_turn():
                turn.add_tool_call(tool_call)
        await self.wait_for_callbacks()
        try:
            return await decide_permission(self.permissions, request)
        except Exception as error:
            self._handle_callback_error(turn, error)
            return await decide_permission("reject", request)

    async def wait_for_callbacks(self) -> None:
        """Wait until the callbacks have processed every update that has arrived."""
        await self.callback_queue.wait_for_jobs()
        await self._connection.flow.shared_queue.wait_for_jobs()

    def list_subtree(self) -> list["SessionReceiver"]:
        """Return this receiver and all its descendant subagents."""
        receivers: list[SessionReceiver] = [self]
        for receiver in receivers:
            receivers += receiver.subagents.values()
        return receivers

    def cancel_open_turn(self) -> None:
        """Call `send_cancel` if a turn is open and not yet cancelled."""
        if (turn := self._get_open_turn()) and not turn.is_cancelled:
            self.send_cancel()

    def send_cancel(self) -> None:
        """Send `session/cancel`, and dismiss the user requests of all work that it covers."""
        if turn := self._get_open_turn():
            turn.is_cancelled = True
        self._connection.send_notification("session/cancel", {"sessionId": self.id})
        receivers: list[SessionReceiver] = [self]
        for receiver in receivers:
            dismiss_user_requests(self._connection, receiver.id, receiver.state)
            receivers += (child for child in receiver.subagents.values() if not child.is_background)

    def is_cancelling(self) -> bool:
        """Return whether the client has cancelled work that the agent has not yet ended."""
        turn = self._get_open_turn()
        return bool(turn and turn.is_cancelled)

    def _get_open_turn(self) -> TurnCollector | None:
        return self._turn if self._turn and not self._turn.outcome else None

    def _get_output_turn(self, kind: str = "") -> TurnCollector | None:
        """Return the open turn, unless an update of `kind` is output of unprompted work.

        That work lasts until the agent reports the prompt's user message or responds to the prompt.
        """
        turn = self._get_open_turn()
        if turn and (kind in _USER_MESSAGE_KINDS or turn.protocol_turn.response is not None):
            self._has_unprompted_work = False
        return None if self._has_unprompted_work else turn

    def _handle_message_update(
        self, turn: TurnCollector | None, kind: str, update: Message
    ) -> None:
        message_id, content = update.get("messageId"), update.get("content")
        if type(message_id) is not str:
            message_id = ""
        view = None
        if kind not in UPSERT_KINDS:
            if type(content) is not dict or type(text := content.get("text")) is not str:
                text = ""
            if self._deltas and kind == "agent_message_chunk":
                self._deltas.append_text(message_id, text)
        elif self._deltas and "content" in update:
            text = "".join(collect_strings(get_array(content), "text"))
            if kind == "agent_message":
                view = MessageUpsert(update, self._deltas.replace_text(message_id, text))
        else:
            self._queue_update(turn, Update(update))
            return
        self._message_id = message_id
        if turn:
            turn.add_text(kind, message_id, text)
        if not turn or turn.consumer_task or self.listener:
            self._queue_update(turn, view or Update(update))

    def _queue_update(self, turn: TurnCollector | None, update: Update) -> None:
        if self._batches and self._batches[-1][0] is turn:
            self._batches[-1][1].append(update)
        elif turn or self.listener:
            self._batches.append((turn, [update]))
        else:
            (self.history if self.is_replaying else self.unclaimed).append(update)

    async def _deliver_batch(self, turn: TurnCollector | None, batch: list[Update]) -> None:
        try:
            if self.listener:
                await resolve_awaitable(self.listener(batch.copy()))
        except Exception as error:
            self._handle_callback_error(turn, error)
        if turn and turn.consumer_task and batch:
            released = asyncio.Event()
            turn.offer_batch(batch, released.set)
            await released.wait()

    def _handle_callback_error(self, turn: TurnCollector | None, error: Exception) -> None:
        if not turn or turn.is_abandoned:
            log.error("a callback of a session failed outside a turn", exc_info=error)
            return
        turn.set_error(error)
        if turn is self._get_open_turn():
            self.cancel_open_turn()


class Subagent(SessionReceiver):
    """A child session that the agent runs. It inherits the roots and permissions of `parent`."""

    def __init__(self, connection: Connection, id: str, parent: SessionReceiver) -> None:
        super().__init__(connection, id, parent.roots, parent.permissions, None)
        self.parent = parent
        self.info = JsonView()
        """The merged fields of its `subagent_update`s: `title`, `state` and so on."""
        self._can_cancel = False
        self._is_cancelled = False

    @property
    def is_background(self) -> bool:
        """Whether the parent lists it as background work, which the parent's cancel excludes."""
        return self.id in collect_strings(self.parent.state.background or (), "sessionId")

    def handle_subagent_update(self, update: Message, *, is_replayed: bool) -> None:
        """Process a `subagent_update` about this child."""
        self.info.update(update)
        if "capabilities" in update:
            has_capability = get_nested(update, "capabilities", "cancel") is not None
            self._can_cancel = has_capability and not is_replayed
        if get_nested(update, "state", "state") in ("idle", "unknown"):
            self._is_cancelled = False
        # An agent that cancels its own requests may also repeat an old stop reason.
        was_cancelled = get_nested(update, "state", "stopReason") == "cancelled"
        if was_cancelled and not self._connection.version.agent_cancels_requests:
            dismiss_user_requests(self._connection, self.id)

    def cancel(self) -> None:
        """Send `session/cancel` for this child. The parent's turn continues."""
        if not self._can_cancel:
            raise UnsupportedError("the agent has not offered to cancel this subagent")
        self._is_cancelled = True
        self.send_cancel()

    def is_cancelling(self) -> bool:
        return self._is_cancelled or (self.parent.is_cancelling() and not self.is_background)
