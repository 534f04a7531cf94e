"""Runs the fuzzer in this process, and lists what it has to find in the fake."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

from acp_conformance.fuzz.run import FuzzRun
from acp_conformance.fuzz.search import get_fuzzed_rules
from acp_conformance.fuzz.seed_cases import build_seed_cases
from acp_conformance.fuzz.triage import find_cause
from acp_conformance.run.config import RunConfig
from acp_fake_agent.shims import build_fake_command
from acp_harness.protocol import V1

SEED_CASES = build_seed_cases("agent", V1)

CAUSES = {
    "stdio.any-chunking/long-line": "long-line",
    "stdio.any-chunking/decode-each-read": "split-character",
    "stdio.any-chunking/unicode-line-breaks": "unicode-line-break",
    "stdio.any-chunking/one-message-a-read": "merged-lines",
    "stdio.any-chunking/crlf": "crlf",
    "stdio.any-chunking/read-is-a-line": "split-line",
    "stdio.any-chunking/first-line-of-a-read": "merged-lines",
    "stdio.any-chunking/pause-ends-a-line": "pause",
    "stdio.any-chunking/slow-reader": "slow-reader",
    "stdio.any-chunking/drops-over-1-mib": "long-line",
    "stdio.any-chunking/cuts-at-10-mib": "long-line",
    "stdio.any-chunking/latin-1": "non-ascii",
    "stdio.any-chunking/surrogate-pairs": "escapes",
    "stdio.any-chunking/counts-braces": "punctuation",
    "stdio.any-chunking/key-order": "key-order",
    "stdio.any-chunking/spacing": "spacing",
    "rpc.id-echo/falsy": "zero-id",
    "rpc.id-echo/unsigned": "negative-id",
    "rpc.id-echo/32-bit": "large-id",
    "rpc.id-echo/float": "huge-id",
    "rpc.id-echo/numbers": "string-id",
    "ext.meta-opaque/only-strings": "meta",
    "rpc.one-response/cancel-race": "new+prompt+cancel",
    "rpc.survives-errors/no-params": "bad-params",
    "rpc.bad-input/dies-on-bad-utf8": "not-utf8",
    "rpc.bad-input/dies-on-blank-line": "blank",
    "rpc.bad-input/dies-on-batch": "batch",
    "rpc.bad-input/dies-on-deep-nesting": "deep-nesting",
}
"""The cause that the fuzzer should name for each framing fault."""


class _FindingReported(Exception):
    """Ends a run at its first finding."""


def build_faulty_fake(*faults):
    return build_fake_command(*(f"--fault={name}" for name in faults), "acp")


def build_stub_agent(*defects):
    return [sys.executable, str(Path(__file__).with_name("stub_agent.py")), *defects]


def build_harness_client(*defects):
    return [sys.executable, str(Path(__file__).with_name("harness_client.py")), *defects]


def select_seed_cases(*causes):
    return [case for case in SEED_CASES if find_cause(case, "agent", V1).name in causes]


def run_fuzzer(
    command, *, side="agent", seconds=600, seed=1, settings=(), loop_factory=None, **options
):
    """Return the finished run. By default it executes only the seed cases."""
    settings = {
        "free_prompts": side == "agent",
        "rules": get_fuzzed_rules(side, "framing"),
    } | dict(settings)
    config = RunConfig(tuple(map(str, command)), side, **settings)
    run = FuzzRun(config, seconds, seed, **{"max_cases": 1} | options)
    with suppress(_FindingReported), asyncio.Runner(loop_factory=loop_factory) as runner:
        runner.run(run.run_fuzzer())
    return run


def find_first_failure(command, **options):
    """Return the first finding of a run, or None."""

    def stop_run(finding, cause):
        raise _FindingReported

    return next(iter(run_fuzzer(command, on_finding=stop_run, **options).campaign.findings), None)
