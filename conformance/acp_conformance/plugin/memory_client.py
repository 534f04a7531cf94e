"""The client of `acp_agent` in a replay, which runs the replayer on its own event loop."""

import os
import subprocess
from pathlib import Path
from typing import Any, cast

from acp_fake_agent.options import Options
from acp_fake_agent.replay.recording_selector import RawProcess, RecordingSelector
from acp_fake_agent.replay.replayer import Replayer
from acp_fake_agent.replay.shared_state import SharedReplayState
from acp_fake_agent.runtime.memory import MemoryConnection, MemoryProcess
from acp_harness.client.client import Client
from acp_harness.transport.process import Process
from acp_harness.wire.transcript import Effect


class MemoryReplayClient(Client):
    """Replays `processes` as `shim` would with the fake's `arguments`, but starts no process.

    It does start `shim` for a replay that starts programs itself or needs real descriptors.
    """

    def __init__(
        self, shim: Path, processes: list[RawProcess], arguments: list[str], **options: Any
    ) -> None:
        super().__init__([shim, "acp"], **options)
        self._processes = processes
        self._replay_options = Options([*arguments, f"--program={shim.name}", "acp"])

    async def _start_process(self) -> Process:
        options = self._replay_options
        if self._can_replay_in_memory():
            cwd = os.path.realpath(self.cwd)  # As `os.getcwd` returns it in a process.
            selector = RecordingSelector(options, self._env, cwd, self._processes)
            state = SharedReplayState(options.get("--state"))
            for session in selector.iter_sessions():
                if state.claim_recording(session.index):
                    replayer = Replayer(selector, session, state)
                    connection = MemoryConnection(
                        replayer, self._handle_stderr, state.release_replay
                    )
                    return cast(Process, MemoryProcess(connection))
            state.release_replay()  # The shim reports that no recording matches.
        return await super()._start_process()

    def _can_replay_in_memory(self) -> bool:
        events = (event for process in self._processes for event in process.iter_events())
        return (
            "--fault" not in self._replay_options
            and self._stderr == subprocess.PIPE
            and self.cwd.is_dir()
            and Effect not in map(type, events)
        )
