"""Clauses, findings and the registry."""

from dataclasses import replace

import pytest

from acp_harness.rules import RULES, Finding, model
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.wire.transcript import AGENT


@pytest.fixture
def declare_rule():
    def declare_rule(*clauses):
        section = Section("Example")
        return section.add_rule("example.id", "A rule.", ("agent", "probe"), *clauses, page="a#b")

    yield declare_rule
    model._rules.pop("example.id", None)


def test_duplicate_rule_id_is_an_error(declare_rule):
    first = declare_rule(Functional())

    with pytest.raises(ValueError, match=r"example\.id is already declared in 'Example'"):
        declare_rule(Inferred())
    assert RULES["example.id"] is first


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ((), "has no clause"),
        ((Functional(name="a"),), "must be unnamed"),
        ((Inferred(), Functional(name="a")), "the strictest"),
        ((Functional(), Inferred()), "duplicate clause name"),
    ],
)
def test_inconsistent_clauses_are_rejected(declare_rule, clauses, message):
    with pytest.raises(ValueError, match=message):
        declare_rule(*clauses)


def test_spec_clause_takes_its_level_from_the_keyword():
    assert (Spec("It MUST NOT.").level, Spec("It is RECOMMENDED.").level) == ("MUST", "SHOULD")
    with pytest.raises(ValueError, match="no MUST or SHOULD keyword"):
        Spec("Must be absolute.")


def test_level_and_url_depend_on_the_protocol_version(declare_rule):
    rule = declare_rule(Spec("It SHOULD."), Spec("It MUST.", versions=(2,)))
    findings = [Finding(rule.id, AGENT, "a", "b", version=version) for version in rule.versions]

    assert [(finding.level, finding.spec) for finding in findings] == [
        ("SHOULD", "https://agentclientprotocol.com/protocol/v1/a#b"),
        ("MUST", "https://agentclientprotocol.com/protocol/v2/a#b"),
    ]


def test_no_inferred_or_draft_clause_fails():
    """Except that an advertised draft method, like any advertised one, must not always fail."""
    rules = (rule for rule in RULES.values() if rule.id != "unstable.advertised")
    clauses = [clause for rule in rules for clause in rule.clauses]
    weak = [clause for clause in clauses if clause.basis == "inferred" or "draft/" in clause.spec]

    assert {(clause.basis, clause.level) for clause in weak} == {
        ("inferred", "SHOULD"),
        ("inferred", "INFO"),
    }


def test_secondary_clause_states_its_requirement():
    clauses = [clause for rule in RULES.values() for clause in rule.clauses if clause.name]

    assert [clause.name for clause in clauses if not (clause.quote or clause.summary)] == []


def test_finding_reports_its_clause():
    finding = Finding("stdio.any-chunking", AGENT, "a", "b", clause="long-line")

    assert (finding.level, finding.basis, finding.quote) == ("SHOULD", "inferred", "")
    assert finding.requirement == "No valid line longer than 1 MiB is lost."


def test_explicit_level_can_lower_but_not_raise_a_finding():
    lowered = replace(Finding("path.absolute", AGENT, "a", "b"), level="INFO")

    assert (lowered.level, lowered.basis) == ("INFO", "inferred")
    assert Finding("tool.id-unique", AGENT, "a", "b", level="MUST").level == "SHOULD"


def test_every_rule_has_generic_clauses():
    assert Finding("init.info", AGENT, "a", "b", clause="functional").level == "MUST"
    assert Finding("path.absolute", AGENT, "a", "b", clause="inferred").level == "SHOULD"
    with pytest.raises(KeyError, match=r"init\.info has no clause 'typo'"):
        Finding("init.info", AGENT, "a", "b", clause="typo")
