"""`--replay`: act as the recorded agent for as long as the client matches the recording."""

import os
import sys

from acp_fake_agent import launch
from acp_fake_agent.options import Options
from acp_fake_agent.replay.recording_selector import RecordingSelector
from acp_fake_agent.replay.replayer import DRIFT_STATUS, Replayer
from acp_fake_agent.replay.segment_replayer import SegmentReplayer, read_segment_options
from acp_fake_agent.replay.shared_state import SharedReplayState
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.cassette.format import CassetteError


def main(options: Options) -> int:
    """Replay one process and return its exit status."""
    if "--segments" in options:  # A process that a test starts belongs to that test's segment.
        options = read_segment_options(options) or options
    is_shared = "--segments" in options
    selector = RecordingSelector(options)
    shared_state = SharedReplayState(options.get("--state"), is_exclusive=not is_shared)
    try:
        for session in selector.iter_sessions():
            if shared_state.claim_recording(session.index):
                parts = selector, session, shared_state
                replayer = SegmentReplayer(*parts, options) if is_shared else Replayer(*parts)
                return launch.serve_stdio(replayer, options, read=session.reads_input())
        return _report_unknown_command(selector, shared_state)
    except (CassetteError, FileNotFoundError) as error:
        cause = str(error)
        if not os.path.exists(selector.path):
            cause = f"{selector.path}: no such cassette. To record it: --record FILE -- AGENT..."
        shared_state.report_drift(cause)
        raise UsageError(cause) from None


def _report_unknown_command(selector: RecordingSelector, shared_state: SharedReplayState) -> int:
    from acp_fake_agent.replay import drift

    report = drift.format_unknown_command(selector)
    shared_state.report_drift(report)
    print(drift.format_for_stderr(report, selector), end="", file=sys.stderr)
    return DRIFT_STATUS
