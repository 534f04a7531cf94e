"""Renders docs/rules.md from the registry."""

# ruff: noqa: E501 (a row of a Markdown table cannot be wrapped)
from collections import Counter
from collections.abc import Iterator

from acp_harness.rules.bounded_dict import MAX_ENTRIES
from acp_harness.rules.clauses import SPEC_REVISION, Clause
from acp_harness.rules.model import CHECKED_VERSIONS, NONEXISTENT_MARKER, RULES, Rule
from acp_harness.rules.state import MAX_FINDINGS

_INTRODUCTION = """\
# Rules

<!-- Written by `acp-harness rules --markdown > docs/rules.md`. Edit the rules, not this page. -->

There are {total} rules ({v1} for ACP v1, {v2} for v2), at revision `{revision}` of the specification. {observable} are
observable; the other {unobservable} are listed under [Not observable](#not-observable) and never get a verdict.
[Coverage of the specification](specification.md) maps each MUST and SHOULD sentence to a clause or a reason.

```sh
acp-harness rules                           # one line for each rule
acp-harness rules cancel.stop-reason        # clauses and quotes; a family or a glob names several
acp-harness rules --side client --level MUST --basis spec --json
acp-harness rules --protocol-version 2 error  # the levels and quotes of one version
```

A rule has one or more clauses. A finding names its clause, and the clause's basis sets its level.

| Basis | Meaning | Level |
|---|---|---|
| `spec` | A capitalised keyword in the specification, the official schema, or JSON-RPC 2.0 | MUST or SHOULD, as quoted |
| `functional` | A valid request for a baseline or advertised feature, even a draft one, crashes the subject, hangs, is lost or always fails; or a message names a session that does not exist | MUST |
| `inferred` | Any other reading of ours, and any other requirement of a draft | SHOULD or INFO |

MUST fails a run, SHOULD warns (and fails under `--strict`), and INFO is only noted.

| Column | Meaning |
|---|---|
| ACP | The protocol versions that have the rule. |
| Level, Basis | Those of the main clause, which is the strictest, in the rule's first version. A clause that differs, in any version, follows the rule's text. |
| `†` | Newer than August 2026, so released programs may predate it. |
| Seen | *passive*: in any transcript ({passive} rules). *probe*: the other side has to provoke it ({probe}). *tool*: the agent has to run a tool ({tool}). |
| Needs | The capability that the rule depends on, by its name in the rule's first version. |

A rule passes only on positive evidence. For example, `list.cwd-filter` needs a listed session that
the filter has to exclude. Without such evidence the rule is "not exercised".

## Judging a recording

`acp-harness lint FILE...` checks both sides of the ACP traffic in cassettes, and starts nothing.
It exits 0 when no rule fails, 1 when either side fails a rule, and 2 when it could not check.

| Option | Effect |
|---|---|
| `--side agent`, `--side client` | Check one side only. |
| `--rule`, `--strict`, `--verbose` | As in [checking](checking.md). |
| `--json FILE` | One report for each side, under the keys `agent` and `client`; with `--side`, that report alone. |
| `--junit`, `--html`, `--baseline` | As in [checking](checking.md). Each describes one side, so it needs `--side`. |

| The recording shows | Result |
|---|---|
| Traffic in a protocol version other than 1 and 2 | Exit 2, naming the version |
| The agent crashes (an error status, or a signal other than HUP, INT, KILL and TERM) with a valid request unanswered, while the client is connected | `rpc.one-response` fails |
| No message at all from a checked side | Exit 2 |
| Any other valid request without a response | `rpc.one-response` warns |
| An accepted v2 prompt without `idle` | `state.idle` fails after a crash, and otherwise warns |
| An error in reply to a valid prompt, or a v2 turn that ends with `error` | `prompt.succeeds` warns |

The same checker is a library, with no I/O:

```python
from acp_harness.rules import check
from acp_harness.wire.jsonrpc import request
from acp_harness.wire.transcript import Entry

checker = check([Entry("client", request(1, "session/new", {{"cwd": "src", "mcpServers": []}}))])

assert [finding.rule for finding in checker.findings] == ["path.absolute", "init.first"]
assert checker.findings[0].basis == "spec"
assert checker.findings[0].quote == "All file paths in the protocol MUST be absolute."
assert ("rpc.envelope", "client") in checker.exercised
```

For a live connection, call `Checker().feed(entry)` for each entry and `finish()` at the end.
The handshake selects the protocol version, which is then `checker.version`. For traffic without a
handshake, pass `default_version=2`.
"""

