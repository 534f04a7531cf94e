"""What the fuzzer's two searches share: their settings, their rules and their rerun commands."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from acp_conformance.run.cli_mapping import build_command_line
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.selection import get_rule_ids
from acp_harness.rules import Finding
from acp_harness.wire.transcript import AGENT, CLIENT, Side

FUZZ_TOOLS: Final[dict[Side, str]] = {AGENT: "fuzz", CLIENT: "fuzz-client"}
FRAMING, SEQUENCES = "framing", "sequences"
"""The names of the two searches."""

TURN_RULES: Final = (
    *("cancel.stop-reason", "cancel.no-late-updates", "close.cancels", "prompt.succeeds"),
    *("state.idle", "state.running", "prompt.user-message"),
)
"""The rules that only a prompt can exercise."""
SEQUENCE_RULES: Final[dict[Side, tuple[str, ...]]] = {
    AGENT: (
        *("session.usable", "session.independent", "session.history", "permission.honoured"),
        *("session.isolation", "cancel.other-session", "cancel.stops-work"),
        *("load.replays-all", "load.replay-first", "resume.no-replay", "resume.state"),
        *("replay.complete", "replay.history-only", "replay.chunks-cleared", "replay.message-ids"),
        *("close.succeeds", "list.succeeds", "config.set-complete"),
    ),
    CLIENT: (
        *("fs.read-window", "fs.write-creates", "permission.answer"),
        *("terminal.create", "terminal.output", "terminal.wait"),
        *("terminal.kill", "terminal.release-kills"),
    ),
}
"""The rules that exploration adds."""
_FRAMING_RULES: Final = (
    *("stdio.any-chunking", "stdio.exit-on-eof", "rpc.bad-input", "rpc.survives-errors"),
    *("ext.meta-opaque", "ext.notification-ignored", "cancel-request.harmless"),
)
_RULES_OF_ALL_TRAFFIC: Final = (
    *("stdio.utf8", "stdio.one-line", "stdio.no-batch", "stdio.stdout-clean", "stdio.stdin-clean"),
    *("rpc.envelope", "rpc.one-response", "rpc.id-echo", "rpc.result-xor-error", "rpc.error-shape"),
    *("rpc.notification-silent", "schema.valid", "ext.request-answered", "session.id-unique"),
    "cancel-request.answered",
)
_LITERAL: Final = re.compile(r'"(\\.|[^"\\])*("|$)|-?\d+')


def get_fuzzed_rules(side: Side, only: str | None = None) -> tuple[str, ...]:
    """Return the ids of the rules that the search `only`, or both searches, check."""
    ids = {*_RULES_OF_ALL_TRAFFIC, *TURN_RULES}
    ids.update(_FRAMING_RULES if only != SEQUENCES else ())
    ids.update(SEQUENCE_RULES[side] if only != FRAMING else ())
    return tuple(id for id in get_rule_ids(side) if id in ids)


def get_finding_key(finding: Finding) -> str:
    """Return a string that is equal for the same violation with other ids and values."""
    return f"{finding.rule} {finding.level} {_LITERAL.sub('', finding.expected)}"


@dataclass
class Search(ABC):
    """One search in one protocol version."""

    config: RunConfig
    seconds: float
    seed: int
    max_cases: int | None = None
    on_case: Callable[[], None] = lambda: None
    on_finding: Callable[[Finding, str], None] = lambda finding, cause: None
    """Takes a finding and a description of the input that causes it."""

    @abstractmethod
    async def run_fuzzer(self) -> None:
        """Run the search or the repetition. No process of the subject outlives this call."""

    @abstractmethod
    def build_results(self) -> list[CaseResult]:
        """Return a result for the whole search and one for each finding, even if cancelled."""

    @abstractmethod
    def format_progress(self) -> str:
        """Return the current counts, for the progress bar."""

    @abstractmethod
    def format_statistics(self) -> str:
        """Return a line about the finished search; empty if there was none."""

    def format_suspects(self, suspect_count: int) -> str:
        """Return the sentence about `suspect_count` unconfirmed failures; empty for none."""
        return f" Suspected failures that did not recur: {suspect_count}." * bool(suspect_count)

    def build_rerun(self, *options: str) -> tuple[str, ...]:
        """Return this search's command line with `options`."""
        if self.config.protocol_version == RunConfig.protocol_version:  # Omitted as the default.
            options = ("--protocol-version", str(self.config.protocol_version), *options)
        return build_command_line(FUZZ_TOOLS[self.config.side], self.config, *options)
