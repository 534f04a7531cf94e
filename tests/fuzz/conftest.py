import pytest

from acp_conformance.fuzz import timeouts


@pytest.fixture(autouse=True)
def isolate_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.fixture(autouse=True)
def shorten_drop_timeouts(monkeypatch):
    """These subjects respond in order, so a request that a later one has overtaken is lost."""
    monkeypatch.setattr(timeouts, "FULL_DROP_SECONDS", 0.05)
    monkeypatch.setattr(timeouts, "SHORT_DROP_SECONDS", 0.05)
    monkeypatch.setattr(timeouts, "DEFAULT_LATENCY_SECONDS", 0.05)
