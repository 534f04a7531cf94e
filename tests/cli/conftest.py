import pytest


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    """The current directory: the root of an empty repository."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    for variable in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR"):
        monkeypatch.delenv(variable, raising=False)
    return tmp_path
