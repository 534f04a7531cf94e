"""The values of the cassette fixtures, and the verdict on the test that uses one."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from acp_conformance.plugin import cassette_paths
from acp_conformance.plugin.cassette_file import BuildResult, CassetteFailure, CassetteFile
from acp_conformance.plugin.memory_client import MemoryReplayClient
from acp_conformance.plugin.options import get_configured_secrets, read_cassette_options
from acp_conformance.plugin.redact_calls import RedactCalls
from acp_conformance.plugin.shim_directory import ShimDirectory
from acp_fake_agent.replay import shared_state
from acp_fake_agent.replay.drift import STDERR_PREFIX
from acp_fake_agent.replay.file_system import TRUST_ADVICE
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.placeholders import Root
from acp_harness.client.client import Client


@contextmanager
def fail_test_on_error() -> Iterator[None]:
    """Turn a `CassetteFailure` or `ValueError` into a test failure without a traceback."""
    try:
        yield
    except (CassetteFailure, ValueError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def create_cassette_file(path: Path, item: pytest.Item, selection: Path | None) -> CassetteFile:
    """Return the file at `path`, which is recorded by running `selection`, or else `item`."""
    config, directory = item.config, item.config.invocation_params.dir

    def format_command(mode: str) -> str:
        option = "--acp-record=all" if mode == "all" else "--acp-record"
        agents = [word for text in config.getoption("acp_agent") for word in ("--acp-agent", text)]
        test = file.format_path(item.path) + "::" + item.nodeid.partition("::")[2]
        target = file.format_path(selection) if selection else test
        return shlex.join(["pytest", option, *agents, target])

    file = CassetteFile(path, directory, format_command)
    return file


def build_summary(file: CassetteFile, unused: Sequence[Path] = ()) -> dict[str, Any]:
    """Return the data for the terminal summary, in a form that xdist can serialize."""
    return {
        "path": file.format_path(file.path),
        "outcome": file.outcome,
        "warnings": file.warnings,
        "unused": [file.format_path(path) for path in unused],
    }


def list_roots(config: pytest.Config, basetemp: Path) -> list[Root]:
    """Return the directories of a test run that differ between machines or runs."""
    roots = {"basetemp": str(basetemp), "project": str(config.rootpath), "python": sys.executable}
    return [*roots.items(), *([("venv", sys.prefix)] if sys.prefix != sys.base_prefix else [])]


class CassetteFixture:
    """The public attributes of every cassette fixture."""

    def __init__(self, file: CassetteFile, shims: ShimDirectory, config: pytest.Config) -> None:
        self.path = file.path
        """The cassette's file."""
        self.agent = shims.agent
        """The path of the shim, for code that takes a path instead of a program name."""
        self.recording = False
        """Whether the shims start real agents."""
        self.file = file
        self.shims = shims
        self._config = config
        self._redact_calls = RedactCalls()

    def redact(self, *secrets: str | re.Pattern[str]) -> None:
        """Keep more values, or matches of these patterns, out of the cassette."""
        self.file.options.redact += secrets
        self._redact_calls.add_call(sys._getframe(1))

    def _can_save_failure(self, item: pytest.Item, file: CassetteFile) -> bool:
        """Return whether all secrets of the failed test `item` are known. If not, warn."""
        if not self._redact_calls.has_pending_call(getattr(item, "function", None)):
            return True
        file.warnings.append(
            "the test failed before a call of redact(), so its recording may hold a secret and "
            "was discarded. To keep such a recording, call redact() first"
        )
        return False

    def _build_cassette(
        self,
        recordings: Sequence[Recording],
        file: CassetteFile,
        roots: Sequence[Root],
        replacements: Mapping[str, str],
    ) -> BuildResult:
        secrets = list(self.file.options.redact)
        for recording in recordings:
            secrets += get_configured_secrets(self._config, recording.environ).values()
        return file.build_cassette(recordings, roots, replacements, secrets)


