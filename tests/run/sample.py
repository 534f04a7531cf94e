"""Small suites written on the spot, to test the runner apart from the real cases."""

import sys
import textwrap

from acp_conformance.run.config import RunConfig

HEADER = """
import os, sys, time, pytest
from acp_conformance.peer.errors import SubjectUnavailableError
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.peer.results import Violation
from acp_harness.rules import Finding
from acp_harness.wire.transcript import Entry

def breach(evidence, rule, got="something else"):
    transcript = [Entry("agent", {"jsonrpc": "2.0", "method": "_said", "params": {"text": got}})]
    evidence.add_violation(Violation(Finding(rule, "agent", "better", got, (0,)), transcript))
"""


def write_suite(folder, conftest="", **modules):
    """Writes the package `sample_suite` into `folder`, a test file for each keyword."""
    package = folder / "sample_suite"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "conftest.py").write_text(HEADER + textwrap.dedent(conftest))
    for name, body in modules.items():
        (package / f"test_{name}.py").write_text(HEADER + textwrap.dedent(body))
    return package


def config(**settings):
    return RunConfig((sys.executable,), **settings)
