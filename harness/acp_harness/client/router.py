"""Routes the agent's notifications: updates to their session, others to the user's callbacks."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from acp_harness.client.connection import Connection
from acp_harness.client.session_receiver import (
    MAX_UNCLAIMED,
    SessionReceiver,
    Subagent,
    dismiss_user_requests,
)
from acp_harness.client.transcript_recorder import log
from acp_harness.transport.chunk_batches import ChunkBatch
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import Message

Handler: TypeAlias = Callable[[Any], Awaitable[Any] | Any]


class Router:
    """The sessions of one connection, by id. Implements `NotificationReceiver`."""

    def __init__(
        self,
        connection: Connection,
        handlers: Mapping[str, Handler],
        on_notification: Handler | None,
        on_subagent: Callable[[Subagent], object] | None,
    ) -> None:
        self.connection = connection
        self.receivers: dict[str, SessionReceiver] = {}
        self.active_receivers: set[SessionReceiver] = set()
        """The receivers with an open turn. Their listeners are told of any agent activity."""
        self.removed_ids: set[str] = set()
        self._handlers = handlers
        self._on_notification = on_notification
        self._has_update_handler = bool(on_notification) or "session/update" in handlers
        self._on_subagent = on_subagent
        self._pending_setup_count = 0
        self._early_updates: deque[tuple[str, str, Message]] = deque(maxlen=MAX_UNCLAIMED)
        self._updated_receivers: dict[SessionReceiver, None] = {}
        self._handler_calls: list[tuple[Handler, Iterable[Any]]] = []
        self._had_other_notification = False

    @contextmanager
    def buffer_early_updates(self) -> Iterator[None]:
        """Keep updates for unknown sessions, which may precede the `session/new` response."""
        self._pending_setup_count += 1
        try:
            yield
        finally:
            self._pending_setup_count -= 1
            if not self._pending_setup_count:
                self._early_updates.clear()

    def add_receiver(self, receiver: SessionReceiver) -> None:
        """Route updates to `receiver`, starting with the buffered ones."""
        self.receivers[receiver.id] = receiver
        self.removed_ids.discard(receiver.id)
        for session_id, kind, update in list(self._early_updates):
            if session_id == receiver.id:
                self._route_update(session_id, kind, update, is_buffered=True)

    def remove_receiver(self, root: SessionReceiver) -> None:
        """Stop routing to `root` and its subagents."""
        for receiver in root.list_subtree():
            if self.receivers.get(receiver.id) is receiver:
                del self.receivers[receiver.id]
                self.removed_ids.add(receiver.id)
                self.connection.turn_tracker.remove_session(receiver.id)

    def cancel_session(self, session_id: str, params: Any = None) -> None:
        """Cancel a session, including one that was created with a raw request."""
        if session_id in self.receivers:
            self.receivers[session_id].send_cancel()
        else:
            self.connection.send_notification("session/cancel", params or {"sessionId": session_id})
            dismiss_user_requests(self.connection, session_id)

    def handle_notification(self, message: Message) -> None:
        self._queue_handler_calls(message)
        update = get_nested(message, "params", "update")
        if message["method"] == "session/update" and type(update) is dict:
            session_id = get_text(message, "params", "sessionId")
            self._route_update(session_id, get_text(update, "sessionUpdate"), update)
        else:
            self._had_other_notification = True

    def handle_update(self, message: Message) -> None:
        if self._has_update_handler:
            self._queue_handler_calls(message)
        params = message["params"]
        update = params["update"]
        self._route_update(params["sessionId"], update["sessionUpdate"], update)

    def handle_chunk_batch(self, batch: ChunkBatch) -> None:
        receiver = self.receivers.get(get_text(batch.first["params"], "sessionId"))
        if "session/update" in self._handlers or not (receiver and receiver.add_chunk_batch(batch)):
            for message in batch.iter_messages():
                self.handle_notification(message)
        elif self._on_notification:
            self._handler_calls.append((self._on_notification, batch.iter_messages()))

    def finish_read(self, byte_count: int, *, had_request_or_response: bool) -> None:
        receivers, self._updated_receivers = self._updated_receivers, {}
        has_activity = had_request_or_response or self._had_other_notification
        for receiver in receivers:
            has_activity = has_activity or isinstance(receiver, Subagent)
            receiver.finish_read(byte_count)
        for receiver in self.active_receivers if has_activity else ():
            if receiver not in receivers:
                receiver.finish_read(byte_count)
        if self._handler_calls:
            job = partial(_call_handlers, self._handler_calls)
            self.connection.flow.shared_queue.add_job(job, byte_count)
            self._handler_calls = []
        self._had_other_notification = False

    def _queue_handler_calls(self, message: Message) -> None:
        if self._on_notification:
            self._handler_calls.append((self._on_notification, (message,)))
        if handler := self._handlers.get(message["method"]):
            self._handler_calls.append((handler, (message.get("params"),)))

    def _route_update(
        self, session_id: str, kind: str, update: Message, is_buffered: bool = False
    ) -> None:
        if receiver := self.receivers.get(session_id):
            self._updated_receivers[receiver] = None
            receiver.handle_update(kind, update)
            if kind == "subagent_update":
                self._update_subagent(receiver, update)
        elif self._pending_setup_count:
            self._early_updates.append((session_id, kind, update))
        if kind in self.connection.turn_tracker.update_kinds and not is_buffered:
            self.connection.track_update(session_id, update)

    def _update_subagent(self, parent: SessionReceiver, update: Message) -> None:
        child_id = get_text(update, "sessionId")
        if is_new := child_id not in self.receivers:
            self.add_receiver(Subagent(self.connection, child_id, parent))
        child = self.receivers[child_id]
        if not isinstance(child, Subagent) or child.parent is not parent:
            return
        parent.subagents[child_id] = child
        if is_new:
            child.is_replaying = parent.is_replaying
        child.handle_subagent_update(update, is_replayed=parent.is_replaying)
        if is_new and self._on_subagent:
            try:
                self._on_subagent(child)
            except Exception:
                log.exception("on_subagent failed")


async def _call_handlers(calls: list[tuple[Handler, Iterable[Any]]]) -> None:
    for handler, arguments in calls:
        for argument in arguments:
            try:
                # Inlines `resolve_awaitable`, because this runs for every update.
                if hasattr(result := handler(argument), "__await__"):
                    await result
            except Exception:
                log.exception("a handler for a notification failed")
