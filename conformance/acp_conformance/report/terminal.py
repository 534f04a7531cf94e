"""The report on a terminal. Every line is a `Text`, so nothing is interpreted as markup."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from acp_conformance.report.model import STATUS_TITLES, Failure, Report, RuleResult

WIDTH = 100
MAX_FAILURES_PER_RULE = 3
FIELD_WIDTH = 10
_LABELS_AND_STYLES = {
    "failed": ("FAIL", "bold red"),
    "warned": ("WARN", "bold yellow"),
    "noted": ("NOTE", "cyan"),
    "passed": ("PASS", "green"),
    "not-tested": ("SKIP", "dim"),
    "not-applicable": ("N/A", "dim"),
    "not-observable": ("N/O", "dim"),
}


def render_summary(report: Report, *, verbose: bool = False) -> Iterator[Text]:
    """Yield the lines for one protocol version: failures first, and the totals last."""
    yield Text.assemble((report.subject or f"The {report.side}", "bold"), f"  ({report.command})")
    yield Text(f"{report.protocol_description}\n", "dim")
    for rule in report.regressed_rules:
        yield Text.assemble(
            _LABELS_AND_STYLES["failed"], " ", (rule.id, "bold"), " is no longer exercised"
        )
        yield Text(f"  {describe_regression(rule)}\n")
    for rule in report.violated_rules:
        if verbose or rule.new_failures or (rule.verdict == "warned" and not rule.is_accepted):
            yield from _render_rule(report, rule, None if verbose else MAX_FAILURES_PER_RULE)
        else:
            first = rule.failures[0]
            yield _render_heading(report, rule).append(
                f": expected {first.expected}, got {first.got}"
            )
        yield Text()
    for fixed in report.fixed:
        yield Text.assemble(("FIXED", "bold green"), f" {fixed}")
    if report.fixed:
        yield Text("Remove these from the baseline with --update-baseline.\n")
    if verbose:
        yield from _render_rule_table(report)
    elif not report.problems and report.tool != "lint":  # A cassette exercises few rules.
        yield from _render_skipped_rules(report, "not-tested")
        yield from _render_skipped_rules(report, "not-applicable")
    yield from _render_missing_tools(report)
    totals = [Text(text, _LABELS_AND_STYLES[status][1]) for status, text in report.totals.items()]
    line = Text(", ").join(totals).append(f" in {report.seconds:.1f} s")
    if count := len(report.no_longer_exercised):
        line.append(f"; {count} no longer exercised", _LABELS_AND_STYLES["failed"][1])
    if count := len(report.skipped_rules):
        line.append(f"; {count} excluded by --skip", "dim")
    yield line


def describe_missing_tools(report: Report) -> list[str]:
    """Return the sentences about the steps for which the mock model found no tool, if any."""
    if not report.missing_tools:
        return []
    offered = dict.fromkeys(name for names in report.missing_tools.values() for name in names)
    return [
        f"The mock model found no tool for: {', '.join(report.missing_tools)}.",
        f"The agent offered: {', '.join(offered) or 'no tools'}.",
        "Name a tool with --tool STEP=NAME; --model-log FILE records their schemas.",
    ]


def _render_missing_tools(report: Report) -> Iterator[Text]:
    for sentence in describe_missing_tools(report):
        yield from map(Text, textwrap.wrap(sentence, WIDTH, subsequent_indent="  "))
    if report.missing_tools:
        yield Text()


def format_rule_details(report: Report, rule: RuleResult) -> str:
    """Return every failure of `rule` as plain text, for the formats that embed it."""
    return "\n".join(line.plain for line in _render_rule(report, rule, None))


def describe_regression(rule: RuleResult) -> str:
    """Explain why a rule that passed in the baseline fails the run, and how to accept that."""
    action = "remove it from `passed`" if rule.skip_kind == "not-tested" else "update the baseline"
    return (
        f"It passed in the baseline. Now {STATUS_TITLES[rule.status]}: {rule.skip_description}. "
        f"If that is intended, {action}."
    )


def _render_rule(report: Report, rule: RuleResult, limit: int | None) -> Iterator[Text]:
    yield _render_heading(report, rule)
    yield Text(f"  {rule.summary}")
    if rule.recent:
        yield Text("  Note: the rule is newer than August 2026.", "dim")
    failures = sorted(rule.failures, key=lambda failure: failure.known)
    # Failures with distinct rerun commands are distinct findings, and all are shown.
    has_own_reruns = len({failure.rerun for failure in failures}) == len(failures) > 1
    shown = failures if has_own_reruns else failures[:limit]
    for index, failure in enumerate(shown):
        if index:
            yield Text()
        yield from _render_failure(report, rule, failure)
        if has_own_reruns:
            yield _render_field("Rerun", failure.rerun)
    if len(failures) > len(shown):
        yield Text(f"  ... and {len(failures) - len(shown)} more; --verbose shows all.", "dim")
    if not has_own_reruns:
        yield _render_field("Rerun", failures[0].rerun)


def _render_heading(report: Report, rule: RuleResult) -> Text:
    is_known = rule.is_known or rule.is_accepted
    label = ("KNOWN", "yellow") if is_known else _LABELS_AND_STYLES[rule.verdict]
    first = rule.failures[0]
    return Text.assemble(
        label, " ", (rule.id, "bold"), f" ({report.side}, {first.level}, {first.basis})"
    )


def _render_field(name: str, value: str) -> Text:
    indented = value.replace("\n", "\n  " + " " * FIELD_WIDTH)
    return Text.assemble((f"  {name:<{FIELD_WIDTH}}", "dim"), indented)


def _render_failure(report: Report, rule: RuleResult, failure: Failure) -> Iterator[Text]:
    remarks = [f"case {failure.case}"]
    remarks += [f"seen {failure.count} times"] * (failure.count > 1) + ["known"] * failure.known
    yield _render_field("Expected", failure.expected)
    yield _render_field("Got", failure.got)
    yield _render_field("In", f"{failure.place} ({', '.join(remarks)})")
    if failure.lines:
        yield Text()
        yield from _render_excerpt(failure)
        yield Text()
    fields = {
        "Message": failure.message,
        "Stderr": failure.stderr,
        "Withheld": ", ".join(failure.withheld_variables),
        "Clause": failure.requirement if failure.requirement != rule.summary else None,
        "Basis": failure.basis_description,
        "Quote": failure.quote and f'"{failure.quote}"',
        "Spec": failure.spec + f" (revision {report.spec_revision})" * (failure.basis != "project"),
        "Cassette": failure.cassette,
    }
    yield from (_render_field(name, value) for name, value in fields.items() if value)


def _render_excerpt(failure: Failure) -> Iterator[Text]:
    """Name the process and the session of each line, if there is more than one."""
    width = max(len(str(line.number)) for line in failure.lines)
    process = None
    for line in failure.lines:
        if failure.process_count > 1 and line.process != process:
            process = line.process
            yield Text(f"    process {process}", "dim")
        prefix = f"  {'>' if line.culprit else ' '} {line.number:>{width}} {line.sender:<7} "
        session = f"[{line.session}] " if line.session and failure.session_count > 1 else ""
        style = "bold" if line.culprit else "" if line.proves else "dim"
        yield Text(prefix + session + line.text, style)


def _render_rule_table(report: Report) -> Iterator[Text]:
    width = max((len(rule.id) for rule in report.rules), default=0)
    for rule in report.rules:
        label, style = _LABELS_AND_STYLES[rule.status]
        columns = f"{rule.id:<{width}}  {rule.level:<6}  {rule.basis:<10}  "
        line = Text.assemble((f"{label:<5}", style), columns, (rule.skip_description, "dim"))
        line.rstrip()
        yield line
    yield Text()


def _render_skipped_rules(report: Report, status: str) -> Iterator[Text]:
    """List the rules with `status`, grouped by reason."""
    ids_by_reason = defaultdict(list)
    for rule in report.rules:
        if rule.status == status:
            ids_by_reason[rule.skip_description].append(rule.id)
    if not ids_by_reason:
        return
    yield Text(STATUS_TITLES[status].capitalize(), "bold")
    for reason, ids in ids_by_reason.items():
        line = Text.assemble((f"  {', '.join(ids)}: ", "dim"), reason)
        if len(line) <= WIDTH:
            yield line
            continue
        yield Text(f"  {reason}:")
        for row in textwrap.wrap(", ".join(ids), WIDTH - 4, break_on_hyphens=False):
            yield Text(f"    {row}", "dim")
    yield Text()
