"""Replays an agent process that several tests share, each with a cassette of its own.

While a test runs, a file in the state directory holds the replay options of its segment. At other
times the process replays the fixtures' recording.
"""

import json
import os
from contextlib import suppress

from acp_fake_agent.options import Options
from acp_fake_agent.replay.recording_selector import RecordingSelector
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_fake_agent.replay.replayer import Replayer
from acp_fake_agent.replay.shared_state import SharedReplayState
from acp_harness.cassette.format import CassetteError, load
from acp_harness.wire.json_access import collect_strings
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import Junk, Message

_SEGMENT_FILE = "segment"


def set_active_segment(state_directory: os.PathLike[str], arguments: list[str] | None) -> None:
    """Publish the replay options of the test that is running, or None between tests."""
    path = os.path.join(state_directory, _SEGMENT_FILE)
    with open(f"{path}.tmp", "w", encoding="ascii") as file:
        json.dump(arguments, file)
    os.replace(f"{path}.tmp", path)


def read_segment_options(options: Options) -> Options | None:
    """Return `options` with those of the running test's segment, or None between tests."""
    path = os.path.join(options.get("--state") or "", _SEGMENT_FILE)
    with suppress(FileNotFoundError), open(path, encoding="ascii") as file:
        if arguments := json.load(file):
            return Options([*arguments, f"--program={options.get('--program')}", *options.rest])
    return None


class SegmentReplayer(Replayer):
    """Switches between the fixtures' recording and the segment of the running test."""

    def __init__(
        self,
        selector: RecordingSelector,
        session: ReplaySession,
        shared_state: SharedReplayState,
        options: Options,
    ) -> None:
        super().__init__(selector, session, shared_state)
        self._options = options
        self._fixtures = selector, session, shared_state
        self._segment_directory: str | None = None
        self._issued_session_ids: set[str] = set()

    def handle_input(self, item: Message | Junk) -> None:
        options = read_segment_options(self._options)
        directory = options.get("--state") if options else None
        is_request = isinstance(item, dict) and get_message_kind(item) == "request"
        # A notification or response of the previous test may arrive after the switch.
        if directory != self._segment_directory and (
            is_request or not self._session.find_step(item)
        ):
            if self._segment_directory is None:
                self._fixtures = self._selector, self._session, self._shared_state
            else:
                self._shared_state.release_replay()
            self._segment_directory, self._history = directory, None
            self._selector, self._session, self._shared_state = (
                self._open_segment(options, item) if options else self._fixtures
            )
        super().handle_input(item)

    def _stop_after_drift(self) -> None:
        """Keep the process alive after drift in a test, so that the other tests still replay."""
        if self._segment_directory is None:
            super()._stop_after_drift()
        else:
            self._session = self._selector.create_empty_session()

    def _open_segment(
        self, options: Options, item: Message | Junk
    ) -> tuple[RecordingSelector, ReplaySession, SharedReplayState]:
        """Claim the recording in the test's cassette that continues this process with `item`."""
        selector, state = RecordingSelector(options), SharedReplayState(options.get("--state"))
        with suppress(CassetteError, OSError):  # The plugin reports these.
            candidates = list(selector.iter_sessions())
            for session in candidates:
                session.inherit_state(self._fixtures[1])
            for session in sorted(candidates, key=lambda session: not session.find_step(item)):
                if state.claim_recording(session.index):
                    self._make_session_ids_unique(session, selector.path)
                    return selector, session, state
        return selector, selector.create_empty_session(), state

    def _make_session_ids_unique(self, session: ReplaySession, cassette_path: str) -> None:
        """Rename the segment's new sessions, since every segment numbers them alike."""
        messages = (entry.message for entry in load(cassette_path)[session.index].transcript)
        for recorded_id in collect_strings(messages, "result", "sessionId"):
            live_id = recorded_id
            if recorded_id in self._issued_session_ids:
                live_id = f"{recorded_id[:-6]}f{len(self._issued_session_ids):05}"
                session.live_ids["sessionId", recorded_id] = live_id
            self._issued_session_ids.add(live_id)
