"""Responding to one chat request: building the prompt, relaying the turn, reporting a failure."""

import time
from typing import Any

from aiohttp import web

from acp_harness.backends.interface import Failure
from acp_harness.bridge.access import HttpError
from acp_harness.bridge.backend_registry import Route
from acp_harness.bridge.log import Timeline
from acp_harness.bridge.modes import Mode
from acp_harness.bridge.output import Completion, OutputEvent
from acp_harness.bridge.policy.errors import (
    Diagnosis,
    diagnose_failure,
    diagnose_ignored_denial,
    strip_ansi,
)
from acp_harness.bridge.policy.prompt import (
    build_follow_up_prompt,
    build_full_prompt,
    build_retry_messages,
    format_tool_result,
)
from acp_harness.bridge.policy.reply import Progress, Reply, ReplyEvent, TextDelta
from acp_harness.bridge.policy.request import ChatRequest, find_last_index
from acp_harness.bridge.policy.resume import Chat, compute_chat_key, is_chat_lost
from acp_harness.bridge.policy.tool_calls import RunLocally
from acp_harness.bridge.policy.usage import build_openai_usage
from acp_harness.bridge.policy.values import Json
from acp_harness.bridge.state import Bridge
from acp_harness.bridge.turn import Turn
from acp_harness.client.cursor.notice import find_failure_notice


