"""Pending JSON-RPC requests in both directions. Each is completed exactly once."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from acp_harness.client.transcript_recorder import log
from acp_harness.wire.jsonrpc import (
    INTERNAL_ERROR,
    REQUEST_CANCELLED,
    RpcError,
    build_error,
    build_result,
)
from acp_harness.wire.request_tracker import RequestTracker
from acp_harness.wire.transcript import Message

RequestHandler = Callable[[Message], Awaitable[Any]]


class OutgoingRequest(NamedTuple):
    """A request to the agent.

    `on_response` runs before the next message is processed, so the state that it creates exists
    for an update that follows in the same read.
    """

    future: asyncio.Future[Any] | None
    """Fails if the connection ends first. None for a prompt, whose turn fails instead."""
    on_response: Callable[[Message], None]


def fail_future(future: asyncio.Future[Any], error: Exception) -> None:
    """Set `error` on `future` unless that is done."""
    if not future.done():
        future.set_exception(error)
        future.exception()  # A cancelled caller does not read it: suppress asyncio's warning.


class IncomingRequest:
    """A request from the agent. `handler` runs in a task while the request is in `pending`."""

    def __init__(
        self,
        message: Message,
        handler: RequestHandler,
        send_message: Callable[[Message], None],
        pending: "RequestTracker[IncomingRequest]",
    ) -> None:
        self.id = message["id"]
        self.method: str = message["method"]
        self.params = message.get("params")
        self._send_message = send_message
        self._pending = pending
        self._is_pending = True
        pending.add(self.id, self)
        self._task = asyncio.create_task(self._run_handler(handler, message))

    def send_result(self, result: Any) -> None:
        """Respond with `result` now, and cancel the handler."""
        self._send_response(build_result(self.id, result))

    def send_error(self, error: RpcError) -> None:
        """Respond with `error` now, and cancel the handler."""
        self._send_response(build_error(self.id, error))

    def cancel_handler(self) -> None:
        """Cancel the handler without sending a response."""
        self._is_pending = False
        self._pending.remove(self.id, self)
        if self._task is not asyncio.current_task():
            self._task.cancel()

    def _send_response(self, response: Message) -> None:
        if self._is_pending:
            self._send_message(response)
            self.cancel_handler()

    async def _run_handler(self, handler: RequestHandler, message: Message) -> None:
        try:
            try:
                self.send_result(await handler(message))
            except RpcError as error:
                self.send_error(error)
        except asyncio.CancelledError:  # Raised inside the handler, unless we have responded.
            self.send_error(RpcError(REQUEST_CANCELLED))
            raise
        except Exception:
            log.exception("the handler of a request from the agent failed")
            self.send_error(RpcError(INTERNAL_ERROR))
