"""Builds case results without running a suite, and publishes them as `acp-harness check` does."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from acp_conformance.cli import check
from acp_conformance.peer.results import Violation
from acp_conformance.report.publish import Publisher
from acp_conformance.run.cli_mapping import build_run_config
from acp_conformance.run.result_collector import CaseResult
from acp_harness.rules import Finding
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import Entry

RELEASED_REPORT = Path(__file__).parent / "reports/release-0.1.0.json"
MARKUP_AND_CONTROL_TEXT = (
    "</pre></code><img src=x onerror=alert(1)><script>document.title='owned'</script>"
    "\x1b[2J\x00\u202e[bold]]]>%0A\n::error::forged ##[error]forged é"
)


def build_violation(rule, got="stopReason end_turn", *, method="session/prompt", **finding):
    transcript = [
        Entry("client", jsonrpc.request(1, "initialize", {})),
        Entry("client", jsonrpc.request(2, method, {"text": "Delete build/"})),
        Entry("client", jsonrpc.build_notification("session/cancel", {})),
        Entry("agent", jsonrpc.build_notification("_noise", {})),
        Entry("agent", jsonrpc.build_result(2, {"said": got})),
    ]
    defaults = {"side": "agent", "expected": "stopReason cancelled", "got": got, "entries": (2, 4)}
    return Violation(Finding(rule, **defaults | finding), transcript)


def build_case(*violations, name="turns.cancel", exercised=("session.new",), **fields):
    declared = fields.pop("declared", tuple(violation.finding.rule for violation in violations))
    return CaseResult(name, declared, list(violations), set(exercised), **fields)


def publish_results(results, *argv, command=("my-agent", "acp"), tool="check"):
    """Return the exit code of `acp-harness check ARGV` for the case `results`."""
    options = check.run_subcommand.make_context("check", [*map(str, argv), "--", *command]).params
    return Publisher(tool, build_run_config("agent", options), options).publish_results(results)


def write_report(name, *results, argv=()):
    """Write the JSON report of `results` to `NAME.json`, and return its path."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        publish_results(results, *argv, "--json", path := Path(f"{name}.json"))
    return path
