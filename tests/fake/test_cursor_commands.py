"""Cursor's command line and print mode."""

import json
import uuid

import pexpect
import pytest

STEPS = [{"think": "Hm"}, {"stream": ["ha", "ha"]}, {"run": "echo x"}, {"stream": ["!", "?"]}]
STREAM = "-p", "--output-format", "stream-json"


def parse_events(process):
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def get_tool_results(events):
    calls = [event["tool_call"] for event in events if event.get("subtype") == "completed"]
    return [next(iter(call.values()))["result"] for call in calls]


def test_informational_commands_print_their_output(fake, run):
    fake.script(profile="2026.08", models=[{"id": "auto", "name": "Auto"}, "other"])
    assert run("--version").stdout == "2026.08.11-e8db854\n"
    assert uuid.UUID(run("create-chat").stdout.strip()).version == 4
    rows = run("--model=other", "--list-models").stdout.splitlines()[2:4]
    assert rows == ["auto - Auto (default)", "other - other (current)"]
    assert json.loads(run("about", "--format", "json").stdout)["model"] == "Auto"
    assert "2026.08" in run("about").stdout
    fake.script(commands={"models": {"stderr": "offline", "status": 7}})
    process = run("models")
    assert (process.returncode, process.stderr) == (7, "offline")


def test_commands_report_a_missing_login(run, env):
    run("logout")
    assert run("models").stdout.startswith("Error: Authentication required")
    assert run("-p", "-f", "x").returncode == 1
    env["CURSOR_API_KEY"] = "dummy"
    assert run("models").stdout.startswith("Available models")
    assert run("whoami").stdout == "Not logged in\n"
    assert json.loads(run("status", "--format", "json").stdout)["isAuthenticated"] is False


@pytest.mark.parametrize(
    ("key", "status", "after"), [("m", 0, "✓ Logged in"), ("d", 1, "Not"), ("c", 130, "Not")]
)
def test_login_waits_on_a_terminal(fake, run, env, key, status, after):
    fake.script(logged_in=False)
    with pexpect.spawn(str(fake.path), ["login"], env=env, timeout=60) as login:
        login.expect(r"https://cursor\.com/loginDeepControl\?challenge=.*press Enter")
        assert run("status").stdout == "Not logged in\n"
        login.sendcontrol(key)
        login.expect(pexpect.EOF)
        assert login.wait() == status
    assert run("status").stdout.startswith(after)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--nope", "acp"], "error: unknown option '--nope'"),
        (["--model"], "argument missing"),
        (["--mode", "x", "acp"], "Allowed choices are plan, ask."),
        (["--model", "x", "acp"], "Cannot use this model: x. Available models: auto, "),
        (["-p", "x"], "⚠ Workspace Trust Required"),
        (["-p", "--trust"], "No prompt"),
        (["-p", "-f", "--workspace", "none", "x"], "does not exist"),
    ],
)
def test_invalid_command_lines_fail(run, arguments, message):
    process = run(*arguments)
    assert (process.returncode, process.stdout) == (1, "")
    assert message in process.stderr


def test_print_mode_outputs_text_or_json(fake, run):
    fake.script(trusted=True)
    assert run("-p", "--", "--né", "models").stdout == "--né models\n"
    fake.script(steps=[*STEPS, {"usage": {"input_tokens": 3}}])
    assert run("-p", stdin="from stdin").stdout == "!?\n"
    [result] = parse_events(run("-p", "--output-format=json", "x"))
    assert (result["result"], result["usage"]["inputTokens"]) == ("haha!?", 3)
    assert fake.prompts == ["--né models", "from stdin", "x"]


def test_partial_output_repeats_the_text(fake, run):
    fake.script(steps=STEPS)

    def collect_texts(*more):
        events = [
            e for e in parse_events(run(*STREAM, "-f", *more, "x")) if e["type"] == "assistant"
        ]
        marks = ("timestamp_ms", "model_call_id")
        return [(e["message"]["content"][0]["text"], sum(m in e for m in marks)) for e in events]

    assert collect_texts() == [("haha", 2), ("!?", 0)]
    pieces = [("ha", 1), ("ha", 1), ("haha", 2), ("!", 1), ("?", 1), ("!?", 0)]
    assert collect_texts("--stream-partial-output") == pieces


def test_print_mode_runs_tools_and_reports_their_results(fake, run, tmp_path):
    write = {"write": {"path": "a", "content": "1\n"}}
    inner = {"subagent": {"steps": [{"tool": {"title": "Find", "name": "grep"}}]}}
    fake.script(steps=[write, {"read": "a"}, {"read": "b"}, inner, {"run": "touch c"}])
    wrote, read, missing, other, shell = get_tool_results(
        parse_events(run(*STREAM, "--trust", "x"))
    )
    assert (wrote["success"]["linesAdded"], read["success"]["content"]) == (1, "1\n")
    assert [*missing, *other, *shell] == ["error", "success", "rejected"]
    assert not (tmp_path / "c").exists()
    run(*STREAM, "--force", "x")
    assert (tmp_path / "c").exists()


def test_a_sequence_spans_processes_and_resume_keeps_the_id(fake, run):
    fake.turn({"say": "one"}, "stop").turn({"say": "two"}).turn({"say": "half"}, {"fail": "Boom"})
    first = parse_events(run(*STREAM, "-f", "x"))[-1]
    second = parse_events(run("--resume", *STREAM, "-f", "x"))[-1]
    assert (first["result"], second["result"]) == ("one", "two")
    assert first["session_id"] == second["session_id"]
    failed = run(*STREAM, "-f", "--resume", "mine", "x")
    assert (failed.returncode, failed.stderr) == (1, "Boom\n")
    last = json.loads(failed.stdout.splitlines()[-1])
    assert (last["type"], last["session_id"]) == ("assistant", "mine")
