import pytest

from acp_harness.redaction import redactor
from acp_harness.redaction.scanner import DetectorSelector

_select_detectors = DetectorSelector(threshold=0).select_detectors


@pytest.fixture(autouse=True)
def enable_prefilter(monkeypatch):
    """Prefilter every text, so that the test of a pattern fails if `TRIGGERS` lacks the pattern."""
    monkeypatch.setattr(redactor, "select_detectors", _select_detectors)
