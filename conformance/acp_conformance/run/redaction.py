"""Removes secrets, the user's home path and control characters from what a report publishes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Final

from acp_conformance.peer.results import Violation
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult
from acp_harness.cassette.chunks import join_runs, rewrite_runs, split_runs
from acp_harness.cassette.placeholders import (
    format_directory_placeholder,
    list_path_encodings,
    resolve_roots,
)
from acp_harness.cassette.redact import Redactor
from acp_harness.printable import escape_text
from acp_harness.redaction.spans import Span, replace_spans
from acp_harness.wire.transcript import Transcript

HOME_PLACEHOLDER: Final = format_directory_placeholder("home")
"""Replaces the home directory, as in recorded cassettes. It is still an absolute path."""


class ReportRedactor:
    """Redacts the secrets of the environment and of the subject's command, and the home path."""

    def __init__(self, config: RunConfig) -> None:
        environment = config.build_environment()
        if config.transport == "stdio":
            self._redactor = Redactor(environment, config.command)
        else:
            self._redactor = Redactor(environment, (), config.create_endpoint().list_secrets())
        self._home_pattern = _compile_home_pattern(environment.get("HOME", ""))
        # The original is kept as well, so that no other object can reuse its id.
        self._transcripts: dict[int, tuple[Transcript, Transcript]] = {}

    def redact_violation(self, violation: Violation) -> Violation:
        """Return a redacted copy of `violation`. Entries keep their indexes."""
        finding, transcript, related = violation
        redacted, *redacted_related = map(self.redact_transcript, (transcript, *related))
        expected, got = self.redact_text(finding.expected), self.redact_text(finding.got)
        finding = replace(finding, expected=expected, got=got)
        return Violation(finding, redacted, tuple(redacted_related))

    def redact_result(self, result: CaseResult) -> CaseResult:
        """Redact `result` on a worker, whose environment the reporting process cannot know."""
        return replace(
            result,
            violations=list(map(self.redact_violation, result.violations)),
            unexercised={
                rule: skip._replace(reason=self.redact_text(skip.reason))
                for rule, skip in result.unexercised.items()
            },
            traffic={key: self.redact_transcript(item) for key, item in result.traffic.items()},
            subject=result.subject and self.redact_text(result.subject),
            fatal_error=result.fatal_error and self.redact_text(result.fatal_error),
            crash=result.crash and self.redact_text(result.crash),
        )

    def redact_text(self, text: str) -> str:
        """Return `text` without secrets and without the home path."""
        return self.redact_home(self._redactor.redact_text(text))

    def redact_line(self, text: str, limit: int = 500) -> str:
        """Return `text` redacted, as one printable line of at most `limit` characters."""
        return escape_text(self.redact_text(text), limit=limit)

    def redact_lines(self, text: str, limit: int | None = None) -> str:
        """As `redact_line`, but newlines are kept."""
        return escape_text(self.redact_text(text), limit=limit, keep="\n")

    def redact_home(self, text: str) -> str:
        """Replace the home directory in `text` with `HOME_PLACEHOLDER`."""
        return replace_spans(text, self._find_home_spans(text))

    def redact_argv(self, argv: Sequence[str]) -> list[str]:
        """Return a redacted copy of a command line."""
        return list(map(self.redact_home, self._redactor.redact_argv(argv)))

    def format_command(self, argv: Sequence[str]) -> str:
        """Return `argv`, redacted, as one line for a POSIX shell."""
        return " ".join(map(quote_argument, self.redact_argv(argv)))

    def redact_transcript(self, transcript: Transcript) -> Transcript:
        """Return a redacted copy of `transcript`, entry for entry."""
        if id(transcript) not in self._transcripts:
            runs = split_runs(self._redactor.transcript(transcript))
            redacted = join_runs(rewrite_runs(runs, self._find_home_spans))
            self._transcripts[id(transcript)] = transcript, redacted
        return self._transcripts[id(transcript)][1]

    def _find_home_spans(self, text: str) -> Iterator[Span]:
        for match in self._home_pattern.finditer(text) if self._home_pattern else ():
            yield *match.span(), HOME_PLACEHOLDER


def _compile_home_pattern(home: str) -> re.Pattern[str] | None:
    """Match `home` as written, with symlinks resolved, URL-encoded and JSON-escaped."""
    forms = {
        form for _, path in resolve_roots([("home", home)]) for form in list_path_encodings(path)
    }
    alternatives = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    # A one-segment home such as `/root` is also the tail of unrelated paths.
    boundary = r"(?<![\w.~-])" if home.rstrip("/").count("/") < 2 else ""
    return re.compile(rf"{boundary}(?:{alternatives})(?![\w-]|\.\w)") if forms else None


def quote_argument(argument: str) -> str:
    """Quote `argument` for a POSIX shell. `HOME_PLACEHOLDER` expands to the reader's home."""
    if HOME_PLACEHOLDER in argument:
        parts = argument.split(HOME_PLACEHOLDER)
        return '"$HOME"'.join(part and quote_argument(part) for part in parts)
    if escape_text(argument) == argument:
        return shlex.quote(argument)
    data = argument.encode(errors="surrogateescape")
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in data
    )
    return f"$'{''.join(escaped)}'"
