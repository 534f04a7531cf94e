"""The plugin's state in one pytest process: the active cassettes, and PATH for the running test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

import pytest

from acp_conformance import path_setup
from acp_conformance.plugin import cassette_paths
from acp_conformance.plugin.bypass_guard import BypassGuard
from acp_conformance.plugin.cassette import (
    FunctionCassette,
    Verdict,
    build_summary,
    fail_test_on_error,
)
from acp_conformance.plugin.scoped_cassette import ScopedCassette
from acp_conformance.plugin.shim_directory import ShimDirectory
from acp_fake_agent.record.launchers import KNOWN_AGENTS
from acp_fake_agent.record.segments import Interval


class PluginRuntime:
    """Implements the fixtures. `collected` maps each module to its tests, deselected ones too.

    The shims of wider scopes are put on PATH anew for each test, since scopes need not nest.
    """

    def __init__(self, collected: dict[Path, list[pytest.Item]]) -> None:
        self.verdicts: list[Verdict] = []
        """One for each cassette of the running test."""
        self._collected = collected
        self._item: pytest.Item | None = None
        self._scopes: dict[str, ScopedCassette] = {}
        self._scope_patch = pytest.MonkeyPatch()
        self._unblock: Callable[[], None] | None = None
        self._summaries: list[dict[str, Any]] = []
        self._function_shims: list[ShimDirectory] = []
        self._guard = BypassGuard(self._list_shims)
        self._guard_patch = pytest.MonkeyPatch()

    def start_test(self, item: pytest.Item, *, blocks_agents: bool) -> None:
        self._item = item
        self._install_scopes()
        self._guard.error = None
        if blocks_agents and "fake_agent" not in getattr(item, "fixturenames", ()):
            self._guard.install_guard(self._guard_patch)
        # Where a wider scope is active, its shims already keep fixtures from the real agents.
        self._unblock = (
            path_setup.block_real_agents(KNOWN_AGENTS)
            if blocks_agents and not self._scopes
            else None
        )

    def list_verdicts(self) -> list[Verdict]:
        """Return `verdicts`. They fail if the test has tried to bypass the shims."""
        for verdict in self.verdicts:
            verdict.setup_error = verdict.setup_error or self._guard.error
        return self.verdicts

    def unblock_agents(self) -> None:
        if self._unblock:
            self._unblock()

    def finish_test(self) -> list[dict[str, Any]]:
        """Restore PATH, and return the summaries of the cassettes that have an outcome."""
        self._scope_patch.undo()
        self._guard_patch.undo()
        self.unblock_agents()
        summaries, self._summaries, self.verdicts, self._unblock = self._summaries, [], [], None
        return summaries

    @contextmanager
    def observe_fixture_setup(
        self, name: str, dependencies: Sequence[str], scope: str
    ) -> Iterator[None]:
        """Wrap the setup of any fixture. One that depends on a cassette may run an agent too."""
        __tracebackhide__ = True
        uses_cassette = name != "acp_agent" and {"acp_cassette", "acp_agent"} & set(dependencies)
        start = monotonic()
        try:
            yield
        finally:
            for cassette in self._scopes.values() if scope != "function" else ():
                cassette.fixture_intervals.append(Interval(name, start, monotonic()))
            for verdict in self.list_verdicts() if uses_cassette else ():
                verdict.is_deferred = True
                verdict.check_setup()

    def provide_cassette(
        self, item: pytest.Item, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
    ) -> Iterator[FunctionCassette]:
        with ExitStack() as stack:
            with self._remove_shims():
                cassette = FunctionCassette(item, tmp_path)
                stack.callback(cassette.shims.remove_directory)
                cassette.write_shims()
            unused = cassette_paths.find_unused_cassettes(item, self._collected)
            stack.callback(lambda: self._summaries.append(build_summary(cassette.file, unused)))
            self.verdicts.append(cassette.verdict)
            cassette.shims.prepend_to_path(monkeypatch)
            self._function_shims.append(cassette.shims)
            stack.callback(self._function_shims.clear)
            yield cassette
            cassette.save_or_verify()

    def provide_scope(
        self, request: pytest.FixtureRequest, basetemp: Path
    ) -> Iterator[ScopedCassette]:
        name = str(request.fixturename)
        if self._item is None or name not in getattr(self._item, "fixturenames", ()):
            pytest.fail(f"Request {name} as an argument, not with getfixturevalue.", pytrace=False)
        with ExitStack() as stack:
            with self._remove_shims(), fail_test_on_error():
                cassette = ScopedCassette(request, self._item, basetemp)
                stack.callback(cassette.shims.remove_directory)
                stack.callback(self._report_files, cassette)
                cassette.write_shims()
                self._scopes[name] = cassette
                stack.callback(self._scopes.pop, name)
            yield cassette
            cassette.save_or_verify()

    def provide_segments(self, item: pytest.Item, tmp_path: Path) -> Iterator[None]:
        with ExitStack() as stack:
            for name, cassette in self._scopes.items():
                if name in getattr(item, "fixturenames", ()):
                    self.verdicts.append(cassette.start_segment(item, tmp_path))
                    stack.callback(self._report_files, cassette)
                    stack.callback(cassette.end_segment)
            yield

    def _list_shims(self) -> list[ShimDirectory]:
        return [*self._function_shims, *(scope.shims for scope in self._scopes.values())]

    def _report_files(self, cassette: ScopedCassette) -> None:
        self._summaries += map(build_summary, cassette.files)
        cassette.files.clear()

    def _install_scopes(self) -> None:
        for name in sorted(self._scopes, reverse=True):  # The module's shims end up first.
            self._scopes[name].shims.prepend_to_path(self._scope_patch)

    @contextmanager
    def _remove_shims(self) -> Iterator[None]:
        """Take all shims off PATH for the block, so that it finds the real programs."""
        self.unblock_agents()
        self._scope_patch.undo()
        try:
            yield
        finally:
            self._install_scopes()
