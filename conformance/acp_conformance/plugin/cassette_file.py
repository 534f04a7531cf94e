"""Loads, verifies and saves one cassette, for a test or for `acp-harness exec`."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NoReturn, TypeAlias

from acp_conformance.plugin.entry_filters import apply_filters
from acp_conformance.plugin.options import CassetteOptions
from acp_conformance.plugin.unplayed import find_first_unplayed
from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.record.store import CassetteNotReplacedError, get_failed_path, store_cassette
from acp_fake_agent.replay import shared_state
from acp_fake_agent.replay.file_system import TERMINAL_METHOD
from acp_fake_agent.replay.recording_selector import RawProcess, load_raw_processes
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.cassette.format import Cassette, load, save
from acp_harness.cassette.match import Matcher
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.placeholders import Bindings, Root
from acp_harness.cassette.redact import Redactor
from acp_harness.cassette.render import describe_event
from acp_harness.cassette.stability import is_same_conversation, pair_masked_values
from acp_harness.settings.table import copy_environment
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import CLIENT

BuildResult: TypeAlias = tuple[Cassette, list[str]]
"""A cassette, and warnings for the user."""
Builder: TypeAlias = Callable[[Mapping[str, str]], BuildResult]
"""Builds a recording's cassette, with the given replacements for masked values."""


class CassetteFailure(Exception):
    """The test must fail. The message is complete and needs no traceback."""


