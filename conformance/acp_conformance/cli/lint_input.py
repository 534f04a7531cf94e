"""Checks the connections in a cassette or a log, as far as the file can show a violation."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from acp_conformance.run.message_labels import get_message_labels
from acp_harness.cassette.convert import Completeness
from acp_harness.cassette.format import StrPath
from acp_harness.cassette.importers import has_envelopes, make_rereadable, scan_traffic
from acp_harness.cassette.parser import Start
from acp_harness.cassette.placeholders import has_placeholders
from acp_harness.protocol import V1, VERSIONS, ProtocolVersion
from acp_harness.protocol.transports import TransportKind, get_transport_kind
from acp_harness.rules import RULES, Checker, Finding
from acp_harness.wire.json_access import get_integer, get_nested, get_string, get_text
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import AGENT, Entry, Event, Junk, Stderr, Transcript

MAX_RETAINED_BYTES = 2 * 1024 * 1024
"""Of a larger file, only the entries that a report can show are kept in memory."""
_CONTEXT_ENTRIES = 50
_OMITTED = Entry(AGENT, Stderr(""))

# Rules about a value's format or length, which a redaction placeholder does not preserve.
_PLACEHOLDER_SENSITIVE_RULES = frozenset(
    {
        "content.base64",
        "ext.trace-keys",
        "terminal.truncate",
        "elicit.content-valid",
        "diff.consistent",
    }
)
_ENVELOPE_RULES = ("rpc.envelope", "rpc.result-xor-error")
_FRAMING_RULES = frozenset(rule for rule in RULES if rule.startswith("stdio."))
# One message, or a response and its request, shows a violation of these.
_JSON_RPC_RULES = frozenset(
    {"rpc.envelope", "rpc.id-plain", "rpc.result-xor-error", "rpc.error-shape", "rpc.error-message"}
)
_STATELESS_RULES = _JSON_RPC_RULES | (
    {"rpc.method-kind", "error.code-range", "schema.valid", "schema.empty-result"}
    | {"ext.no-root-fields", "ext.trace-keys", "ext.method-prefix", "path.absolute"}
    | {"path.line-one-based", "content.base64", "elicit.flat-form", "init.info"}
)


@dataclass
class Connection:
    """One process of a file, and what the checker found in it."""

    file: str
    is_log: bool
    """Whether another tool wrote it, so that it may be incomplete."""
    number: int = 1
    """The one-based position among all processes of the file."""
    transport: TransportKind = "stdio"
    name: str = ""
    checker: Checker = field(default_factory=Checker)
    completeness: Completeness = field(default_factory=Completeness)
    transcript: Transcript = field(default_factory=list)
    entry_count: int = 0
    is_acp: bool = False
    unchecked: dict[str, str] = field(default_factory=dict)
    """Why a rule cannot be checked on this connection, by rule id."""

    @property
    def omission(self) -> str | None:
        return self.completeness.describe_omission() if self.is_log else None


def check_file(file: str) -> list[Connection]:
    """Check each ACP process in `file`. Others, such as `agent --version`, are skipped."""
    with make_rereadable(file) as path:
        connections = _check_entries(file, path)
        lacks_envelopes = not has_envelopes(path)
        is_large = os.path.getsize(path) > MAX_RETAINED_BYTES
        entries = (
            line for line in scan_traffic(path, with_times=not is_large) if type(line) is Entry
        )
        for connection in connections:
            connection.name = file + f", process {connection.number}" * (len(connections) > 1)
            own_entries = islice(entries, connection.entry_count)
            if is_large:
                connection.transcript = _retain_evidence(own_entries, connection.checker.findings)
            else:
                connection.transcript = list(own_entries)
            if lacks_envelopes:
                reason = "the log format does not keep the JSON-RPC envelope"
                connection.unchecked = dict.fromkeys(_ENVELOPE_RULES, reason)
            _drop_unfounded_findings(connection)
    return [connection for connection in connections if connection.is_acp]


def _check_entries(file: str, path: StrPath) -> list[Connection]:
    connections: list[Connection] = []
    for line in scan_traffic(path, with_times=True):
        if isinstance(line, Start):
            connections.append(Connection(file, not line.argv, number=len(connections) + 1))
            connections[-1].transport = get_transport_kind("".join(line.argv[:1]))
            continue
        connection = connections[-1]
        connection.checker.feed(line)
        connection.completeness.add_entry(line)
        connection.entry_count += 1
        connection.is_acp = connection.is_acp or _is_acp_traffic(line.message)
    for connection in connections:
        connection.checker.finish()
        connection.checker.check_request_outcomes()
    return connections


def _is_acp_traffic(event: Event) -> bool:
    """Return whether `event` is meant as an ACP message, even with invalid framing."""
    if isinstance(event, Junk):
        return event.data.lstrip(b"[{ \t").startswith(b'"jsonrpc"')
    return isinstance(event, dict) and (
        "jsonrpc" in event or get_string(event, "method") in V1.methods
    )


def _retain_evidence(entries: Iterable[Entry], findings: list[Finding]) -> Transcript:
    """Return the entries that a report needs, at their indexes, and a filler for the others.

    Those are the cited entries and their neighbours, the requests that they answer, the first entry
    of each label, and the requests that declare the secrets of MCP servers.
    """
    cited = {0}.union(*(finding.entries for finding in findings))
    nearby = {
        i for index in cited for i in range(index - _CONTEXT_ENTRIES, index + _CONTEXT_ENTRIES)
    }
    requests: DuplexRequestTracker[tuple[int, Entry]] = DuplexRequestTracker()
    transcript: Transcript = []
    labels = set()
    for index, entry in enumerate(entries):
        request = None
        if isinstance(entry.message, dict):
            request = requests.track_message(entry.sender, entry.message, (index, entry))
        label = get_message_labels([request[1], entry] if request else [entry])[-1]
        declares_secrets = get_nested(entry.message, "params", "mcpServers")
        is_needed = index in nearby or label not in labels or declares_secrets
        labels.add(label)
        transcript.append(entry if is_needed else _OMITTED)
        if is_needed and request:
            transcript[request[0]] = request[1]
    return transcript


def _drop_unfounded_findings(connection: Connection) -> None:
    """Remove the findings that depend on what redaction replaced, or on what a log lacks."""
    checker, transcript = connection.checker, connection.transcript
    findings = [item for item in checker.findings if not _is_caused_by_redaction(item, transcript)]
    if connection.is_log:
        # A log may end at any point, so a request that is still pending shows nothing.
        findings = [finding for finding in findings if finding.clause != "pending"]
        connection.unchecked |= dict.fromkeys(_FRAMING_RULES, "a log does not keep the exact bytes")
    if omission := connection.omission:
        is_version_known = checker.version != V1.number or _is_v1_traffic(findings, transcript)
        checkable = _FRAMING_RULES | (_STATELESS_RULES if is_version_known else _JSON_RPC_RULES)
        findings = [finding for finding in findings if finding.rule in checkable]
        reason = f"the log is incomplete: {omission}"
        connection.unchecked |= dict.fromkeys(RULES.keys() - checkable, reason)
    checker.findings[:] = findings
    for finding in findings:
        connection.unchecked.pop(finding.rule, None)
    checker.exercised -= {item for item in checker.exercised if item[0] in connection.unchecked}


def _is_caused_by_redaction(finding: Finding, transcript: Transcript) -> bool:
    if finding.rule == "path.absolute":
        return finding.got.startswith('"[redacted')
    offending_message = transcript[finding.entries[-1]].message
    return finding.rule in _PLACEHOLDER_SENSITIVE_RULES and has_placeholders(str(offending_message))


def _is_v1_traffic(findings: list[Finding], transcript: Transcript) -> bool:
    """Return whether an incomplete log is v1, which the checker assumes without a handshake.

    If the log states no version, an offending message that only a later version allows decides.
    """
    for entry in transcript[:_CONTEXT_ENTRIES]:
        for key in ("params", "result"):
            if (number := get_integer(entry.message, key, "protocolVersion")) is not None:
                return number == V1.number
    labels = get_message_labels(transcript)
    for index in {finding.entries[-1] for finding in findings}:
        method, message = labels[index].partition(" ")[0], transcript[index].message
        valid = [version for version in VERSIONS.values() if _is_valid(version, method, message)]
        if valid and V1 not in valid:
            return False
    return True


def _is_valid(version: ProtocolVersion, method_name: str, message: Event) -> bool:
    method = version.methods.get(method_name)
    key = "params" if get_text(message, "method") else "result"
    type_name = method and (method.params if key == "params" else method.result)
    value = get_nested(message, key)
    return bool(type_name and version.unstable_schema.get_validator(type_name)(value))
