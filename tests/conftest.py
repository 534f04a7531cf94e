from acp_conformance.run.cases import MARKERS


def pytest_configure(config):
    """Many tests import the suites' cases, which carry their markers."""
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
