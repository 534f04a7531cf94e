"""Builds a transcript from the proxied bytes, with entries for the agent's direct file access.

Each block is recorded before it is forwarded. So a file change precedes the message that reports
it, and changes that the client makes between turns are never attributed to the agent.
"""

import os
import threading
from collections.abc import Iterable
from time import monotonic

from acp_fake_agent.record import tool_paths
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.launchers import PACKAGE_RUNNERS
from acp_fake_agent.record.mcp_overlap import McpOverlapTracker
from acp_fake_agent.record.workspace import WorkspaceWatcher
from acp_fake_agent.replay.file_system import EFFECT_METHODS, TERMINAL_METHOD
from acp_fake_agent.replay.turn_state import TurnState
from acp_harness.cassette.format import Process
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.packed import (
    PackedRun,
    PackedTranscript,
    TranscriptPacker,
    is_session_update,
)
from acp_harness.cassette.placeholders import SETUP_METHODS, get_command_workspace, list_workspaces
from acp_harness.wire.framing import LimitError, LineSplitter, decode
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import IdKey, get_message_kind, make_id_key
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Effect,
    Entry,
    Eof,
    Event,
    Exit,
    Junk,
    Message,
    Side,
    Stderr,
)

_EXIT_EOF_WINDOW = 0.5  # An EOF on stdout within this many seconds of the exit is a part of it.
_REQUESTS_AFTER_CHANGES = ("session/request_permission", *EFFECT_METHODS)