_LIMITS = f"""\
## Limits

- A transcript alone decides every *passive* rule, but only a part of the *probe* and *tool* rules.
  Timeouts, files, processes and the model's side of a turn need `check` or `check-client`.
- Two messages may cross on the wire, so the checker reports only what the order proves. It fails
  `cancel.stop-reason` only if the turn was waiting for a permission response. It fails
  `cancel.permission` only if the client had answered a later request, or had had a second to read
  this one, when it cancelled.
- The checker cannot know that a method, stored session, file or cursor does not exist. It checks
  the response to one only if the name contains `{NONEXISTENT_MARKER}`.
- One fault gives one finding: a message with an invalid line, envelope or type is not checked
  further, and the response to an invalid request is checked only for its shape and error code.
- Equal findings are merged, and at most {MAX_FINDINGS} are kept for each rule, side and level. The
  checker retains the last {MAX_ENTRIES:,} ids of each kind in a session. Its memory grows with
  the number of sessions and unanswered requests, not with the number of updates.
- Of the draft features, only those under [Draft features](#draft-features) are checked.
- After a handshake on a version other than 1 and 2, the library checks only framing, JSON-RPC and
  version negotiation.
"""


def format_level(rule: Rule) -> str:
    """Returns the level, with a dagger if the rule is recent."""
    return rule.level + "†" * rule.recent


def format_sides(rule: Rule) -> str:
    """Returns "agent", "client" or "both"."""
    return "both" if len(rule.sides) > 1 else rule.sides[0]


def format_versions(versions: tuple[int, ...]) -> str:
    """Returns a list such as "v1, v2"."""
    return ", ".join(f"v{version}" for version in versions)


def render_page() -> str:
    """Returns the text of docs/rules.md."""
    return "\n".join(_render_blocks())


def _render_blocks() -> Iterator[str]:
    counts: Counter[str] = Counter(rule.observability for rule in RULES.values())
    unobservable = counts.pop("no")
    yield _INTRODUCTION.format(
        total=len(RULES),
        **{
            f"v{number}": sum(number in rule.versions for rule in RULES.values())
            for number in CHECKED_VERSIONS
        },
        revision=SPEC_REVISION,
        observable=counts.total(),
        unobservable=unobservable,
        **counts,
    )
    rules_by_section: dict[str, list[Rule]] = {}
    for rule in RULES.values():
        if rule.observability != "no":
            rules_by_section.setdefault(rule.section, []).append(rule)
    for section, rules in rules_by_section.items():
        yield f"## {section}\n\n| Id | ACP | Side | Level | Basis | Seen | Rule | Needs |\n{'|---' * 8}|"
        for rule in rules:
            yield _render_row(
                rule, rule.observability, _describe_rule(rule), rule.required_capability
            )
        yield ""
    yield f"## Not observable\n\n| Id | ACP | Side | Level | Basis | Rule |\n{'|---' * 6}|"
    yield from (
        _render_row(rule, rule.summary) for rule in RULES.values() if rule.observability == "no"
    )
    yield "\n" + _LIMITS


def _render_row(rule: Rule, *cells: str) -> str:
    cells = (
        format_versions(rule.versions),
        format_sides(rule),
        format_level(rule),
        rule.basis,
        *cells,
    )
    return f"| [`{rule.id}`]({rule.spec}) | {' | '.join(cells)} |"


def _describe_rule(rule: Rule) -> str:
    differing = [
        clause
        for clause in rule.clauses
        if (clause.level, clause.basis) != (rule.level, rule.basis)
        or (clause is not rule.clauses[0] and not clause.name and clause.summary)
    ]
    return "<br>".join([rule.summary, *(_describe_clause(rule, clause) for clause in differing)])


def _describe_clause(rule: Rule, clause: Clause) -> str:
    text = clause.summary or f'"{clause.quote}"'
    versions = "" if clause.versions == rule.versions else format_versions(clause.versions)
    return f"*{f'{versions} {clause.name}'.strip()}* ({clause.level}, {clause.basis}): {text}"
