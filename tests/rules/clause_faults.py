"""The fault of each clause that no transcript in `violations` violates."""

from acp_harness.rules import RULES
from tests.rules.violations.all_cases import VERSIONED_VIOLATIONS

AGENT_FAULTS = {
    "stdio.any-chunking": "stdio.any-chunking/crlf",
    "stdio.any-chunking:long-line": "stdio.any-chunking/drops-over-1-mib",
    "rpc.one-response:timeout": "rpc.one-response/never",
    "rpc.one-response:concurrent-timeout": "rpc.one-response/busy",
    "rpc.one-response:invalid-request": "rpc.one-response/v2-invalid",
    "auth.logout:no-effect": "auth.logout/no-effect",
    "init.bad-version:version-first": "init.bad-version/params-first",
    "prompt.idempotent:valid-key": "prompt.idempotent/ignores-case",
    "mcp.connects": "mcp.connects/ignored",
    "mcp.connects:arguments": "mcp.connects/shell",
    "mcp.connects:environment": "mcp.connects/environment",
    "load.replays-all": {1: "load.replays-all/nothing", 2: "load.replays-all/v2"},
    "load.replays-all:error": "load.replays-all/v2-error",
    "title.set:listed": "title.set",
    "permission.honoured:late": "permission.honoured/v2-late",
    "title.set:inactive": "title.set/inactive",
    "replay.complete:overlap": "replay.complete/overlap",
    "session.initial-state:state": "session.initial-state/state",
    "title.set:replaced": "title.set/replaced",
    "prompt.stop-reason:not-cancelled": "prompt.stop-reason/rejection",
    "tool.reported": "tool.reported/never",
    "permission.honoured": "permission.honoured/rejection",
    "permission.honoured:unknown-outcome": "permission.honoured/unknown",
    "unstable.initial-config:inapplicable": "unstable.initial-config/rejects",
    "unstable.advertised:detail": "unstable.advertised/code",
    "cancel-request.answered": {1: "cancel-request.answered", 2: "cancel-request.answered/v2"},
    "list.succeeds:unfiltered": "list.succeeds/one-directory",
    "config.set-complete:kept": "config.set-complete/not-stored",
    "session.usable:unconfirmed": "session.usable/empty-after-any-cancel",
    "session.independent:blocked": "session.independent/serial",
    "session.usable:restore": "session.usable/restore",
    "session.independent": "session.independent/routing",
    "session.independent:metadata": "session.independent/title",
    "session.independent:config": "session.independent/config",
    "unstable.options": "unstable.options/missing",
}
"""Faults of the fake. A main clause that is not listed has the fault that is named for its rule."""

CLIENT_FAULTS = {
    "config.unknown:type": "config.unknown/type",
    "fs.write-creates:content": "fs.write-creates/does-nothing",
    "permission.answer:exit": "permission.answer/exits-after-rejection",
    "fs.roots:terminal": "fs.roots/terminal",
    "terminal.create:parameters": "terminal.create/no-env",
    "terminal.truncate:flag": "terminal.truncate/no-flag",
    "update.any-order:stop-reason": "update.any-order/needs-stop-reason",
}
"""Faults of the reference client, for the named clauses of rules that bind only the client."""

MODEL_AGENT_FAULTS = {
    "prompt.resource-link:dropped": "drops-links",
    "prompt.rich-content:dropped": "drops-resources",
    "session.history:context": "drops-history",
}
"""Behaviors of `model_agent.py`, for the clauses on a model's input. The fake has no model."""
SUMMARY_CLAUSES = {("cap.agent-method", 1), ("cap.update-kind", 1)}
"""These main clauses state a principle. Each violation is reported under a named clause."""


def find_clauses_without_transcript():
    """Returns the (rule, clause, name) triples of the observable clauses that need a fault."""
    covered = {(case.rule, case.clause, version) for version, case in VERSIONED_VIOLATIONS}
    return [
        (rule, clause, f"{rule.id}:{clause.name}".rstrip(":"))
        for rule in RULES.values()
        for clause in rule.clauses
        if rule.observability != "no"
        and not rule.id.startswith("remote.")  # See tests/suites/agent/test_remote.py.
        and not any((rule.id, clause.name, version) in covered for version in clause.versions)
        and (clause.name or (rule.id, clause.versions[0]) not in SUMMARY_CLAUSES)
    ]


def find_agent_clause_faults():
    """Returns the clause that each (fault, version) pair must violate."""
    clauses = {}
    for rule, clause, name in find_clauses_without_transcript():
        if "agent" in rule.sides and name not in MODEL_AGENT_FAULTS:
            version, fault = clause.versions[0], AGENT_FAULTS.get(name, name)
            fault = fault[version] if isinstance(fault, dict) else fault
            clauses[fault, max(version, get_fault_version(fault))] = clause.name
    return clauses


def get_fault_version(name):
    """Returns the first protocol version in which the fake's fault `name` applies."""
    id, _, variant = name.partition("/")
    return 2 if variant.startswith("v2") else RULES[id.partition(":")[0]].versions[0]
