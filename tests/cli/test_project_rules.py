"""Rules and cases from `--plugin`."""

import json
import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from acp_conformance.cli import lint, rules
from acp_conformance.project.loader import PluginError, load_plugins
from acp_conformance.project.registry import PROJECT_CASES
from acp_conformance.report.baseline_file import BaselineError, read_baseline
from acp_conformance.report.loader import read_reports
from acp_harness.rules import RULES, model
from tests.command import run_harness
from tests.suites.client.harness_client import write_example_client

PAGE = (Path(__file__).parents[2] / "docs/project-rules.md").read_text("utf-8")
EXAMPLE = re.search("(?s)```python\n(.*?)```", PAGE)[1]
IMPORT = "from acp_conformance.project import *\n"
MORE_AGENT_CASES = """
@agent_case(declare_rule("acme.wrong", "s", level="SHOULD", url="https://example.org"), prompts=1)
async def wrong(agent):
    reply = await agent.send_prompt("Hello")
    params = await agent.wait_for_notification("session/update")
    agent.send_notification("_acme/notice")
    agent.check_rule(not reply or params["sessionId"] != agent.session_id, "another session")

@agent_case(declare_rule("acme.newer", "s", versions=[2]))
async def newer(agent):
    agent.check_rule("session" in agent.capabilities, "v2 capabilities")

@agent_case(declare_rule("acme.unchecked", "s"))
async def unchecked(agent):
    await agent.send_request("_acme/stats")

@agent_case(declare_rule("acme.absent", "s"))
async def absent(agent):
    if "acme" not in agent.capabilities:
        agent.skip_case("no acme")

@agent_case(declare_rule("acme.silent", "s"))
async def silent(agent):
    import copy
    agent._connection.timeouts = copy.deepcopy(agent._connection.timeouts)  # Cases share it.
    agent._connection.timeouts.response = 0.05
    await agent.wait_for_notification("_acme/never")
"""
CLIENT_CASE = """
@client_case(declare_rule("acme.open", "s", side="client"))
async def opens(client):
    response = await client.send_request("_acme/open", {"sessionId": client.session_id})
    client.check_rule(response.error_code is None, "a result")
"""


def read_statuses(version=1):
    (report,) = (each for each in read_reports("r.json") if each.protocol_version == version)
    return {rule.id: rule.status for rule in report.rules}


def test_agent_rules_appear_in_the_report_and_the_baseline():
    Path("team").mkdir()
    Path("team/__init__.py").touch()
    Path("team/stats.py").write_text(EXAMPLE)
    Path("team/more.py").write_text(f"from . import stats\n{IMPORT}{MORE_AGENT_CASES}")
    Path("scenario.json").write_text('{"results": {"_acme/stats": {"sessions": 1}}}')
    Path("acp-harness.toml").write_text(
        '[check]\ncommand = "acp-fake-agent --scenario scenario.json acp"\nplugin = "team.more"\n'
        'rule = "acme"\njson = "r.json"\nhtml = "r.html"\nbaseline = "b.json"'
    )
    process = run_harness("check", "--update-baseline", "--verbose")
    assert process.returncode == 0, process.stdout + process.stderr
    statuses = {
        "acme.stats": "passed",
        "acme.wrong": "warned",
        "acme.unchecked": "not-tested",
        "acme.absent": "not-applicable",
        "acme.silent": "failed",
    }
    assert read_statuses(1) == statuses
    assert read_statuses(2) == statuses | {"acme.newer": "passed"}
    assert "WARN acme.wrong (agent, SHOULD, project)" in process.stdout
    assert "--plugin team/more.py --" in process.stdout
    section = json.loads(Path("b.json").read_text())["protocol_versions"]["1"]
    assert section["passed"] == {"check": ["acme.stats"]}
    assert [entry["rule"] for entry in section["known"]] == ["acme.silent"]


