"""Compares two reports, typically of two versions of one subject."""

from collections.abc import Iterator, Sequence
from typing import Final

from acp_conformance.report.model import Report, RuleResult

_SEVERITIES: Final = {"passed": 0, "noted": 1, "warned": 2, "failed": 3}
_HEADINGS: Final = (
    *("Regressed", "Violated, and not exercised before", "No longer exercised", "Improved"),
    *("Violated differently", "Passed, and not exercised before", "Other changes"),
)


def compare_reports(old_reports: Sequence[Report], new_reports: Sequence[Report]) -> list[str]:
    """Return the lines that describe the differences, by side and protocol version."""
    old, new = (
        {f"{report.side}, ACP v{report.protocol_version}": report for report in reports}
        for reports in (old_reports, new_reports)
    )
    lines = []
    for key in sorted(old.keys() | new.keys()):
        if key in old and key in new:
            changes = list(_compare_version(old[key], new[key]))
        else:
            changes = ["- checked only before" if key in old else "+ checked only now"]
        lines += [f"@@ {key}", *changes] if changes else []
    return lines


def _compare_version(old: Report, new: Report) -> Iterator[str]:
    old_rules, new_rules = ({rule.id: rule for rule in report.rules} for report in (old, new))
    groups: dict[str, list[str]] = {heading: [] for heading in _HEADINGS}
    for rule_id in new_rules | old_rules:
        before, after = old_rules.get(rule_id), new_rules.get(rule_id)
        if heading := _classify_change(before, after):
            groups[heading] += _describe_change(rule_id, before, after)
    if old.capabilities is not None and new.capabilities is not None:
        groups["Capabilities"] = [
            f"{'+' if path in new.capabilities else '-'}   {path}"
            for path in sorted({*old.capabilities} ^ {*new.capabilities})
        ]
    for heading, lines in groups.items():
        yield from (heading, *lines) if lines else ()


def _classify_change(before: RuleResult | None, after: RuleResult | None) -> str | None:
    """A violation that is no longer observed counts as improved only if its rule was exercised."""
    old, new = (_SEVERITIES.get(rule.verdict) if rule else None for rule in (before, after))
    if old is not None and new is not None:
        if old != new:
            return "Regressed" if new > old else "Improved"
        is_same = _index_failures(before).keys() == _index_failures(after).keys()
        return None if is_same else "Violated differently"
    if new is not None:
        return "Violated, and not exercised before" if new else "Passed, and not exercised before"
    if old is not None:
        return "No longer exercised"
    if before and after and before.verdict == after.verdict:
        # Reports of release 0.1.0 have no `skip_kind`.
        is_same = before.skip_kind in (None, after.skip_kind) or after.skip_kind is None
        return None if is_same else "Other changes"
    return "Other changes"


def _index_failures(rule: RuleResult | None) -> dict[tuple[str, str], str]:
    """Index by level and message label. `expected` and `got` hold ids and paths of one run."""
    return {
        (failure.level, failure.place): f"expected {failure.expected}, got {failure.got}"
        for failure in (rule.failures if rule else ())
    }


def _describe_change(
    rule_id: str, before: RuleResult | None, after: RuleResult | None
) -> list[str]:
    titles = [rule.status_title if rule else "not checked" for rule in (before, after)]
    reason = f" ({after.skip_description})" if after and after.reason else ""
    old, new = _index_failures(before), _index_failures(after)
    return [
        f"  {rule_id}: {' -> '.join(dict.fromkeys(titles))}{reason}",
        *(f"-   {key[1]}: {text}" for key, text in old.items() if key not in new),
        *(f"+   {key[1]}: {text}" for key, text in new.items() if key not in old),
    ]
