"""Turns raw recordings into a cassette that is safe to commit and replays on any machine."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from acp_harness.cassette.chunks import (
    AnyRun,
    Run,
    join_packed_runs,
    rewrite_runs,
    split_packed_runs,
)
from acp_harness.cassette.format import Cassette, Process
from acp_harness.cassette.ids import (
    StableCommitIds,
    StableIds,
    normalize_client_values,
    renumber_requests,
)
from acp_harness.cassette.paths import RootFinder, find_temporary_roots
from acp_harness.cassette.placeholders import WORKSPACE, Root, list_system_roots
from acp_harness.cassette.redact import Redactor
from acp_harness.cassette.rewrite import iterate_strings
from acp_harness.redaction.placeholder import PREFIX, find_escape_spans, format_placeholder
from acp_harness.redaction.spans import Finder, Span, drop_enclosed, merge_spans, replace_spans
from acp_harness.wire.transcript import CLIENT


class Recording(NamedTuple):
    """One process as the recorder saw it. It holds secrets, so it is never written to disk."""

    process: Process
    environ: dict[str, str]
    cwd: str
    workspaces: Sequence[str]
    dotenvs: Sequence[str] = ()
    """The text of the `.env` files in the workspaces."""
    warnings: Sequence[str] = ()
    failure: str | None = None
    """Why the transcript is incomplete, if it is."""


class _SplitProcess:
    """A redacted process whose text is being rewritten."""

    def __init__(self, argv: list[str], runs: list[AnyRun]) -> None:
        self.argv = argv
        self.runs = runs
        self.replacer = _TextReplacer()
        """The rewrites so far, which the packed envelopes still lack."""

    def rewrite_text(self, find_spans: Finder) -> None:
        self.argv = [replace_spans(argument, find_spans(argument)) for argument in self.argv]
        self.runs = rewrite_runs(self.runs, find_spans)
        self.replacer.finders.append(find_spans)

    def iter_client_texts(self) -> Iterator[str]:
        yield from self.argv
        for run in self.runs:
            if isinstance(run, Run) and run.sender == CLIENT:
                yield from run.texts
                yield from (text for _, text in iterate_strings(run.envelope))


class _TextReplacer:
    def __init__(self) -> None:
        self.finders: list[Finder] = []

    def replace_text(self, text: str) -> str:
        for find_spans in self.finders:
            if spans := find_spans(text):
                text = replace_spans(text, spans)
        return text


class _CassetteRedactor(Redactor):
    """Writes placeholders that replay can fill: a secret without a name gets a number."""

    def __init__(self, roots: Iterable[Root], *, escape: bool) -> None:
        self._numbers: dict[str, str] = {}
        self._root_finder = RootFinder(roots)
        self._escape = escape
        super().__init__()

    def find_spans(self, text: str) -> list[Span]:
        spans = super().find_spans(text)
        escapes = find_escape_spans(text) if self._escape else []
        return merge_spans(spans + escapes) if escapes else spans

    def has_secret(self, text: str) -> bool:
        return super().has_secret(text) or (self._escape and PREFIX in text)

    def _format_placeholder(self, name: str, secret: str) -> str:
        name = name or self._numbers.setdefault(secret, str(len(self._numbers) + 1))
        return format_placeholder(name, has_whitespace=bool(re.search(r"\s", secret)))

    def _drop_protected(self, text: str, spans: list[Span]) -> list[Span]:
        """Also skip a secret inside the path of a root, because the whole path is replaced."""
        roots = ((start, end) for start, end, _ in self._root_finder.find_spans(text))
        return drop_enclosed(super()._drop_protected(text, spans), roots)


def make_portable(
    recordings: Sequence[Recording],
    *,
    roots: Iterable[Root] = (),
    secrets: Iterable[str | re.Pattern[str]] = (),
    environ: dict[str, str] | None = None,
    stable_ids: bool = True,
    keep_personal_data: bool = False,
    is_redacted: bool = False,
) -> Cassette:
    """Redact `recordings`, then replace directories and ids. Entries keep their number and order.

    With `is_redacted`, a placeholder in `recordings` stands for a secret and is not escaped.
    """
    roots = list(roots)
    root_lists = [_list_roots(recording, roots) for recording in recordings]
    redactor = _CassetteRedactor(chain.from_iterable(root_lists), escape=not is_redacted)
    for recording in recordings:
        redactor.learn_environment(recording.environ)
        redactor.learn_arguments(recording.process.argv)
        for text in recording.dotenvs:
            redactor.learn_dotenv(text)
    redactor.learn_environment(environ or {})
    for secret in secrets:
        redactor.add_secret(secret)
    run_lists = redactor.redact_runs(
        [split_packed_runs(recording.process.transcript) for recording in recordings],
        keep_personal_data=keep_personal_data,
    )
    processes = []
    for recording, runs, process_roots in zip(recordings, run_lists, root_lists, strict=True):
        command = recording.process.argv
        program = [name if "://" in name else os.path.basename(name) for name in command[:1]]
        argv = redactor.redact_argv([*program, *command[1:]])
        process = _SplitProcess(argv, normalize_client_values(renumber_requests(runs)))
        temporary_roots = find_temporary_roots(process.iter_client_texts(), process_roots)
        process.rewrite_text(RootFinder([*process_roots, *temporary_roots]).find_spans)
        processes.append(process)
    if stable_ids:
        _replace_ids(processes)
    return [
        Process(process.argv, join_packed_runs(process.runs, process.replacer.replace_text))
        for process in processes
    ]


def _replace_ids(processes: list[_SplitProcess]) -> None:
    if commit_ids := StableCommitIds(process.runs for process in processes):
        for process in processes:
            process.rewrite_text(commit_ids.find_spans)
    ids = StableIds()
    for process in processes:
        ids.collect_ids(process.argv, process.runs, process.replacer.replace_text)
    for process in processes if ids else ():
        process.rewrite_text(ids.find_spans)


def _list_roots(recording: Recording, extra_roots: list[Root]) -> list[Root]:
    workspaces = [
        (WORKSPACE + (str(number) if number > 1 else ""), path)
        for number, path in enumerate(recording.workspaces, 1)
    ]
    return [*workspaces, *extra_roots, *list_system_roots(recording.environ, recording.cwd)]