class Verdict:
    """Checks one test's replay of `file`, whose state is in `state_directory`."""

    def __init__(self, file: CassetteFile, state_directory: Path) -> None:
        self.file = file
        self.has_passed: bool | None = None
        """None if the test was skipped or its setup failed."""
        self.setup_error: str | None = None
        """Why the test can neither record nor replay."""
        self.is_deferred = False
        """Whether the verdict must wait for teardown, where a fixture may still use the agent."""
        self.closers: list[Callable[[], object]] = []
        """Functions to call after the test and before the verdict."""
        self._state_directory = state_directory
        self._is_final = False

    def check_setup(self) -> None:
        if self.setup_error:
            self._is_final = True
            raise pytest.fail.Exception(self.setup_error, pytrace=False) from None

    def explain_exception(self, error: BaseException) -> None:
        """Add any drift to the test's own `error`, or raise it if `error` only repeats it."""
        self.check_setup()
        try:
            self.file.check_drift(self._state_directory, has_passed=False)
        except CassetteFailure as drift:
            self._is_final = True
            if STDERR_PREFIX in str(error):
                raise pytest.fail.Exception(str(drift), pytrace=False) from None
            error.add_note(f"\nThe replay drifted before this error.\n{drift}")
        else:
            if self.file.has_stubbed_commands():
                error.add_note(f"\nReplay sent a stub for each terminal command. {TRUST_ADVICE}")

    def check_after_call(self) -> None:
        """Give the verdict as a part of the test's call, unless an agent may still be in use."""
        for close in self.closers:
            close()
        self.check_setup()
        is_running = shared_state.is_running(str(self._state_directory))
        self._check_replay(has_passed=True, is_complete=not (self.is_deferred or is_running))

    def check_after_teardown(self) -> None:
        if not self.setup_error:
            self._check_replay(has_passed=bool(self.has_passed), is_complete=bool(self.has_passed))
            with fail_test_on_error():
                if self.has_passed:
                    self.file.promote_failed_recording()

    def _check_replay(self, *, has_passed: bool, is_complete: bool) -> None:
        if self._is_final:
            return
        self._is_final = True
        with fail_test_on_error():
            if is_complete:
                self.file.finish_replay(self._state_directory)
            else:
                self.file.check_drift(self._state_directory, has_passed=has_passed)
                self._is_final = False


class FunctionCassette(CassetteFixture):
    """The value of the `acp_cassette` fixture."""

    def __init__(self, item: pytest.Item, tmp_path: Path) -> None:
        file = create_cassette_file(cassette_paths.get_cassette_path(item), item, None)
        roots = [("tmp_path", str(tmp_path)), *list_roots(item.config, tmp_path.parent)]
        super().__init__(file, ShimDirectory(roots), item.config)
        self.verdict = Verdict(file, self.shims.path)
        self._item = item

    def create_client(self, options: dict[str, Any]) -> Client:
        """Return the client of `acp_agent`, with the `Client` arguments `options`."""
        if self.recording or self.verdict.setup_error:
            return Client([self.agent, "acp"], **options)
        arguments = self.file.build_replay_arguments(self.shims.path, self.shims.roots)
        return MemoryReplayClient(self.agent, self.file.processes, arguments, **options)

    def write_shims(self) -> None:
        """Choose between recording and replay. An error fails the test's call, not its setup."""
        file, shims = self.file, self.shims
        try:
            file.options = read_cassette_options(self._item)
            mode = self._config.getoption("acp_record")
            # Faults are applied to an existing recording, so a test with faults never records.
            if mode and not file.options.faults and (mode == "all" or not file.path.exists()):
                shims.write_recorders(file.options, self._config.invocation_params.dir)
                self.recording = self.verdict.is_deferred = True
                if "acp_agent" in getattr(self._item, "fixturenames", ()):
                    self.verdict.setup_error = shims.default_agent_error
                return
            file.load_processes()
            arguments = file.build_replay_arguments(shims.path, shims.roots)
            shims.write_replayers(arguments, file.processes, file.options.agent)
        except (CassetteFailure, ValueError, OSError) as error:
            self.verdict.setup_error = str(error)
            shims.write_replayers(file.build_replay_arguments(shims.path, shims.roots), [], [])

    def save_or_verify(self) -> None:
        """Save the recording, or give the verdict on the replay."""
        if not self.recording:
            self.verdict.check_after_teardown()
            return
        self.file.outcome = "not saved"
        has_passed = self.verdict.has_passed
        with fail_test_on_error():
            recordings = [timed.recording for timed in self.shims.collect_recordings()]
            if has_passed and not recordings:
                raise CassetteFailure(
                    "Nothing was recorded: the test did not start `agent` or another known agent "
                    "through PATH.\nName its command with --acp-agent, or pass it the path "
                    "`acp_cassette.agent`."
                )
            if not recordings or has_passed is None:
                return
            if has_passed or self._can_save_failure(self._item, self.file):
                build = partial(self._build_cassette, recordings, self.file, self.shims.roots)
                self.file.save_recording(build, has_passed=has_passed)
