"""The options that reach the subject or the mock model, in real runs."""

import json
import os
import sys
from pathlib import Path

from acp_conformance.run.config import RunConfig
from acp_conformance.run.mock import start_mock_model
from acp_conformance.run.selection import is_selected
from acp_harness.cassette.format import load
from tests.command import run_harness
from tests.report.builders import build_case, publish_results

SECRET = "q8Zr41LmPx07TtVb93KdWy52"
WRAPPER = '#!/bin/sh\necho "$PWD $MY_TOKEN" | tee started >&2\nexec acp-fake-agent acp\n'


def test_env_cwd_and_skip_options_apply_and_traffic_is_saved(project_directory):
    Path("bin").mkdir()
    Path("bin/my-agent").write_text(WRAPPER)
    Path("bin/my-agent").chmod(0o755)
    process = run_harness(
        *("check", "--protocol-version=1", "--case=sessions", "--cwd=bin", "--skip=close"),
        *(f"--env=MY_TOKEN={SECRET}", f"--env=PATH={Path('bin').resolve()}:{os.environ['PATH']}"),
        *("--save-traffic=all.jsonl", "--json=r.json", "--", "my-agent"),
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert "excluded by --skip" in process.stdout
    assert Path("bin/started").read_text() == f"{project_directory.resolve()}/bin {SECRET}\n"
    report = json.loads(Path("r.json").read_text())
    assert "close.succeeds" in set(report["skipped_rules"]) - {
        rule["id"] for rule in report["rules"]
    }
    assert "sessionCapabilities.list" in report["capabilities"]
    traffic = Path("all.jsonl").read_text()
    assert ("MY_TOKEN" in traffic, SECRET in traffic) == (True, False)
    for saved in load("all.jsonl"):
        methods = [
            entry.message.get("method")
            for entry in saved.transcript
            if isinstance(entry.message, dict)
        ]
        assert methods.count("initialize") == 1


def test_a_case_runs_unless_all_its_rules_are_skipped():
    config = RunConfig(("agent",), skipped_rules=("mcp.stdio",))
    assert not is_selected(config, "a.b", ["mcp.stdio"])
    assert is_selected(config, "a.b", ["mcp.stdio", "mcp.secrets"])


def test_env_overrides_the_mock_model_and_the_log_is_created(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "real")
    Path("preset.toml").write_text('[env]\nA = "preset"\nB = "preset"')
    env = ("OPENAI_MODEL=mock", "A={model_url}/v1")
    options = {"preset": "preset.toml", "keep_home": True, "model_log": "logs/model.jsonl"}
    with start_mock_model(RunConfig((sys.executable,), env=env, **options)) as mocked:
        actual = [
            mocked.env.get(name) for name in ("OPENAI_ORG_ID", "OPENAI_MODEL", "A", "B", "HOME")
        ]
        assert actual == [None, "mock", f"{mocked.server.url}/v1", "preset", os.environ["HOME"]]
    assert Path("logs/model.jsonl").exists()


def test_reports_list_the_tools_that_the_agent_offered(capsys):
    case = build_case(missing_tools={"read": ["peek", "poke"]})
    publish_results([case], "--json", "r.json", "--html", "r.html")
    for text in (capsys.readouterr().out, Path("r.html").read_text()):
        assert "found no tool for: read." in text
        assert "The agent offered: peek, poke." in text
    assert json.loads(Path("r.json").read_text())["missing_tools"] == {"read": ["peek", "poke"]}
