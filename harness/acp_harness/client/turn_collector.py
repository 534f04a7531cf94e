"""Collects the output of one turn, or hands it to the task that streams the turn."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import Final

from acp_harness.client.flow_control import JobFuture
from acp_harness.client.message_list import MessageList
from acp_harness.client.results import PromptResult, ToolCall, Update
from acp_harness.protocol import Turn
from acp_harness.transport.errors import ClientError
from acp_harness.wire.transcript import Message

REPLY_KINDS: Final = frozenset({"agent_message_chunk", "agent_message"})
THOUGHT_KINDS: Final = frozenset({"agent_thought_chunk", "agent_thought"})
UPSERT_KINDS: Final = frozenset({"agent_message", "agent_thought"})


class TurnCollector:
    """One turn, for the task that waits for it. Implements `TurnObserver`.

    `release_session` is called when the turn has ended, in the context of that task. The turn is
    finished once the callback jobs that it returns have run.
    """

    protocol_turn: Turn
    """Set once the prompt is sent."""
    outcome: Turn | ClientError | None = None
    """None while the turn is open."""
    is_cancelled = False
    is_abandoned = False
    """No caller waits for the turn any more."""
    error: Exception | None = None
    """The first timeout, or exception from a callback of the user's."""
    batch: list[Update] | None = None
    """The updates that `consumer_task` has not finished processing."""
    _on_release: Callable[[], None] | None = None
    _waiter: asyncio.Future[None] | None = None
    _pending_jobs: list[JobFuture] | None = None
    _last_chunk = ""

    def __init__(
        self,
        release_session: Callable[[], list[JobFuture]],
        *,
        collect: bool,
        stream: bool,
        has_upserts: bool,
    ) -> None:
        self.consumer_task = asyncio.current_task() if stream else None
        self._release_session = release_session
        self._context = copy_context()
        self._is_collecting = collect
        if collect:
            self._messages, self._thoughts = MessageList(has_upserts), MessageList(has_upserts)
            self._tool_calls: dict[str, ToolCall] = {}

    async def wait_for_batch(self) -> list[Update] | None:
        """Return the next `batch`, or None once the turn is finished. Raises `error`."""
        while not (self.batch or self.error or self._is_finished()):
            self._waiter = asyncio.get_running_loop().create_future()
            await self._waiter
        if self.error:
            raise self.error
        return self.batch

    def set_outcome(self, outcome: Turn | ClientError) -> None:
        self.outcome = outcome

    def finish_turn(self) -> None:
        self._pending_jobs = self._context.run(self._release_session)
        self._wake_waiter()

    def add_text(self, kind: str, message_id: str, text: str) -> None:
        """Process the `text` of an update of a message or thought."""
        is_reply = kind in REPLY_KINDS
        if is_reply and text:
            self._last_chunk = text
        if not self._is_collecting:
            return
        if is_reply:
            messages, self._thoughts.is_open = self._messages, False
        else:
            messages, self._messages.is_open = self._thoughts, False
        if kind in UPSERT_KINDS:
            messages.replace_text(message_id, text)
        else:
            messages.append_text(message_id, text)

    def add_chunks(self, kind: str, message_id: str, texts: list[str]) -> None:
        """Like `add_text` for each of `texts`."""
        self.add_text(kind, message_id, "".join(texts) if self._is_collecting else "")
        if kind in REPLY_KINDS:
            self._last_chunk = next(filter(None, reversed(texts)), self._last_chunk)

    def add_tool_call(self, tool_call: ToolCall) -> None:
        """Record the latest state of a tool call."""
        if not self._is_collecting:
            return
        tool_call_id = tool_call.get("toolCallId")
        if type(tool_call_id) is not str:
            tool_call_id = ""
        if (stored := self._tool_calls.get(tool_call_id)) is None:
            self._tool_calls[tool_call_id] = tool_call
            self._messages.is_open = self._thoughts.is_open = False
        elif stored is not tool_call:
            stored.update(tool_call)

    def set_error(self, error: Exception) -> None:
        """Make the waiting caller raise `error`, unless there is an earlier one."""
        self.error = self.error or error
        self._wake_waiter()

    def offer_batch(self, batch: list[Update], on_release: Callable[[], None]) -> None:
        """Hand `batch` to `consumer_task`, and call `on_release` once that has processed it."""
        self.batch, self._on_release = batch, on_release
        self._wake_waiter()

    def release_batch(self) -> None:
        """Signal that `batch` has been processed."""
        if on_release := self._on_release:
            self.batch = self._on_release = None
            on_release()

    def abandon_turn(self) -> None:
        """Stop collecting and streaming."""
        self.is_abandoned, self.consumer_task, self._is_collecting = True, None, False
        self.release_batch()

    def build_result(self, fields: Message) -> PromptResult:
        """Return a result with the agent's `fields` and the collected output."""
        result = PromptResult(fields)
        result.last_chunk = self._last_chunk
        if self._is_collecting:
            result.messages = self._messages.build_messages()
            result.thoughts = self._thoughts.build_messages()
            result.text = "".join([message.text for message in result.messages])
            result.tool_calls = tuple(self._tool_calls.values())
        return result

    def _is_finished(self) -> bool:
        """If only a callback job is outstanding, also arrange a wake-up for its end."""
        if self._pending_jobs is None:
            return False
        for job in self._pending_jobs:
            if not job.done():
                job.add_done_callback(lambda _: self._wake_waiter())
                return False
        return True

    def _wake_waiter(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
