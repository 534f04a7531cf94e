"""The Python API: script the fake and inspect what it received."""

import json
import os
import shutil
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from acp_fake_agent.journal_receiver import JournalReceiver, create_socket_directory
from acp_fake_agent.runtime.journal import parse_event
from acp_fake_agent.scenario.loader import load_scenario
from acp_fake_agent.scenario.model import Scenario
from acp_fake_agent.shims import write_shims
from acp_fake_agent.state import PROGRESS
from acp_harness.atomic import write_atomically
from acp_harness.wire.transcript import Entry, Transcript


@dataclass
class Process:
    """One run of the fake. `argv` is what its caller passed, without the program's name."""

    pid: int
    argv: list[str]
    cwd: str
    environment: dict[str, str] = field(repr=False)
    prompts: list[str] = field(default_factory=list)
    transcript: Transcript = field(default_factory=list, repr=False)


class FakeAgent:
    """Programs named `agent` and `cursor-agent` that run a scenario. Keywords are scenario keys.

    Their files are in a private temporary directory. `close` removes it; the recorded processes
    remain available. The journal, which contains each caller's environment, is only in memory.
    """

    def __init__(self, *, faults: Iterable[str] = (), **scenario: Any) -> None:
        self._directory = create_socket_directory("acp-fake-")
        self._remove = weakref.finalize(self, shutil.rmtree, self._directory, ignore_errors=True)
        self._journal = JournalReceiver(str(self._directory / "journal"))
        self._close_journal = weakref.finalize(self, self._journal.close)
        self._scenario: dict[str, Any] = {}
        self._final: list[Process] | None = None
        self.bin = self._directory / "bin"
        """The directory to prepend to PATH."""
        self.path = self.bin / "agent"
        self.command = [str(self.path), "acp"]
        self.script(**scenario)
        self.set_faults(*faults)

    def script(self, **keys: Any) -> Self:
        """Set keys of the scenario; None removes a key. Setting `turns` resets their use counts."""
        self._write_scenario(self._scenario | keys)
        if "turns" in keys:
            shutil.rmtree(self._directory / "state" / PROGRESS, ignore_errors=True)
        return self

    def turn(
        self,
        *steps: str | Mapping[str, Any],
        when: str | None = None,
        match: str | None = None,
        times: int | None = None,
    ) -> Self:
        """Append a turn. It also applies to a process that is already running."""
        turn = {"steps": steps, "when": when, "match": match, "times": times}
        self._write_scenario(
            self._scenario | {"turns": [*(self._scenario.get("turns") or ()), turn]}
        )
        return self

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Replace the scenario with the contents of a file."""
        source = load_scenario(path).source
        self._scenario = {}
        return self.script(**{"turns": None, **source})

    def set_faults(self, *names: str) -> Self:
        """Enable exactly these faults in each process that starts after this call."""
        options = [
            f"--{name}={self._directory / name}" for name in ("scenario", "state", "journal")
        ]
        write_shims(self.bin, [*options, "--journal-secrets", *(f"--fault={n}" for n in names)])
        return self

    @property
    def processes(self) -> list[Process]:
        """The fake's processes so far, in start order."""
        return _parse_journal(self._journal.read_lines()) if self._final is None else self._final

    @property
    def prompts(self) -> list[str]:
        """The text of each prompt, over all processes."""
        return [prompt for process in self.processes for prompt in process.prompts]

    @property
    def argv(self) -> list[str]:
        return self._last_process.argv

    @property
    def environment(self) -> dict[str, str]:
        return self._last_process.environment

    @property
    def transcript(self) -> Transcript:
        return self._last_process.transcript

    def close(self) -> None:
        self._final = self.processes
        self._close_journal()
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def _last_process(self) -> Process:
        if not (processes := self.processes):
            raise LookupError(f"nothing has started the fake agent {self.path}")
        return processes[-1]

    def _write_scenario(self, scenario: dict[str, Any]) -> None:
        text = json.dumps(scenario, default=os.fspath, allow_nan=False, ensure_ascii=False)
        value = json.loads(text)
        # Validate now, so that the test gets the error instead of the child's stderr.
        Scenario(value)
        write_atomically(self._directory / "scenario", text.encode())
        self._scenario = value


def read_journal(path: str | os.PathLike[str]) -> list[Process]:
    """Return the processes in a `--journal` file, or an empty list if it does not exist."""
    data = Path(path).read_bytes() if os.path.exists(path) else b""
    return _parse_journal(data.split(b"\n")[:-1])  # The last line may be incomplete.


def _parse_journal(lines: Iterable[bytes]) -> list[Process]:
    processes: list[Process] = []
    by_pid: dict[int, Process] = {}
    for entry in map(json.loads, lines):
        if "journal" in entry:
            processes.append(
                Process(*(entry[key] for key in ("pid", "argv", "cwd", "environment")))
            )
            by_pid[entry["pid"]] = processes[-1]
        elif "prompt" in entry:
            by_pid[entry["pid"]].prompts.append(entry["prompt"])
        else:
            by_pid[entry["pid"]].transcript.append(
                Entry(entry["sender"], parse_event(entry), entry["at"])
            )
    return processes
