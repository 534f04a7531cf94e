"""Running one turn of an agent concurrently with the response that relays it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from acp_harness.backends.interface import (
    BackendError,
    Conversation,
    Failure,
    Image,
    Outcome,
    Update,
)
from acp_harness.bridge.policy.reply import Reply, ReplyEvent, TextDelta
from acp_harness.bridge.policy.values import Json

DENIAL_TIMEOUT_SECONDS = 0.5
"""How long a call is held for Cursor to report that it was denied, before Cursor is stopped."""


class Turn:
    """An agent's turn, in its own task.

    The response can therefore end as soon as the bridge has a call to forward, while the agent is
    still terminating, and a cancelled response still terminates the agent cleanly.
    """

    def __init__(self, reply: Reply, *, force: bool, mark: Callable[[str], None]) -> None:
        self.reply = reply
        self.outcome = Outcome()
        self.counts: Counter[str] = Counter()
        """The numbers of reads, updates and permission requests, for the debug log."""
        self.write_text: Callable[[list[TextDelta]], Awaitable[None]] | None = None
        """Set while the response is idle and accepts text directly, which saves two task switches
        for each read."""
        self._force = force
        self._mark = mark
        self._conversation: Conversation | None = None
        self._opening_task: asyncio.Task[object] | None = None
        self._denial_timer: asyncio.TimerHandle | None = None
        self._events_ready = asyncio.Event()
        self._events_drained = asyncio.Event()
        self._has_agent_finished = False

    @property
    def session_id(self) -> str | None:
        """The agent's id of the chat, once it has sent one."""
        return self._conversation.session_id if self._conversation else None

    async def run_turn(
        self,
        conversation: AbstractAsyncContextManager[Conversation],
        prompt: str,
        images: Sequence[Image],
    ) -> None:
        """Open `conversation` and send the prompt. Any error becomes `outcome.failure`."""
        if self.reply.is_finished:
            return
        self._opening_task = asyncio.current_task()
        try:
            async with conversation as self._conversation:
                self._opening_task = None
                # Print mode starts its process inside `send`, before the first suspension.
                asyncio.get_running_loop().call_soon(self._mark, "child-created")
                outcome = await self._conversation.send_prompt(
                    prompt, self._handle_updates, self._handle_permission, images=images
                )
                self._set_outcome(outcome)
        except BackendError as error:
            self._set_outcome(Outcome(failure=error.failure))
        except Exception as error:
            self._set_outcome(Outcome(failure=Failure(f"{type(error).__name__}: {error}")))

    async def iterate_batches(self) -> AsyncIterator[list[ReplyEvent]]:
        """Yield the events to send, until the agent finishes or the bridge ends the turn."""
        is_last = False
        while not is_last:
            await self._events_ready.wait()
            self._events_ready.clear()
            is_last = self._has_agent_finished or self.reply.is_finished
            if events := self.reply.drain_events():
                self.write_text = None
                yield events
            self._events_drained.set()

    def abort_turn(self) -> None:
        """End the turn if it is still open, because the client has disconnected."""
        self.reply.finish_turn()
        self._events_drained.set()
        if self._opening_task:
            self._opening_task.cancel()
        elif self._conversation and not self._has_agent_finished:
            self._conversation.cancel_turn()

    async def _handle_updates(self, updates: list[Update]) -> None:
        if self.reply.is_finished or self._has_agent_finished:
            return
        if not self.counts["reads"]:
            self._mark("first-stdout-byte")
        self.counts["reads"] += 1
        self.counts["updates"] += len(updates)
        self.reply.process_updates(updates)
        if self.write_text and (deltas := self.reply.drain_text()):
            await self.write_text(deltas)
        else:
            await self._wait_until_drained()

    async def _handle_permission(self, params: Json) -> str | None:
        if self._has_agent_finished:
            return None
        self.counts["permissionRequests"] += 1
        option_id = self.reply.select_permission_option(params, self._force)
        await self._wait_until_drained()
        return option_id

    async def _wait_until_drained(self) -> None:
        """Apply backpressure to the agent until the response has taken the ready events."""
        if self.reply.is_awaiting_denial and not self._denial_timer:
            loop = asyncio.get_running_loop()
            self._denial_timer = loop.call_later(DENIAL_TIMEOUT_SECONDS, self._release_held_call)
        self._notify_response()
        if not self.reply.is_finished:
            self._events_drained.clear()
            await self._events_drained.wait()

    def _release_held_call(self) -> None:
        if self.reply.is_awaiting_denial:
            self.reply.release_held_call()
            self._notify_response()

    def _notify_response(self) -> None:
        self._events_ready.set()
        if self.reply.is_finished and self._conversation:
            # Before the call is sent, so that only the client runs it.
            self._conversation.cancel_turn()

    def _set_outcome(self, outcome: Outcome) -> None:
        self._opening_task = None
        self.reply.release_held_call()
        # An agent that the bridge stopped has not failed.
        if not (self.reply.is_finished or self._has_agent_finished):
            self.outcome = outcome
        self._has_agent_finished = True
        self._events_ready.set()
