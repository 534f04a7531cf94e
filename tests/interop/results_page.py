"""Builds docs/results.md, and the verdicts that test_results.py expects, from JSON reports."""

import tomllib
from collections import defaultdict
from pathlib import Path
from string import Template

from acp_conformance.peer.results import UNUSED_FEATURE_PREFIX
from acp_conformance.report.markdown import escape_text, format_code, format_table
from acp_conformance.report.matrix import Column

SOURCE_DIRECTORY = Path(__file__).with_name("results")
CONFIRMATIONS_PATH = SOURCE_DIRECTORY / "confirmations.toml"
VERDICTS_PATH = SOURCE_DIRECTORY / "verdicts.json"
VIOLATION_VERDICTS = ("failed", "warned")


def load_confirmations():
    """Return the table of each program, with both of its keys."""
    tables = tomllib.loads(CONFIRMATIONS_PATH.read_text("utf-8"))
    defaults = {"failures": {}, "intermittent": {}}
    return defaultdict(lambda: defaults, {name: defaults | tables[name] for name in tables})


def is_isolated_finding(rule):
    """Return whether any violation of `rule` recurred on a new process."""
    return not all("beside other traffic" in failure.expected for failure in rule.failures)


def summarize_report(report):
    """Return the exercised percentage, and the violated rules that recurred, by verdict."""
    rules = list(filter(is_isolated_finding, report.rules))
    return {"exercised": int(Column("", report, {}).exercised_share.rstrip("%") or 0)} | {
        verdict: sorted(rule.id for rule in rules if rule.verdict == verdict)
        for verdict in VIOLATION_VERDICTS
    }


def build_verdicts(reports):
    """Return the summary of each report, by program and protocol version."""
    verdicts = defaultdict(dict)
    for name, report in reports:
        verdicts[name][f"v{report.protocol_version}"] = summarize_report(report)
    return verdicts


def find_unconfirmed_failures(reports, confirmations):
    """Return a paragraph for each failed rule without a confirmation: its evidence and its link."""
    return [
        f'[{name}.failures] lacks "{rule.id}" (v{report.protocol_version}, {failure.spec})\n'
        f"  {failure.case}, {failure.place}: expected {failure.expected}, got {failure.got}"
        for name, report in reports
        for rule in report.rules
        if rule.verdict == "failed" and rule.id not in confirmations[name]["failures"]
        for failure in rule.failures[:1]
    ]


def render_page(reports, confirmations):
    """Return the page for `reports`, a list of (program name, report of one protocol version)."""
    tables = [
        f"### ACP v{version}\n\n"
        + _format_verdict_table(
            [(name, report) for name, report in reports if report.protocol_version == version],
            confirmations,
        )
        for version in sorted({report.protocol_version for _, report in reports})
    ]
    return Template((SOURCE_DIRECTORY / "template.md").read_text("utf-8")).substitute(
        verdicts="\n\n".join(tables),
        failures=_format_failure_table(reports, confirmations),
        untested=_format_reason_table(reports, lambda rule: rule.skip_kind == "not-tested"),
        unused=_format_reason_table(reports, _is_unused),
        exploration=(SOURCE_DIRECTORY / "exploration.md").read_text("utf-8").strip(),
    )


def _is_unused(rule):
    return rule.skip_kind == "not-applicable" and rule.reason.startswith(UNUSED_FEATURE_PREFIX)


def _get_intermittent_ids(report, verdict, table):
    label = f"v{report.protocol_version} {verdict}"
    return {rule_id for rule_id, value in table["intermittent"].items() if value == label}


def _format_rule_ids(report, verdict, table):
    rules = [rule for rule in report.rules if rule.verdict == verdict]
    marked = _get_intermittent_ids(report, verdict, table)
    marked |= {rule.id for rule in rules if not is_isolated_finding(rule)}
    ids = sorted({rule.id for rule in rules} | marked)
    return " ".join(format_code(id) + "†" * (id in marked) for id in ids)


def _format_verdict_table(reports, confirmations):
    rows = []
    for name, report in reports:
        exercised_count = sum(rule.reason is None for rule in report.rules)
        missed = [rule for rule in report.rules if rule.status == "not-tested" or _is_unused(rule)]
        title = f"{escape_text(report.subject)}, " if report.subject else ""
        rows.append(
            [
                f"{title}`{name}`",
                str(report.counts["passed"]),
                Column(name, report, {}).exercised_share,
                f"{100 * exercised_count // (exercised_count + len(missed))}%",
                *(_format_rule_ids(report, v, confirmations[name]) for v in VIOLATION_VERDICTS),
            ]
        )
    return format_table(["Program", "Passed", "Exercised", "With unused", "Failed", "Warned"], rows)


def _format_failure_table(reports, confirmations):
    """A row has one requirement, and each program that violates it."""
    names_by_requirement = defaultdict(dict)
    for name, report in reports:
        intermittent_ids = _get_intermittent_ids(report, "failed", confirmations[name])
        for rule in report.rules:
            if rule.verdict == "failed" or rule.id in intermittent_ids:
                clause = next((failure for failure in rule.failures if failure.fails), rule)
                text = clause.quote or getattr(clause, "requirement", rule.summary)
                requirement = f"[v{report.protocol_version}]({clause.spec}): {text}"
                names_by_requirement[rule.id, clause.basis, requirement][name] = None
    rows = []
    for (rule_id, basis, requirement), names in sorted(names_by_requirement.items()):
        names_by_note = defaultdict(list)
        for name in names:
            note = confirmations[name]["failures"].get(rule_id, "**Not confirmed**")
            names_by_note[note].append(f"`{name}`")
        notes = " ".join(f"{', '.join(group)}: {note}." for note, group in names_by_note.items())
        rows.append([format_code(rule_id), basis, requirement.replace("|", "\\|"), notes])
    return format_table(["Rule", "Basis", "Requirement", "What happened"], rows)


def _format_reason_table(reports, is_included):
    """Programs with the same rules for the same reason share a row."""
    labels_by_row = defaultdict(list)
    for name, report in reports:
        ids_by_reason = defaultdict(list)
        for rule in filter(is_included, report.rules):
            ids_by_reason[rule.reason].append(format_code(rule.id))
        for reason, ids in ids_by_reason.items():
            cell = " ".join(ids) if len(ids) < len(report.rules) // 2 else f"{len(ids)} rules"
            labels_by_row[escape_text(reason), cell].append(f"{name} v{report.protocol_version}")
    rows = [[*row, ", ".join(labels)] for row, labels in sorted(labels_by_row.items())]
    return format_table(["Reason", "Rules", "Programs"], rows)
