"""Cursor's deny rules and fragment edits."""

import json

import pytest

from acp_fake_agent.cursor.arguments import Arguments
from acp_fake_agent.cursor.permissions import DenyRules
from tests.fake.test_cursor_commands import STREAM, get_tool_results, parse_events

DENY_ALL = ["Shell(*)", "Write(**)", "Read(**)", "Mcp(*:*)"]
STEPS = [{"run": "touch ran"}, {"write": {"path": "written", "content": "x"}}, {"read": "a"}]


def write_deny_rules(path, rules, **other_keys):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"permissions": {"deny": rules}, **other_keys}))


@pytest.fixture
def deny_all(env, tmp_path_factory):
    directory = tmp_path_factory.mktemp("config")
    write_deny_rules(directory / "cli-config.json", DENY_ALL)
    env["CURSOR_CONFIG_DIR"] = str(directory)


def test_denials_take_precedence_over_force_in_print_mode(deny_all, fake, run, tmp_path):
    fake.script(steps=STEPS)
    results = get_tool_results(parse_events(run(*STREAM, "--force", "x")))
    assert [list(result) for result in results] == [["permissionDenied"]] * 3
    assert list(tmp_path.iterdir()) == []


def test_denied_acp_calls_complete_without_output(deny_all, fake, connect, tmp_path):
    fake.script(profile="2026.10", steps=[*STEPS, {"mcp": "add"}])
    agent = connect()
    agent.run_prompt()
    updates = [u for u in agent.get_updates("tool_call_update") if u.get("status") == "completed"]
    assert [update.get("rawOutput") for update in updates] == [None] * 3 + [{"rejected": True}]
    assert (agent.get_request_methods(), list(tmp_path.iterdir())) == ([], [])


def test_a_project_file_replaces_the_denials_unless_disabled(deny_all, fake, run, tmp_path):
    fake.script(steps=STEPS[:1])
    write_deny_rules(tmp_path / ".cursor/cli.json", [])
    run(*STREAM, "--force", "--disable-project-configs", "x")
    assert not (tmp_path / "ran").exists()
    run(*STREAM, "--force", "x")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("text", ['{"version": 1}', "[]", "{"])
def test_an_invalid_project_file_is_exit_1(run, tmp_path, text):
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor/cli.json").write_text(text)
    process = run(*STREAM, "--force", "x")
    assert (process.returncode, "cli.json" in process.stderr) == (1, True)


def test_rule_patterns_match_calls(tmp_path, monkeypatch):
    monkeypatch.delenv("CURSOR_CONFIG_DIR", raising=False)
    patterns = ["Shell(rm)", "Shell(git:push*)", "Write(**/*.key)", "Read(/etc/*)", "Mcp(db:*)", 1]
    write_deny_rules(tmp_path / ".cursor/cli.json", patterns)
    rules = DenyRules(Arguments([]), str(tmp_path))
    commands = ["rm -r x", "rmdir x", "git push -f", "git log"]
    assert list(map(rules.denies_command, commands)) == [True, False, True, False]
    paths = [tmp_path / "a.key", tmp_path / "b/a.key", tmp_path / "a", tmp_path.parent / "a.key"]
    assert [rules.denies_path("Write", str(path)) for path in paths] == [True, True, False, False]
    assert [rules.denies_path(name, "/etc/hosts") for name in ("Read", "Write")] == [True, False]
    assert [rules.denies_mcp_tool(server, "drop") for server in ("db", "web")] == [True, False]


def test_a_patch_reports_only_its_new_text(fake, run, tmp_path):
    (tmp_path / "a").write_text("one\ntwo\nthree\n")
    fake.script(steps=[{"patch": {"path": "a", "old": "two", "new": "2"}}] * 2)
    events = parse_events(run(*STREAM, "--force", "x"))
    call = next(event["tool_call"] for event in events if event.get("subtype") == "started")
    assert call["editToolCall"]["args"] == {"path": str(tmp_path / "a"), "streamContent": "2"}
    assert [list(result) for result in get_tool_results(events)] == [["success"], ["error"]]
    assert (tmp_path / "a").read_text() == "one\n2\nthree\n"
