"""The cassettes of agents that module- and session-scoped fixtures share between tests.

The traffic of each test is a segment in a file of its own, and the fixtures' traffic is in one more
file. So any subset of the tests records and replays, in any order and on any xdist worker.
"""

import tempfile
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import pytest

from acp_conformance.plugin import cassette_paths
from acp_conformance.plugin.cassette import (
    CassetteFixture,
    Verdict,
    create_cassette_file,
    fail_test_on_error,
    list_roots,
)
from acp_conformance.plugin.cassette_file import BuildResult, CassetteFailure, CassetteFile
from acp_conformance.plugin.options import read_cassette_options
from acp_conformance.plugin.shim_directory import ShimDirectory
from acp_fake_agent.record import segments
from acp_fake_agent.record.collector import TimedRecording
from acp_fake_agent.replay.segment_replayer import set_active_segment
from acp_harness.cassette.format import SUFFIX, Cassette, Process
from acp_harness.cassette.placeholders import Root


class _Segment(NamedTuple):
    interval: segments.Interval
    verdict: Verdict
    roots: list[Root]
    item: pytest.Item


class ScopedCassette(CassetteFixture):
    """The value of `acp_module_cassette` and `acp_session_cassette`. `item` is the first user."""

    def __init__(self, request: pytest.FixtureRequest, item: pytest.Item, basetemp: Path) -> None:
        self._scope, self._name = request.scope, str(request.fixturename)
        self._node = request.node
        self._directory = cassette_paths.get_scope_directory(item, self._scope)
        path = self._directory / cassette_paths.FIXTURES_FILE
        selection = item.path if self._scope == "module" else item.config.rootpath
        shims = ShimDirectory(list_roots(item.config, basetemp))
        super().__init__(create_cassette_file(path, item, selection), shims, item.config)
        self.files: list[CassetteFile] = []
        """The files whose outcome is known but not yet reported."""
        self.fixture_intervals: list[segments.Interval] = []
        """The setup of each fixture with a wider scope than one test."""
        self._segments: list[_Segment] = []
        self._replayed_paths: set[Path] = set()
        """The files of the tests that passed their replay."""
        self._arguments = ["--segments", "--partial"]

    def write_shims(self) -> None:
        """Record if asked to and a selected test lacks its file. Otherwise replay."""
        file, shims, mode = self.file, self.shims, self._config.getoption("acp_record")
        file.options = read_cassette_options(self._node)
        paths = [file.path, *(self._get_segment_path(item) for item in self._list_users())]
        if mode == "all" or (mode and not all(path.exists() for path in paths)):
            shims.write_recorders(file.options, self._config.invocation_params.dir)
            self.recording = True
            return
        file.load_processes()
        file.outcome = "replayed"
        self._arguments += file.build_replay_arguments(shims.path, shims.roots)
        shims.write_replayers(self._arguments, file.processes, file.options.agent)

    def start_segment(self, item: pytest.Item, tmp_path: Path) -> Verdict:
        """Attribute the traffic from now on to `item`."""
        file = create_cassette_file(self._get_segment_path(item), item, None)
        state_directory = Path(tempfile.mkdtemp(dir=self.shims.path))
        verdict = Verdict(file, state_directory)
        verdict.is_deferred = True
        roots = [("tmp_path", str(tmp_path)), *self.shims.roots]
        interval = segments.Interval(item.nodeid, monotonic())
        self._segments.append(_Segment(interval, verdict, roots, item))
        try:
            file.options = read_cassette_options(item)
            if not self.recording:
                file.load_processes()
                self.shims.write_replayers(self._arguments, file.processes, file.options.agent)
        except (CassetteFailure, ValueError) as error:
            verdict.setup_error = str(error)
        set_active_segment(self.shims.path, file.build_replay_arguments(state_directory, roots))
        return verdict

    def end_segment(self) -> None:
        segment = self._segments[-1]
        self._segments[-1] = segment._replace(interval=segment.interval._replace(end=monotonic()))
        set_active_segment(self.shims.path, None)
        if not self.recording:
            self.files.append(self._segments.pop().verdict.file)
            segment.verdict.check_after_teardown()
            if segment.verdict.has_passed:
                self._replayed_paths.add(segment.verdict.file.path)

    def save_or_verify(self) -> None:
        """Save the recordings, or report drift in the fixtures' own traffic."""
        self.files += [self.file, *(segment.verdict.file for segment in self._segments)]
        with fail_test_on_error():
            if self.recording:
                self._save_recordings()
            elif self._has_replayed_all_tests():
                self.file.finish_replay(self.shims.path, is_shared=True)
            else:
                self.file.check_drift(self.shims.path, has_passed=True)

    def _has_replayed_all_tests(self) -> bool:
        """Return whether each recorded test passed here. A subset may not need every fixture."""
        recorded_paths = set(self._directory.glob(f"*{SUFFIX}")) - {self.file.path}
        return bool(recorded_paths) and recorded_paths <= self._replayed_paths

    def _save_recordings(self) -> None:
        for file in self.files:
            file.outcome = "not saved"
        intervals = [segment.interval for segment in self._segments]
        recordings = self.shims.collect_recordings()
        fixtures_part, *test_parts = segments.split_recordings(recordings, intervals)
        if not self._segments:
            return  # A fixture failed before any test started.
        if not any((fixtures_part, *test_parts)):
            raise CassetteFailure(
                f"Nothing was recorded: no user of {self._name} started an agent."
            )
        self._save_part(self.file, fixtures_part, self.shims.roots, has_passed=True)
        self.file.warnings += self._iter_subset_warnings(recordings)
        for (_, verdict, roots, item), part in zip(self._segments, test_parts, strict=True):
            if verdict.has_passed is None:
                continue
            if verdict.has_passed or self._can_save_failure(item, verdict.file):
                self._save_part(verdict.file, part, roots, has_passed=verdict.has_passed)

    def _save_part(
        self, file: CassetteFile, part: list[segments.Excerpt], roots: list[Root], has_passed: bool
    ) -> None:
        def build_part(replacements: Mapping[str, str]) -> BuildResult:
            cassette: Cassette = []
            warnings: list[str] = []
            for excerpt in part:
                built, added = self._build_cassette(excerpt.recordings, file, roots, replacements)
                cassette += [
                    Process(argv, excerpt.select_entries(entries)) for argv, entries in built[:-1]
                ]
                warnings += added
            return cassette, list(dict.fromkeys(warnings))

        if self._config.getoption("acp_record") != "all" and file.path.exists():
            file.keep_cassette(build_part)
        else:
            file.save_recording(build_part, has_passed=has_passed)

    def _iter_subset_warnings(self, recordings: list[TimedRecording]) -> Iterator[str]:
        """Yield a warning for each fixture whose traffic a later one's users would skip."""
        for timed in recordings:
            for earlier, later in pairwise(segments.list_requesters(timed, self.fixture_intervals)):
                names = (getattr(segment.item, "fixturenames", ()) for segment in self._segments)
                if any(later in used and earlier not in used for used in names):
                    yield (
                        f"the fixtures {earlier} and {later} use one agent process, so a test that "
                        f"requests only {later} cannot replay alone. Let {later} request {earlier}"
                    )

    def _list_users(self) -> list[pytest.Item]:
        """Return the selected, not skipped tests in this scope that use the fixture."""
        return [
            item
            for item in self._node.session.items
            if self._name in getattr(item, "fixturenames", ())
            and self._node in item.listchain()
            and not item.get_closest_marker("skip")
        ]

    def _get_segment_path(self, item: pytest.Item) -> Path:
        return self._directory / cassette_paths.build_segment_name(item, self._scope)
