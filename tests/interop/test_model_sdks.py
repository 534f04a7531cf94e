"""The vendors' official SDKs, with strict response validation, against the mock model."""

import sys
from pathlib import Path

from tests.interop.programs import run_offline


def test_every_sdk_call_succeeds(tmp_path):
    calls = Path(__file__).with_name("model_sdk_calls.py")
    result = run_offline([sys.executable, calls], home=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
