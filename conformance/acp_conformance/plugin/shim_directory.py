"""A private directory with shims that record or replay agents, and with their shared state."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

import pytest

from acp_conformance import path_setup
from acp_conformance.plugin import programs
from acp_conformance.plugin.options import DEFAULT_AGENT, CassetteOptions
from acp_fake_agent.journal_receiver import create_socket_directory
from acp_fake_agent.record.collector import Collector, TimedRecording
from acp_fake_agent.record.launchers import build_launcher_script, is_launcher
from acp_fake_agent.replay.recording_selector import RawProcess
from acp_fake_agent.shims import NAMES, build_fake_command
from acp_harness.cassette.placeholders import Root


class ShimDirectory:
    """Create it while no other shims are on PATH: it resolves the real programs there."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self.path = create_socket_directory("acp-")
        self.agent = self.path / "bin" / NAMES[0]
        self.agent.parent.mkdir()
        self.roots = list(roots)
        self.default_agent_error: str | None = None
        """Why `agent` cannot be recorded. That is an error only if it is started."""
        self.agent_names: set[str] = set()
        """The shimmed programs, except launchers."""
        self._search_path = path_setup.get_search_path()
        self._collector: Collector | None = None
        self._homes = [str(self.path / "home"), os.path.expanduser("~")]
        self.roots += [("home", home) for home in self._homes]

    def remove_directory(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def prepend_to_path(self, monkeypatch: pytest.MonkeyPatch) -> None:
        """Put the shims first on PATH."""
        path_setup.prepend_shims(self.agent.parent, monkeypatch)

    def is_installed_program(self, name: str, real_path: Path) -> bool:
        """Return whether `real_path` is the program that the shim `name` hides."""
        installed = shutil.which(name, path=self._search_path)
        return installed is not None and Path(installed).resolve() == real_path

    def is_test_program(self, real_path: Path) -> bool:
        """Return whether `real_path` is a shim, or a stub or wrapper in the test's `tmp_path`."""
        directories = (self.path, *(Path(path) for name, path in self.roots if name == "tmp_path"))
        return any(real_path.is_relative_to(path.resolve()) for path in directories)

    def write_recorders(self, options: CassetteOptions, directory: Path) -> None:
        """Write shims that record. Relative commands start in `directory`. Raises `ValueError`."""
        given = [programs.split_agent_command(text) for text in options.agent]
        selected = programs.select_programs(given, self._search_path)
        commands: dict[str, list[str] | str] = {
            name: [shutil.which(name, path=self._search_path) or name] for name in selected
        }
        resolved = {
            os.path.basename(argv[0]): programs.resolve_agent_command(
                text, directory, self._search_path
            )
            for text, argv in zip(options.agent[::-1], given[::-1], strict=True)
        }
        for name, command in resolved.items():
            commands[name] = command[:1] if is_launcher(name) else command
        try:  # `agent` stands for the first command, unless another one has that name.
            names = [*NAMES, *(os.path.basename(argv[0]) for argv in given)]
            commands[NAMES[0]] = next(filter(None, map(resolved.get, names)), None) or (
                programs.resolve_agent_command(DEFAULT_AGENT, directory, self._search_path)
            )
        except ValueError as error:
            commands[NAMES[0]] = self.default_agent_error = str(error)
        self._collector = Collector(str(self.path), commands, self._homes)
        arguments = [f"--collector={self.path}", "--record=-", *options.build_record_arguments()]
        self._write_shims(selected, arguments, ["--"])

    def write_replayers(
        self, arguments: Sequence[str], processes: Sequence[RawProcess], agents: list[str]
    ) -> None:
        """Write shims that start the fake with `arguments` for `processes` and the `agents`."""
        commands = [*(argv for argv, _ in processes), *map(programs.split_agent_command, agents)]
        self._write_shims(programs.select_programs(commands, self._search_path), arguments, [])

    def collect_recordings(self) -> list[TimedRecording]:
        """Stop the recorders and return their recordings. Raises `ValueError` if one failed."""
        recordings = []
        for timed in self._collector.collect_recordings() if self._collector else []:
            if cause := timed.recording.failure if timed else "a recorder was killed":
                raise ValueError(f"Nothing was recorded: {cause.removesuffix('.')}.")
            recordings += [timed] if timed else []
        return recordings

    def _write_shims(
        self, selected: dict[str, list[str]], arguments: Sequence[str], separator: list[str]
    ) -> None:
        command = shlex.join(build_fake_command(*arguments))
        for name, targets in selected.items():
            program = NAMES[0] if name in NAMES else name
            script = f'exec {command} {shlex.join([f"--program={program}", *separator])} "$@"'
            if is_launcher(name):
                executable = shutil.which(name, path=self._search_path)
                script = build_launcher_script(name, targets, script, executable)
            else:
                self.agent_names.add(name)
            path_setup.write_script(os.path.join(self.path, "bin", name), script)
