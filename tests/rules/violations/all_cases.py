"""Imports every module of cases, which fills `VIOLATIONS`."""

from importlib import import_module

from acp_harness.rules import RULES
from tests.rules.transcript_builder import TranscriptBuilder
from tests.rules.v2_builder import V2TranscriptBuilder
from tests.rules.violations import table

for part in (
    "framing",
    "errors",
    "content",
    "handshake",
    "sessions",
    "turns",
    "settings",
    "subagents",
    "gates",
    "isolation",
    "recordings",
    "v2_requests",
    "v2_turns",
    "v2_tools",
    "v2_resume",
):
    import_module(f"tests.rules.violations.{part}")

BUILDERS = {1: TranscriptBuilder, 2: V2TranscriptBuilder}
VIOLATIONS = table.VIOLATIONS
VERSIONED_VIOLATIONS = [
    (version, violation)
    for violation in VIOLATIONS
    for version in violation.versions
    if RULES[violation.rule].has_clause(violation.clause, version)
]
