"""Replays one recorded agent process over stdin and stdout.

Entries are replayed in recorded order for as long as the client follows it. If the client waits in
one session before it continues another, the steps of the first session are replayed early.
"""

from time import monotonic
from typing import TYPE_CHECKING, Any

from acp_fake_agent.replay.entry_queue import Step
from acp_fake_agent.replay.file_system import EFFECT_METHODS
from acp_fake_agent.replay.raw_output import RawRequestDetector, find_ambiguous_method
from acp_fake_agent.replay.recording_selector import RecordingSelector
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_fake_agent.replay.shared_state import SharedReplayState
from acp_fake_agent.runtime.stdio import Behavior
from acp_fake_agent.runtime.tasks import FOREVER, YIELD_CONTROL, TaskGenerator, Wait
from acp_harness.wire import jsonrpc
from acp_harness.wire.json_access import get_nested, get_text
from acp_harness.wire.transcript import AGENT, Effect, Eof, Exit, FileChange, Junk, Message, Stderr

if TYPE_CHECKING:
    from acp_fake_agent.replay.file_editor import FileEditor
    from acp_fake_agent.replay.mcp_calls import McpCaller
    from acp_fake_agent.replay.request_guard import RequestGuard

DRIFT_STATUS = 1
_REORDER_DELAY = 0.25  # Seconds to wait for the client before reordering sessions.


