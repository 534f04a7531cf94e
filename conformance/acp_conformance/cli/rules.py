"""`acp-harness rules`: lists the rules, or explains the selected ones."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from acp_conformance.cli.options import add_plugin_option
from acp_harness.wire.transcript import AGENT, CLIENT

if TYPE_CHECKING:
    from acp_harness.rules import Clause, Rule

_OBSERVABILITY = {
    "passive": "in any transcript",
    "probe": "when the other side provokes it",
    "tool": "when the agent runs a tool",
    "no": "never: the wire cannot show it",
}


def _build_choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


@click.command()
@click.argument("patterns", nargs=-1, metavar="[ID]...")
@click.option("--side", type=_build_choice(AGENT, CLIENT), help="Only the rules for this side.")
@click.option(
    "--level", type=_build_choice("MUST", "SHOULD", "INFO"), help="Only the rules of this level."
)
@click.option(
    "--basis",
    type=_build_choice("spec", "functional", "inferred", "project"),
    help="Only the rules whose main clause has this basis.",
)
@click.option(
    "--seen", type=_build_choice(*_OBSERVABILITY), help="Only the rules observable in this way."
)
@click.option(
    "--protocol-version",
    type=_build_choice("1", "2"),
    help="Only the rules, and their clauses, of this version of ACP.",
)
@add_plugin_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print the manual's page of rules.")
def run_subcommand(
    patterns: tuple[str, ...],
    plugins: tuple[str, ...],
    as_json: bool,
    as_markdown: bool,
    **filters: Any,
) -> None:
    """List the rules, or explain those named by id, family (cancel) or glob ('*.succeeds')."""
    import json

    from acp_harness.rules import RULES, SPEC_REVISION, markdown

    if as_markdown and (patterns or plugins or as_json or any(filters.values())):
        raise click.UsageError("--markdown prints the whole page and accepts no other argument.")
    if as_markdown:
        click.echo(markdown.render_page().encode(), nl=False)
        return
    if plugins:
        from acp_conformance.project.loader import load_plugins

        load_plugins(plugins)
    rules = _find_rules(patterns) if patterns else list(RULES.values())
    if version := int(filters["protocol_version"] or 0):
        rules = [rule.select_version(version) for rule in rules if version in rule.versions]
    rules = [
        rule
        for rule in rules
        if filters["side"] in (None, *rule.sides)
        and filters["level"] in (None, rule.level)
        and filters["basis"] in (None, rule.basis)
        and filters["seen"] in (None, rule.observability)
    ]
    if as_json:
        click.echo(json.dumps(list(map(_serialize_rule, rules)), indent=2))
    elif not rules:
        raise click.UsageError("no rule matches all of the filters.")
    elif patterns:
        click.echo("\n\n".join(map(_explain_rule, rules)))
    else:
        for rule in rules:
            columns = f"{markdown.format_sides(rule):<6} {markdown.format_level(rule):<7}"
            columns += f" {rule.basis:<10} {rule.observability:<7}"
            columns += f" {markdown.format_versions(rule.versions):<6}"
            click.echo(f"{rule.id:<25} {columns} {rule.summary}")
        legend = f"specification revision {SPEC_REVISION}   † newer than August 2026"
        click.echo(f"\n{len(rules)} of {len(RULES)} rules   {legend}")


def _find_rules(patterns: tuple[str, ...]) -> list["Rule"]:
    from acp_conformance.cli.lint import select_rules_by_side
    from acp_harness.rules import RULES

    ids = set().union(*select_rules_by_side(patterns, (AGENT, CLIENT)).values())
    return [rule for rule in RULES.values() if rule.id in ids]


def _serialize_rule(rule: "Rule") -> dict[str, Any]:
    clause_keys = ("name", "level", "basis", "quote", "summary", "spec", "versions")
    return {
        "id": rule.id,
        "sides": rule.sides,
        "level": rule.level,
        "seen": rule.observability,
        "summary": rule.summary,
        "spec": rule.spec,
        "gate": rule.required_capability,
        "our_reading": rule.level_is_inferred,
        "recent": rule.recent,
        "section": rule.section,
        "basis": rule.basis,
        "versions": rule.versions,
        "clauses": [{key: getattr(clause, key) for key in clause_keys} for clause in rule.clauses],
    }


def _explain_rule(rule: "Rule") -> str:
    fields = {
        "Binds": " and ".join(f"the {side}" for side in rule.sides),
        "ACP": ", ".join(f"v{version}" for version in rule.versions),
        "Seen": _OBSERVABILITY[rule.observability],
        "Needs": rule.required_capability,
        "Age": "newer than August 2026, so released programs may predate it" * rule.recent,
    }
    lines = [
        *_wrap_text(rule.summary),
        *(f"{name:<6} {value}" for name, value in fields.items() if value),
        *(line for clause in rule.clauses for line in _explain_clause(clause)),
    ]
    return "\n  ".join([click.style(rule.id, bold=True), *lines])


def _explain_clause(clause: "Clause") -> Iterator[str]:
    versions = ", ".join(f"v{version}" for version in clause.versions)
    yield f"Clause {clause.name or 'main'}: {clause.level}, {clause.basis} ({versions})"
    for text in (clause.summary, clause.quote and f'"{clause.quote}"', clause.spec):
        yield from _wrap_text(text, indent=" " * 7)


def _wrap_text(text: str, indent: str = "") -> list[str]:
    lines = textwrap.wrap(text, 96 - len(indent), break_on_hyphens=False, break_long_words=False)
    return [indent + line for line in lines]
