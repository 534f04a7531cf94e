"""Compares the variable tables of a manual with the variables that a source tree reads."""

from acp_conformance.docs_check.compare import Comparison, assert_docs_match, compare_variables
from acp_conformance.docs_check.model import ComparisonError

__all__ = ["Comparison", "ComparisonError", "assert_docs_match", "compare_variables"]
