import pytest


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "wörk space").mkdir()
    return tmp_path / "wörk space"