class Replayer(Behavior):
    """Performs the agent's recorded steps and waits for each of the client's."""

    def __init__(
        self, selector: RecordingSelector, session: ReplaySession, shared_state: SharedReplayState
    ) -> None:
        self._selector = selector
        self._session = session
        self._shared_state = shared_state
        self._editors: dict[ReplaySession, FileEditor] = {}
        self._mcp_caller: McpCaller | None = None
        self._request_guard: RequestGuard | None = None
        self._raw_detector = RawRequestDetector()
        self._history: list[Message | Junk] | None = []
        """The client's messages so far, or None once the recording is committed."""
        self._session_ids: list[str] = []
        self._input_count = 0
        self._reorder_delay = _REORDER_DELAY
        self._clock = (0.0, monotonic())
        self._closed = self._stopped = False

    def handle_start(self) -> None:
        self.link.start_task(self._run_replay())

    def handle_eof(self) -> None:
        self._closed = True
        self._input_count += 1

    def handle_input(self, item: Message | Junk) -> None:
        if self._stopped:
            return
        self._input_count += 1
        if self._accept_message(self._session, item) or self._switch_recording(item):
            return
        from acp_fake_agent.replay import drift

        steps = self._session.queue.list_remaining()
        if any(step.is_awaited for step in steps) or not self._session.queue.exits_unprompted:
            self._fail_with_drift(drift.format_mismatch(self._selector, self._session, item), item)

    def _accept_message(self, session: ReplaySession, item: Message | Junk) -> bool:
        if (match := session.find_step(item)) is None:
            return False
        step = match[0]
        commits = self._history is not None and step.method == "session/prompt"
        if commits and not self._shared_state.commit_recording(session.index):
            return False
        if session is not self._session:
            self._shared_state.move_claim(self._session.index, session.index)
            for entry_index in session.received:
                self._shared_state.record_entry(session.index, entry_index)
            self._session = session
        session.accept_step(item, *match)
        self._shared_state.record_entry(session.index, step.entry_index)
        if commits:
            self._history = None
        elif self._history is not None:
            self._history.append(item)
        return True

    def _switch_recording(self, item: Message | Junk) -> bool:
        """Switch to a recording that matches `item`: concurrent processes start in any order."""
        return self._history is not None and any(
            session.index != self._session.index
            and session.fast_forward(
                self._history, self._session_ids, self._session.pending_requests
            )
            and self._accept_message(session, item)
            for session in self._selector.iter_sessions()
        )

    def _run_replay(self) -> TaskGenerator[None]:
        try:
            yield from self._replay_steps()
        finally:
            if self._mcp_caller:
                self._mcp_caller.close()
            if self._request_guard:
                self._request_guard.close()

    def _replay_steps(self) -> TaskGenerator[None]:
        while not self._stopped:
            session = self._session
            if session.can_send_raw_updates() and (updates := session.queue.pop_plain_updates()):
                self.link.write(b"\n".join(updates) + b"\n")
            elif (step := session.queue.peek_step()) is None:
                yield from self._wait_for_eof(session)
            elif step.is_awaited and not self._is_satisfied(step):
                yield from self._wait_for_client(step)
            else:
                yield from self._perform_step(step)
            if self.link.congested:
                yield YIELD_CONTROL

    def _wait_for_eof(self, session: ReplaySession) -> TaskGenerator[None]:
        """Exit at the client's EOF if the recording, perhaps handwritten, has no exit entry."""
        yield Wait(lambda: self._closed or session.is_command or session is not self._session)
        if session is self._session:
            self._exit_process(0)

    def _is_satisfied(self, step: Step) -> bool:
        return isinstance(step.event, Eof) and (self._closed or not self._session.reads_input())

    def _wait_for_client(self, step: Step) -> TaskGenerator[None]:
        """Wait until the client sends input or a step of another lane has been performed."""
        session, input_count = self._session, self._input_count

        def wait_for_input(seconds: float | None = None) -> Wait:
            return Wait(lambda: self._input_count != input_count, seconds=seconds)

        if lanes := session.list_waiting_lanes() - {step.lane}:
            yield wait_for_input(0 if self._closed else self._reorder_delay)
            if self._input_count == input_count and (ahead := session.queue.find_ready_step(lanes)):
                self._reorder_delay = 0.0
                yield from self._perform_step(ahead)
                return
        if self._input_count == input_count and not self._closed:
            if not session.list_waiting_lanes() or step.kind == "response":
                yield wait_for_input()
                return
            yield wait_for_input(self._selector.timeout)
            if self._input_count == input_count:
                yield wait_for_input(
                    self._selector.get_delay_before(session.index, step.entry_index)
                )
        if self._closed and self._input_count == input_count and self._selector.partial:
            self._exit_process(0)
        elif self._input_count == input_count:
            from acp_fake_agent.replay import drift

            report = drift.format_missing_message(session.bindings, step.event, closed=self._closed)
            self._fail_with_drift(report, is_early_exit=self._closed)

    def _perform_step(self, step: Step) -> TaskGenerator[None]:
        session = self._session
        if step.sender == AGENT and self._selector.is_paced:
            recorded, live = self._clock
            due = live + max(step.at - recorded, 0.0)
            yield Wait(seconds=due - monotonic())
            self._clock = step.at, due
        elif self._selector.is_paced:
            self._clock = step.at, monotonic()
        if session is not self._session or self._stopped:
            return
        if step.is_terminal_effect and self._selector.is_trusted:  # The live command repeats it.
            session.queue.mark_played(step)
            return
        if step.is_file_event:
            yield from self._apply_file_step(step)
            return
        session.queue.mark_played(step)
        if type(step.event) is Effect:
            yield from self._perform_effect(step)
        elif step.sender == AGENT:
            event = self._verify_event(step, session.to_live_event(step))
            if self._stopped:
                return
            if step.request and get_nested(step.request.live_params, "mcpServers"):
                from acp_fake_agent.replay.effects import start_mcp_servers

                start_mcp_servers(session, self._get_mcp_caller())
            yield from self._emit_event(event, step)

    def _emit_event(self, event: Any, step: Step) -> TaskGenerator[None]:
        if isinstance(event, dict):
            self.link.send_message(event)
            if self._history is not None and (
                session_id := get_nested(event, "result", "sessionId")
            ):
                self._session_ids.append(session_id)
        elif isinstance(event, Junk):
            self.link.write(event.data + (b"" if event.reason == "unended" else b"\n"))
        elif isinstance(event, Stderr):
            self.link.queue_stderr(event.text)
        elif isinstance(event, Eof):
            self.link.call_after_output(self.link.close_output)
        elif isinstance(event, Exit):
            if (
                self._session.is_command
                and event.status < 0
                and not self._session.queue.exits_unprompted
            ):
                # The caller killed this command in the recording. Wait for it to do so again.
                gap = self._selector.get_delay_before(self._session.index, step.entry_index - 1)
                yield Wait(seconds=gap + self._selector.timeout)
            self._exit_process(event.status)
            yield FOREVER

    def _flush_output(self) -> TaskGenerator[None]:
        """Wait until earlier output is written, so that no effect precedes its cause."""
        flushed: list[bool] = []
        self.link.call_after_output(lambda: flushed.append(True))
        self.link.call_after_output(self.link.wake_loop)
        yield Wait(lambda: flushed)

    def _perform_effect(self, step: Step) -> TaskGenerator[None]:
        from acp_fake_agent.replay.effects import perform_effect

        session, selector, caller = self._session, self._selector, self._get_mcp_caller()
        yield from self._flush_output()
        if session is not self._session or self._stopped:
            return
        if report := (yield from perform_effect(step, session, caller, selector.is_temporary)):
            self._fail_with_drift(report)

    def _apply_file_step(self, first: Step) -> TaskGenerator[None]:
        from acp_fake_agent.replay.file_editor import FileDriftError

        session = self._session
        yield from self._flush_output()
        if self._mcp_caller:  # A server that is still starting could import a written file.
            yield from self._mcp_caller.wait_for_handshakes()
        if session is not self._session or self._stopped:
            return
        steps = session.queue.list_file_steps(first)
        for step in steps:
            session.queue.mark_played(step)
        try:
            if self._has_unstarted_servers() and any(type(s.event) is FileChange for s in steps):
                raise FileDriftError(
                    "The recorded file change is refused: it precedes the start of the session's "
                    "MCP servers."
                )
            self._get_editor().apply_step([step.event for step in steps])
        except FileDriftError as error:
            self._fail_with_drift(str(error))

    def _has_unstarted_servers(self) -> bool:
        """Return whether a session with `mcpServers` is being opened while no turn is running."""
        if self._history is None and self._session.turns.get_open_turns():
            return False
        requests = self._session.pending_requests
        return any(get_nested(request.live_params, "mcpServers") for request in requests)

    def _verify_event(self, step: Step, event: Any) -> Any:
        """Return the live `event` to send, or fail if it hides a request from verification."""
        if isinstance(event, dict) and (method := find_ambiguous_method(event)):
            self._fail_with_drift(
                f"The recorded {method} is refused: its method is not a string, or a key such as "
                "`method` or `path` is not in lower case."
            )
        elif get_text(event, "method") in EFFECT_METHODS:
            return self._verify_effect_request(step, event)
        elif isinstance(event, Junk) and (
            method := self._raw_detector.detect_effect_method(event.data)
        ):
            self._fail_with_drift(
                f"The recorded {method} is refused: it is in a batch or another `line` entry, "
                "which replay cannot verify."
            )
        return event

    def _verify_effect_request(self, step: Step, request: Any) -> Any:
        """Return the live `request` to send, or fail if the client could do damage with it."""
        from acp_fake_agent.replay.file_editor import FileDriftError
        from acp_fake_agent.replay.request_guard import RequestGuard

        self._request_guard = self._request_guard or RequestGuard(self._shared_state.directory)
        try:
            return self._request_guard.verify_request(
                step, request, self._session, self._get_editor(), self._selector.is_trusted
            )
        except FileDriftError as error:
            self._fail_with_drift(str(error))
        return request

    def _get_mcp_caller(self) -> "McpCaller":
        from acp_fake_agent.replay.mcp_calls import McpCaller

        self._mcp_caller = self._mcp_caller or McpCaller(self.link, self._selector.timeout)
        return self._mcp_caller

    def _get_editor(self) -> "FileEditor":
        from acp_fake_agent.replay.file_editor import FileEditor

        session = self._session
        if session not in self._editors:
            editor = FileEditor(session.workspaces, session.bindings, self._selector.is_temporary)
            self._editors[session] = editor
        return self._editors[session]

    def _fail_with_drift(
        self, report: str, item: Message | Junk | None = None, *, is_early_exit: bool = False
    ) -> None:
        """Send `report` to the shared state, to stderr and to each pending request, then stop."""
        from acp_fake_agent.replay import drift

        self._shared_state.report_drift(report, is_early_exit=is_early_exit)
        text = drift.format_for_stderr(report, self._selector)
        self.link.queue_stderr(text)
        ids = [call.live_id for call in self._session.pending_requests]
        if isinstance(item, dict) and jsonrpc.get_message_kind(item) == "request":
            ids.append(item["id"])
        error = jsonrpc.RpcError(jsonrpc.INTERNAL_ERROR, text.strip())
        for request_id in ids:
            self.link.send_message(jsonrpc.build_error(request_id, error))
        turns, live_ids = self._session.turns, self._session.live_ids
        accepted = {turn.session_id for turn in turns.get_open_turns() if turn.response}
        for session_id in sorted(accepted):  # In v2 a turn outlasts its request.
            params = {"sessionId": live_ids.get(("sessionId", session_id), session_id)}
            failure = jsonrpc.build_error(None, error)["error"]
            self.link.send_message(turns.version.build_turn_failure({"params": params}, failure))
        self._stop_after_drift()

    def _stop_after_drift(self) -> None:
        self._exit_process(DRIFT_STATUS)

    def _exit_process(self, status: int) -> None:
        self._stopped = True
        self.link.queue_exit(status)