class CassetteFile:
    """The cassette at `path`, and the outcome of its use.

    Paths in messages are relative to `base_directory`. `format_command` takes the record mode,
    `missing` or `all`, and returns the command that records the cassette.
    """

    def __init__(
        self, path: Path, base_directory: Path, format_command: Callable[[str], str]
    ) -> None:
        self.path = path
        self.options = CassetteOptions()
        self.outcome = "failed"
        self.warnings: list[str] = []
        self.processes: list[RawProcess] = []
        self._failed_path = Path(get_failed_path(str(path)))
        self._replay_path = path
        self._base_directory = base_directory
        self._format_command = format_command

    def format_path(self, path: Path) -> str:
        is_inside = path.is_relative_to(self._base_directory)
        return str(path.relative_to(self._base_directory) if is_inside else path)

    def load_processes(self) -> None:
        """Load the cassette or, if it is missing, the recording of a failed run."""
        if not self.path.exists() and self._failed_path.exists():
            self._replay_path = self._failed_path
        if not self._replay_path.exists():
            self.outcome = "missing"
            advice = f"To record it from the real agent:\n  {self._format_command('missing')}"
            if self.options.faults:
                advice = "A test with faults only replays. Name a cassette that another records."
            raise CassetteFailure(f"There is no cassette {self.format_path(self.path)}\n{advice}")
        try:
            self.processes = load_raw_processes(self._replay_path)
        except (ValueError, OSError) as error:
            raise CassetteFailure(f"{error}\n{self._format_advice()}") from None

    def build_replay_arguments(self, state_directory: Path, roots: Sequence[Root]) -> list[str]:
        return [
            *(f"--state={state_directory}", f"--replay={self._replay_path}"),
            *(f"--root={name}={path}" for name, path in roots),
            *self.options.build_replay_arguments(),
        ]

    def check_drift(self, state_directory: Path, *, has_passed: bool) -> None:
        """Raise `CassetteFailure` if a replay reported drift.

        A test that has not passed stopped early because of its own error, which is not drift.
        """
        reports = shared_state.read_drift_reports(str(state_directory), early_exits=has_passed)
        if reports:
            self._raise_drift(reports[0])

    def finish_replay(self, state_directory: Path, *, is_shared: bool = False) -> None:
        """Verify that a test that passed used the whole cassette. Raises `CassetteFailure`."""
        self.check_drift(state_directory, has_passed=True)
        if not (self.options.partial or self.options.faults):
            received = shared_state.read_received_entries(str(state_directory))
            if report := find_first_unplayed(self.processes, received, is_shared=is_shared):
                self._raise_drift(report)
        self.outcome = "replayed"

    def promote_failed_recording(self) -> None:
        """Make the failed run's recording the cassette, if the test has now passed on it."""
        if self._replay_path == self.path or self.outcome != "replayed" or self.options.faults:
            return
        cassette = load(self._failed_path) if self.options.redact else []
        transcripts = [process.transcript for process in cassette]
        redactors = Redactor(), Redactor(extra=self.options.redact)
        if any(redactors[0].transcript(t) != redactors[1].transcript(t) for t in transcripts):
            self._failed_path.unlink()
            raise CassetteFailure(
                f"Deleted {self.format_path(self._failed_path)}: it held a value that the test "
                f"now passes to redact().\n{self._format_advice()}"
            )
        os.replace(self._failed_path, self.path)
        self.outcome = "recorded"

    def has_stubbed_commands(self) -> bool:
        """Return whether a replay of the loaded cassette replaces a terminal's command."""
        events = (event for process in self.processes for event in process.iter_events())
        methods = (get_text(event, "method") for event in events)
        return not self.options.trusted and TERMINAL_METHOD in methods

    def build_cassette(
        self,
        recordings: Sequence[Recording],
        roots: Sequence[Root],
        replacements: Mapping[str, str],
        secrets: Sequence[str | re.Pattern[str]] = (),
    ) -> BuildResult:
        """Call `build_cassette` with the options of this file and the additional `secrets`."""
        return build_cassette(
            recordings,
            str(self.path),
            roots,
            [*secrets, *self.options.redact],
            environ=copy_environment(),
            masks=self.options.mask,
            replacements=replacements,
            trusted=self.options.trusted,
            keep_personal_data=self.options.keep_personal_data,
        )

    def save_recording(self, build: Builder, *, has_passed: bool) -> None:
        """Save the recording of a test that passed as the cassette, and any other beside it."""
        self.outcome = "not saved"
        cassette, self.warnings = build({})
        try:
            cassette = apply_filters(cassette, self.options.before_record)
            if has_passed:
                self.outcome = self._store_cassette(cassette, build)
                self._failed_path.unlink(missing_ok=True)
                return
            save(self._failed_path, cassette)
        except (CassetteNotReplacedError, OSError, UsageError, ValueError) as error:
            raise CassetteFailure(f"The recording was not saved: {error}") from None
        paths = [self.format_path(path) for path in (self._failed_path, self.path)]
        advice = f"`mv {shlex.join(paths)}`, then " if self.path.exists() else ""
        self.warnings.append(
            f"the test failed, and its recording is in {paths[0]}. To use it, fix the test, "
            f"{advice}run it without recording"
        )

    def keep_cassette(self, build: Builder) -> None:
        """Discard a new recording, and warn if the cassette lacks one of its client's requests."""
        self.outcome = "unchanged"
        cassette, self.warnings = build({})
        self.load_processes()
        stored = [event for process in self.processes for event in process.iter_events()]
        matcher = Matcher(self.options.ignore, self.options.mask)
        for sender, event, _, _ in chain.from_iterable(entries for _, entries in cassette):
            if sender == CLIENT and (method := get_text(event, "method")):
                candidates = (old for old in stored if get_text(old, "method") == method)
                if all(_has_other_params(matcher, old, event) for old in candidates):
                    self.warnings.append(
                        f"the cassette was kept, but lacks {describe_event(event)}, so its replay "
                        f"will drift. To replace it: {self._format_command('all')}"
                    )
                    return

    def _store_cassette(self, cassette: Cassette, build: Builder) -> str:
        """Save `cassette` unless the old one is equivalent, and return the outcome."""
        masks, filters = self.options.mask, self.options.before_record
        try:
            old = load(self.path) if masks or filters else []
            is_stale = _count_entries(apply_filters(old, filters)) < _count_entries(old)
        except (ValueError, OSError):
            old, is_stale = [], False
        if not is_stale and (replacements := pair_masked_values(old, cassette, masks)):
            # Build it again with the old values, because the digests of files depend on them.
            rebuilt = apply_filters(build(replacements)[0], filters)
            if is_same_conversation(old, rebuilt):
                return "unchanged"
        return store_cassette(str(self.path), cassette, is_old_stale=is_stale)

    def _raise_drift(self, report: str) -> NoReturn:
        self.outcome = "drifted"
        report = Redactor(extra=self.options.redact).redact_text(report)
        path = self.format_path(self._replay_path)
        raise CassetteFailure(f"Drift from {path}\n{report}\n{self._format_advice()}")

    def _format_advice(self) -> str:
        return f"To record it again:\n  {self._format_command('all')}"


def _count_entries(cassette: Cassette) -> int:
    return sum(len(process.transcript) for process in cassette)


def _has_other_params(matcher: Matcher, old: object, new: object) -> bool:
    """Compare two recorded messages. Ids are numbered per recording, so they may differ."""
    old_message, new_message = (
        {"params": get_object(message, "params") | {"sessionId": "", "requestId": ""}}
        for message in (old, new)
    )
    bindings = Bindings([], lambda _name: None)
    return bool(
        matcher.compare_values(old_message, new_message, get_text(new, "method"), bindings, {})
    )
