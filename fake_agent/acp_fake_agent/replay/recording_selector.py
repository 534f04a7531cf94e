"""Selects the recordings in a cassette that match a command line."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from acp_fake_agent.options import Options
from acp_fake_agent.replay.file_system import is_temporary_directory
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_harness.cassette.format import StrPath, is_cassette, load, scan_lines
from acp_harness.cassette.match import Matcher
from acp_harness.cassette.parser import Start
from acp_harness.wire.transcript import Entry

# A smaller cassette is validated before the replay starts, a larger one as it is read.
_EAGER_VALIDATION_BYTES = 128 * 1024
_NO_PROCESS = -1
_DEFAULT_PROGRAM = "agent"


class RawProcess(NamedTuple):
    """A recorded process whose entries have no times, and whose session updates are raw JSON."""

    argv: list[str]
    entries: list[Entry | bytes]

    def iter_events(self) -> Iterator[object]:
        """Yield the event of each entry that is not a raw update."""
        return (item.message for item in self.entries if isinstance(item, Entry))


def load_raw_processes(path: StrPath) -> list[RawProcess]:
    """Read and validate a whole cassette, faster than `load`. Raises the same errors."""
    processes: list[RawProcess] = []
    for line in scan_lines(path, raw=True):
        if isinstance(line, (bytes, Entry)):
            processes[-1].entries.append(line)
        elif isinstance(line, Start):
            processes.append(RawProcess(line.argv, []))
    return processes


class RecordingSelector:
    """A cassette and the replay options of the command line.

    `environ` and `cwd` are those of the replayed agent; by default, those of this process.
    `processes` is the result of `load_raw_processes`, if the caller has it.
    """

    def __init__(
        self,
        options: Options,
        environ: Mapping[str, str] = os.environ,
        cwd: str | None = None,
        processes: Sequence[RawProcess] | None = None,
    ) -> None:
        self._processes = processes
        self.environ, self._cwd = environ, cwd or os.getcwd()
        self.path = options.get("--replay") or ""
        self.program = options.get("--program") or _DEFAULT_PROGRAM
        self.arguments = options.rest
        self._is_shim = "--program" in options
        self.is_paced = "--pace" in options
        """Whether to keep the recorded timing, which requires loading the whole cassette."""
        self.partial = "--partial" in options or "--fault" in options
        """Whether the client may disconnect before the recording ends."""
        self.is_trusted = "--trusted" in options
        """Whether to send recorded commands and rejected writes to the client unchanged."""
        self.timeout = options.get_seconds("--patience", 10.0)
        """Seconds by which a client with a pending request may exceed a recorded delay."""
        self._matcher = Matcher(options.get_all("--ignore"), options.get_patterns("--mask"))
        self._has_shared_state = "--state" in options
        self._roots = options.get_roots()
        self._raw = "--fault" not in options  # Faults intercept parsed messages.

    @cached_property
    def _cassette_path(self) -> str:
        """`path`; for another tool's log, an unnamed temporary file with its conversion."""
        if is_cassette(self.path):
            return self.path
        from acp_harness.cassette.convert import convert_log_for_replay

        return f"/dev/fd/{convert_log_for_replay(self.path)}"

    def iter_commands(self) -> Iterator[list[str]]:
        """Yield the command line of each recording."""
        if self._processes is not None:
            return (process.argv for process in self._processes)
        if os.path.getsize(self._cassette_path) < _EAGER_VALIDATION_BYTES:
            lines = iter(list(scan_lines(self._cassette_path, raw=True)))
        else:
            lines = scan_lines(self._cassette_path, _NO_PROCESS)
        return (line.argv for line in lines if isinstance(line, Start))

    def iter_sessions(self) -> Iterator[ReplaySession]:
        """Yield a new `ReplaySession` for each recording that matches the arguments.

        The bare argument `acp` matches any ACP recording, except that with `--state` it does not
        match one that was started with `acp` and other arguments.
        """
        commands = list(self.iter_commands())
        # `agent` replays any program's recording, unless the cassette has one under that name.
        has_own_name = any(argv[:1] == [self.program] for argv in commands)
        checks_name = self._is_shim and (has_own_name or self.program != _DEFAULT_PROGRAM)
        for index, argv in enumerate(commands):
            if checks_name and argv[:1] != [self.program]:
                continue
            session = self._create_session(index, self._iter_entries(index))
            is_bare = self.arguments in ([], ["acp"])
            is_bare &= not (self._has_shared_state and "acp" in argv)
            if session.accepts_arguments(argv[1:], self.arguments) or (
                is_bare and session.uses_acp()
            ):
                yield session

    def create_empty_session(self) -> ReplaySession:
        """Return a session for which every message is drift."""
        return self._create_session(_NO_PROCESS, iter(()))

    def is_temporary(self, directory: str) -> bool:
        """Return whether the real path `directory` is disposable."""
        return is_temporary_directory(directory, self._roots, self.path, self.environ)

    def get_delay_before(self, index: int, entry_index: int) -> float:
        """Return the recorded seconds between entry `entry_index` and the previous entry."""
        transcript = load(self._cassette_path)[index].transcript
        return transcript[entry_index].at - (transcript[entry_index - 1].at if entry_index else 0.0)

    def _create_session(self, index: int, entries: Iterator[Entry | bytes]) -> ReplaySession:
        return ReplaySession(index, entries, self._matcher, self._roots, self.environ, self._cwd)

    def _iter_entries(self, index: int) -> Iterator[Entry | bytes]:
        if self.is_paced:
            yield from load(self._cassette_path)[index].transcript
            return
        if self._processes is not None and self._raw:
            yield from self._processes[index].entries
            return
        lines = scan_lines(self._cassette_path, index, raw=self._raw)
        next(islice((line for line in lines if isinstance(line, Start)), index, None))
        for line in lines:
            if not isinstance(line, (bytes, Entry)):
                return
            yield line
