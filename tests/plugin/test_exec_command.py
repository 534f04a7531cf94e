"""`acp-harness exec` records and replays around any command."""

import subprocess


def run_exec(project, *arguments):
    project.starts.unlink(missing_ok=True)
    command = ["acp-harness", "exec", "--cassette", "a.jsonl", *arguments]
    options = {"cwd": project.path, "capture_output": True, "text": True}
    return subprocess.run(command, stdin=subprocess.DEVNULL, **options)


def test_exec_records_replays_and_reports_drift(project):
    script = "agent -p --trust {} || true"
    missing = run_exec(project, "--", "true")
    assert missing.returncode == 2
    assert "acp-harness exec --cassette a.jsonl --record -- true" in missing.stderr

    recorded = run_exec(project, "--record", "--", "sh", "-c", script.format("one"))
    replayed = run_exec(project, "--", "sh", "-c", script.format("one"))
    assert (recorded.returncode, replayed.returncode, project.starts.exists()) == (0, 0, False)
    assert "one" in recorded.stdout == replayed.stdout

    for command, status, text in (
        (script.format("two"), 1, "+ agent -p --trust two"),
        ("true", 1, "never started this recorded process"),
        ("exit 7", 7, ""),
    ):
        result = run_exec(project, "--", "sh", "-c", command)
        assert (result.returncode, text in result.stderr) == (status, True)


def test_bad_usage_gets_one_line(project):
    (project.path / "notes").write_text("mine")
    for arguments, cause in (
        (["--record", "--", "true"], "started no known agent"),
        (["--record", "--", "no-such-command"], "no-such-command"),
        (["--mask", "(", "--", "true"], "no regular expression"),
        (["--cassette", "notes", "--record", "--", "true"], "replaces only cassettes"),
    ):
        result = run_exec(project, *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert cause in result.stderr