@pytest.mark.usefixtures("restore_registries")
def test_lint_keeps_a_project_rule_in_a_shared_baseline():
    section = {"known": [{"rule": "acme.stats"}], "passed": {"check": ["acme.other"]}}
    baseline = {"version": 2, "side": "agent", "protocol_versions": {"1": section}}
    Path("b.json").write_text(json.dumps(baseline))
    cassette = str(Path(__file__).parents[2] / "cassettes/python-sdk-agent.jsonl")
    arguments = ["--side=agent", "--baseline=b.json", "--update-baseline", cassette]
    assert CliRunner().invoke(lint.run_subcommand, arguments).exit_code == 0
    updated = read_baseline("b.json", "agent", requires_plugins=False).protocol_versions[1]
    assert (updated.known[0].rule, updated.passed["check"]) == ("acme.stats", ["acme.other"])
    with pytest.raises(BaselineError, match="needs its --plugin"):
        read_baseline("b.json", "agent")


@pytest.mark.usefixtures("restore_registries")
def test_rules_and_lint_load_the_rules_of_a_plugin():
    Path("sample_plugin.py").write_text(EXAMPLE)
    result = CliRunner().invoke(rules.run_subcommand, ["--plugin=sample_plugin.py", "acme"])
    assert "counts the open sessions" in result.output
    cassette = str(Path(__file__).parents[2] / "cassettes/python-sdk-agent.jsonl")
    arguments = ["--plugin=sample_plugin.py", "--side=agent", "--json=r.json", cassette]
    assert CliRunner().invoke(lint.run_subcommand, arguments).exit_code == 0
    assert read_statuses()["acme.stats"] == "not-tested"


def test_a_client_rule_fails_the_run(project_directory):
    Path("acp_rules.py").write_text(IMPORT + CLIENT_CASE)
    options = ["--plugin=acp_rules.py", "--rule=acme", "--json=r.json", "--env=PATH=/usr/bin:/bin"]
    client = write_example_client(project_directory)
    process = run_harness("check-client", "--protocol-version=1", *options, "--", *client)
    assert process.returncode == 1, process.stdout + process.stderr
    assert "Got       error -32601" in process.stdout
    assert read_statuses() == {"acme.open": "failed"}


@pytest.fixture
def restore_registries(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    rule_ids = set(RULES)
    yield
    for rule_id in RULES.keys() - rule_ids:
        del model._rules[rule_id]
    for cases in PROJECT_CASES.values():
        cases.clear()
    sys.modules.pop("sample_plugin", None)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", "no rule or case is declared"),
        ("declare_rule('acme.a', 's')", "the rule acme.a has no case"),
        ("1 / 0", r"sample_plugin.py:2: ZeroDivisionError"),
        ("def (", r"SyntaxError: .*line 2"),
        ("raise SystemExit(0)", "SystemExit"),
        ("declare_rule('Stats', 's')", "must be in lower case"),
        ("declare_rule('session.mine', 's')", "built-in rules use the prefix 'session'"),
        ("declare_rule('acme.a', 's', side='both')", "side must be"),
        ("declare_rule('acme.a', 's', level='must')", "level must be"),
        ("declare_rule('acme.a', 's', url='javascript:1')", "url must start"),
        ("declare_rule('acme.a', 's', versions=[9])", "versions must be"),
        ("client_case(declare_rule('acme.a', 's'))", "side='client'"),
        ("agent_case(declare_rule('acme.a', 's'))(lambda agent: None)", "async def"),
        (EXAMPLE + "agent_case(STATS)(counts_sessions)", "two agent cases are named"),
    ],
    ids=lambda value: value[-30:],
)
@pytest.mark.usefixtures("restore_registries")
def test_an_invalid_plugin_names_the_cause(source, expected):
    Path("sample_plugin.py").write_text(IMPORT + source)
    with pytest.raises(PluginError, match=expected):
        load_plugins(["sample_plugin.py"])


@pytest.mark.parametrize(
    ("source", "expected"),
    [("json.py", "already named json"), ("absent.py", "No such file"), ("absent", "No module")],
)
@pytest.mark.usefixtures("restore_registries")
def test_a_plugin_that_is_not_found_is_an_error(source, expected):
    Path("json.py").touch()
    with pytest.raises(PluginError, match=expected):
        load_plugins([source])
