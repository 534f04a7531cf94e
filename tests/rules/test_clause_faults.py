"""Every observable clause has a violating transcript or a fault."""

from acp_fake_agent.faults.registry import FAULTS
from tests.rules.clause_faults import (
    CLIENT_FAULTS,
    find_agent_clause_faults,
    find_clauses_without_transcript,
)
from tests.suites.client.reference import faults  # noqa: F401  Importing it fills VARIANTS.
from tests.suites.client.reference.variants import VARIANTS


def test_every_agent_clause_has_a_fault():
    assert [key for key in find_agent_clause_faults() if key[0] not in FAULTS] == []


def test_every_client_clause_has_a_fault():
    names = {*VARIANTS, *(name.partition("/")[0] for name in VARIANTS)}
    required = {
        CLIENT_FAULTS.get(name, name)
        for rule, _, name in find_clauses_without_transcript()
        if rule.sides == ("client",)
    }

    assert required - names == set()