class ChatResponder:
    """Writes the response to `request` to `output`."""

    def __init__(
        self,
        bridge: Bridge,
        request: ChatRequest,
        route: Route,
        mode: Mode,
        output: Completion,
        timeline: Timeline,
    ) -> None:
        self._bridge = bridge
        self._request = request
        self._route = route
        self._mode = mode
        self._output = output
        self._timeline = timeline
        self._is_resumable = route.kind == "print" and bridge.settings.session_resume
        self._has_sent_output = False
        self._withheld_events: list[OutputEvent] = []

    async def send_response(self) -> web.StreamResponse:
        """Run the turn and end the response. Raises `HttpError` if it fails before any output."""
        messages = self._request.messages
        turn = await self._resume_chat() or await self._send_messages(messages)
        while retry := turn.reply.retry:
            retry_messages = build_retry_messages(self._output.message, retry.call, retry.notice)
            turn = await self._send_messages([*messages, *retry_messages])
        diagnosis = self._diagnose_turn(turn)
        if diagnosis and not self._has_sent_output:
            raise HttpError(diagnosis.http_status, diagnosis.notice, code=diagnosis.kind)
        turn.reply.finish_turn(diagnosis.notice if diagnosis else None)
        await self._deliver_events(turn.reply.drain_events(), turn)
        if self._is_resumable and turn.session_id and not diagnosis:
            key = self._compute_chat_key([*messages, self._output.message])
            self._bridge.chats.store_chat(Chat(key, turn.session_id, time.monotonic()))
        usage = turn.reply.cost | (turn.outcome.usage or {})
        return await self._output.close(
            build_openai_usage(usage, input_includes_cache=self._route.kind != "print")
        )

    async def _send_messages(self, messages: list[Json]) -> Turn:
        return await self._relay_turn(build_full_prompt(messages, self._mode.listing))

    async def _resume_chat(self) -> Turn | None:
        """Run the turn in Cursor's stored chat. Return None if the full prompt must be sent."""
        messages = self._request.messages
        known_count = find_last_index(messages, "assistant") + 1 if self._is_resumable else 0
        if not 0 < known_count < len(messages):
            return None
        key = self._compute_chat_key(messages[:known_count])
        chat = self._bridge.chats.pop_chat(key, time.monotonic())
        if chat is None:
            return None
        last_reply, new_messages = messages[known_count - 1], messages[known_count:]
        prompt = build_follow_up_prompt(last_reply, new_messages, self._mode.listing)
        turn = await self._relay_turn(prompt, chat.session_id)
        if failure := turn.outcome.failure:
            if not is_chat_lost(strip_ansi(failure.text)):
                self._bridge.chats.store_chat(chat)
            elif not self._has_sent_output:
                self._write_log(
                    "warn", "resume", "The chat no longer exists; sending the full prompt"
                )
                return None
        return turn

    def _compute_chat_key(self, messages: list[Json]) -> bytes:
        return compute_chat_key(self._bridge.workspace, self._request, messages)

    async def _relay_turn(self, prompt: str, resume: str | None = None) -> Turn:
        self._timeline.mark_phase("prompt-built")
        bridge, route, policy = self._bridge, self._route, self._mode.policy
        self._write_log(
            "debug",
            "backend",
            "Starting a turn",
            backend=route.kind,
            command=route.command,
            restriction=policy.restriction.name.lower(),
            resumed=bool(resume),
            promptLength=len(prompt),
        )
        turn = Turn(Reply(policy), force=bridge.settings.force, mark=self._timeline.mark_phase)
        conversation = bridge.backends.open_conversation(route, self._request.model, resume)
        bridge.turns.start_task(turn.run_turn(conversation, prompt, self._request.images))
        try:
            async for events in turn.iterate_batches():
                await self._deliver_events(events, turn)
                turn.write_text = self._output.write_text if self._has_sent_output else None
        except BaseException:
            turn.abort_turn()
            self._output.abort_writes()
            raise
        finally:
            calls = self._output.message.get("tool_calls", ())
            self._write_log(
                "debug",
                "stream",
                "The turn ended",
                **turn.counts,
                stopReason=turn.outcome.stop_reason,
                endedByBridge=turn.reply.is_finished,
                forwarded=[call["function"]["name"] for call in calls],
            )
        return turn

    async def _deliver_events(self, events: list[ReplyEvent], turn: Turn) -> None:
        ready, self._withheld_events = self._withheld_events, []
        for event in events:
            if isinstance(event, RunLocally):
                await self._write_events(ready, turn)
                ready = await self._run_local_call(event)
            else:
                ready.append(event)
        # Over ACP Cursor reports a failure as text. Sending it would commit the status 200.
        last_text = turn.reply.last_text
        is_only_output = not self._has_sent_output and ready == [TextDelta("content", [last_text])]
        if is_only_output and not turn.reply.is_finished and find_failure_notice(last_text):
            self._withheld_events = ready
        else:
            await self._write_events(ready, turn)

    async def _write_events(self, events: list[OutputEvent], turn: Turn) -> None:
        if events:
            self._has_sent_output = True
            await self._output.write(events, turn.session_id)
            if self._request.stream:
                self._timeline.mark_phase("first-sse-write")

    async def _run_local_call(self, verdict: RunLocally) -> list[OutputEvent]:
        result, call = await self._mode.executor.run_call(verdict), verdict.call
        text = format_tool_result(call.name, call.id, result.text)
        progress = Progress(call.id, "completed" if result.ok else "failed")
        progress_events = [progress] if self._mode.policy.reports_progress else []
        return [TextDelta("content", [f"\n\n{text}\n\n"]), *progress_events]

    def _diagnose_turn(self, turn: Turn) -> Diagnosis | None:
        """Log the turn's failure, if any, and return its diagnosis if the user should see it."""
        if tool := turn.reply.executed_denied_tool:
            self._write_log("error", "chat", "Cursor executed a denied call", tool=tool)
            return diagnose_ignored_denial(tool)
        outcome, is_acp = turn.outcome, self._route.kind == "acp"
        failure = outcome.failure or (_find_failure_in_reply(turn.reply) if is_acp else None)
        if failure is None:
            return None
        diagnosis = diagnose_failure(
            self._bridge.log.redactor.redact_text(strip_ansi(failure.text))
        )
        fields = {
            "class": diagnosis.kind,
            "recoverable": diagnosis.recoverable,
            "exit": failure.exit_status,
        }
        has_replied = turn.reply.has_text or outcome.stop_reason == "end_turn"
        if diagnosis.kind == "quota" and failure.exit_status is not None and has_replied:
            self._write_log("warn", "chat", "The usage limit was reached after the reply", **fields)
            return None
        self._write_log("error", "chat", "The turn failed", **fields)
        return diagnosis

    def _write_log(self, level: str, component: str, message: str, **fields: Any) -> None:
        self._bridge.log.write(level, component, message, requestId=self._output.id, **fields)


def _find_failure_in_reply(reply: Reply) -> Failure | None:
    """Detect a failed ACP turn that ended normally: it has no output, or an error as text."""
    if reply.is_finished:
        return None
    if reply.is_empty:
        return Failure("The agent ended the turn without a reply.")
    return Failure(text) if (text := find_failure_notice(reply.last_text)) else None