class TranscriptRecorder:
    """Records one agent process. The methods are thread-safe."""

    def __init__(self, argv: list[str], environ: dict[str, str], path_filter: PathFilter) -> None:
        self.environ = environ
        self.failure: str | None = None
        self._argv = argv
        self._cwd = os.getcwd()
        self._packer = TranscriptPacker()
        self._splitters = {CLIENT: LineSplitter(), AGENT: LineSplitter()}
        self._stderr_splitter = LineSplitter(2**62)
        self._requests: DuplexRequestTracker[Message] = DuplexRequestTracker()
        self._turns = TurnState()
        self._session_ids: dict[IdKey, str] = {}
        """The session that each setup request created, by request id."""
        self._overlap = McpOverlapTracker()
        self._uses_acp = False
        self._has_scanned_block = False
        """Whether a scan has covered all changes that precede the messages of the current block."""
        self._client_closed = self._has_exited = False
        self._lock = threading.Lock()
        self._watcher = WorkspaceWatcher(path_filter)
        self._command_workspace = get_command_workspace(argv, self._cwd)
        # A package runner's option `-p` is not print mode.
        if not {"-p", "--print"}.isdisjoint(argv) and argv[0] not in PACKAGE_RUNNERS:
            self._watcher.add_root(self._command_workspace)
        self.start_time = monotonic()

    def record_traffic(self, sender: Side, data: bytes) -> None:
        """Record a block of stdin or stdout. Empty `data` means EOF."""
        with self._lock:
            if self.failure or self._has_exited:
                return
            try:
                self._record_lines(sender, self._splitters[sender].feed(data))
            except LimitError as error:
                self.failure = str(error)
                return
            if data:
                return
            if remainder := self._splitters[sender].close():
                self._add_entry(sender, Junk(remainder, "unended"))
            # The EOF of a stdin that was empty from the start is not recorded.
            if sender == AGENT or any(item.sender == CLIENT for item in self._packer.items):
                self._record_eof(sender)

    def record_stderr(self, data: bytes) -> None:
        """Record a block of stderr by lines, since block boundaries differ between runs."""
        with self._lock:
            lines = [line + b"\n" for line in self._stderr_splitter.feed(data)]
            for line in filter(None, lines if data else [self._stderr_splitter.close()]):
                self._add_entry(AGENT, Stderr(line.decode(errors="surrogateescape")))

    def record_mcp_exchange(self, data: Message) -> None:
        """Record a request to an MCP server or its response. The server repeats its own edits."""
        with self._lock:
            self._record_changes()
            if "method" in data:
                self._overlap.start_mcp_call(data["params"])
            else:
                self._overlap.finish_mcp_call()
            self._add_entry(AGENT, Effect("mcp", data))

    def find_session_id(self, setup_request: Message) -> str:
        """Return the id of the session that `setup_request` opened, once it is known."""
        with self._lock:
            default = get_text(setup_request, "params", "sessionId")
            return self._session_ids.get(make_id_key(setup_request["id"]), default)

    def add_warning(self, warning: str) -> None:
        with self._lock:
            self._watcher.add_warning(warning)

    def record_termination_signal(self) -> None:
        """Record the client's signal as its EOF, so that a replay waits for it."""
        with self._lock:
            self._record_eof(CLIENT)

    def record_exit(self, status: int) -> None:
        with self._lock:
            self._drop_final_eof()
            if self._is_turn_active():
                self._record_changes()
            self._add_entry(AGENT, Exit(status))
            self._has_exited = True

    def build_recording(self) -> Recording:
        workspaces = self._watcher.roots or ([] if self._uses_acp else [self._command_workspace])
        return Recording(
            Process(self._argv, PackedTranscript(self._packer.items)),
            self.environ,
            self._cwd,
            workspaces,
            list(self._watcher.dotenv_texts),
            self._watcher.get_warnings(),
            self.failure,
        )

    def _add_entry(self, sender: Side, event: Event) -> None:
        if not self._has_exited:
            self._packer.add_entry(Entry(sender, event, monotonic() - self.start_time))

    def _record_eof(self, sender: Side) -> None:
        if sender == AGENT or not self._client_closed:
            self._add_entry(sender, Eof())
        self._client_closed |= sender == CLIENT

    def _drop_final_eof(self) -> None:
        """Remove an EOF that the agent's exit caused, and the client's entries after it."""
        threshold = monotonic() - self.start_time - _EXIT_EOF_WINDOW
        items = self._packer.items
        for index in reversed(range(len(items))):
            if isinstance(entry := items[index], PackedRun) or entry.at < threshold:
                return
            if entry.sender == AGENT and isinstance(entry.message, Eof):
                items[index:] = [item for item in items[index + 1 :] if item.sender == AGENT]
                return

    def _is_turn_active(self) -> bool:
        """Return whether the agent is working. In print mode it is for its whole lifetime."""
        return not self._uses_acp or bool(self._turns.get_open_turns())

    def _record_lines(self, sender: Side, lines: list[bytes]) -> None:
        at = monotonic() - self.start_time
        self._has_scanned_block = False
        self._watcher.forget_resolved_paths()
        for line in lines:
            if sender == AGENT and self._packer.add_repeated_chunk(line, at):
                continue
            if isinstance(message := decode(line), Junk):
                self._add_entry(sender, message)
            elif sender == AGENT and is_session_update(message):
                self._record_update(message)
            else:
                self._record_message(sender, message)
            at = monotonic() - self.start_time

    def _record_update(self, message: Message) -> None:
        """Like `_record_message`, but for the agent's session updates, which are most messages."""
        update, was_active = message["params"]["update"], self._is_turn_active()
        has_ended_turn = bool(self._turns.track_message(AGENT, message))
        is_live = was_active or not self._is_replaying_history()
        is_final = is_live and get_text(update, "status") in self._turns.version.final_tool_statuses
        if is_live and "toolCallId" in update:
            self._record_named_paths(message, was_active=was_active, is_final=is_final)
        if has_ended_turn or (is_final and not self._has_scanned_block):
            self._record_changes(is_idle=not was_active)
            self._has_scanned_block = was_active and not self._overlap.open_mcp_call_count
        self._packer.add_update(message, monotonic() - self.start_time)

    def _record_message(self, sender: Side, message: Message) -> None:
        was_active = self._is_turn_active()
        ended_turns = self._turns.track_message(sender, message)
        request = self._requests.track_message(sender, message, message)
        if sender == CLIENT and get_message_kind(message) == "request":
            self._record_client_request(message, was_active=was_active and self._uses_acp)
            return
        if request is not None:
            self._handle_response(request, message)
        # A replayed tool call read and changed nothing.
        is_live = sender == AGENT and not self._is_replaying_history()
        ends_tool_call = is_live and self._ends_tool_call(message)
        if is_live and request is None:
            self._record_named_paths(message, was_active=was_active, is_final=ends_tool_call)
        method = message.get("method") if sender == AGENT else None
        if ended_turns or ends_tool_call or method in _REQUESTS_AFTER_CHANGES:
            self._record_changes(is_idle=not was_active)
        if method == "fs/write_text_file":  # Replay verifies the file before it sends the request.
            self._watcher.forget_reads()
            self._record_reads([get_text(message, "params", "path")])
        self._add_entry(sender, message)

    def _is_replaying_history(self) -> bool:
        """Return whether the agent's updates report past tool calls, during a session's load."""
        methods = (request["method"] for request in self._requests[CLIENT])
        return not self._is_turn_active() and any(method in SETUP_METHODS for method in methods)

    def _record_named_paths(self, message: Message, *, was_active: bool, is_final: bool) -> None:
        paths = tool_paths.list_candidate_paths(message)
        for path in paths:
            self._watcher.add_named_path(path)
        if was_active:
            self._overlap.track_tool_call(message, paths, is_final=is_final)
            self._record_reads(tool_paths.find_read_locations(message), may_be_absent=True)
            self._record_reads([*paths, *tool_paths.list_matched_paths(message)])

    def _record_client_request(self, request: Message, *, was_active: bool) -> None:
        self._uses_acp = True
        self._add_entry(CLIENT, request)
        for workspace in list_workspaces([request]):
            self._watcher.add_root(workspace)
        if request["method"] == "session/prompt":
            if not was_active:
                self._watcher.reset_baseline()
                self._overlap.clear_tool_calls()
            self._record_reads(tool_paths.iter_linked_paths(request))

    def _handle_response(self, request: Message, response: Message) -> None:
        """Record the changes of a terminal's command, but no write that the client repeats."""
        if "error" in response:
            return
        if session_id := get_text(response, "result", "sessionId"):
            self._session_ids[make_id_key(request["id"])] = session_id
        if request["method"] == "fs/write_text_file":
            path = get_text(request, "params", "path")
            self._record_changes(client_path=path, is_idle=not self._is_turn_active())
            if not self._watcher.contains_path(path):
                self._watcher.add_warning(f"replay will fail: {path} is outside the workspace")
        elif request["method"].startswith("terminal/") and request["method"] != TERMINAL_METHOD:
            self._record_changes(is_idle=not self._is_turn_active())

    def _record_changes(self, client_path: str | None = None, *, is_idle: bool = False) -> None:
        agent_paths = None
        if self._overlap.open_mcp_call_count and (
            (agent_paths := self._overlap.find_agent_paths()) is None
        ):
            self._watcher.reset_baseline()  # The MCP server repeats its changes in a replay.
            return
        for event in self._watcher.collect_changes(client_path, agent_paths, is_idle=is_idle):
            self._add_entry(AGENT, event)

    def _record_reads(self, paths: Iterable[str], *, may_be_absent: bool = False) -> None:
        for path in paths:
            for event in self._watcher.collect_reads(path, may_be_absent=may_be_absent):
                self._add_entry(AGENT, event)

    def _ends_tool_call(self, message: Message) -> bool:
        if message.get("type") in ("result", "tool_call"):  # Cursor's print mode.
            return message.get("subtype") != "started"
        return (
            get_text(message, "params", "update", "status")
            in self._turns.version.final_tool_statuses
        )
