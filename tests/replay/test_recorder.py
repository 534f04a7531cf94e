import os
import re
import resource
import signal
import subprocess
import sys
import uuid

import pytest

from acp_harness.cassette.format import load
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Eof, Exit, FileChange, Stderr
from tests.cassette.builders import (
    SHUTDOWN_ENTRIES,
    build_chunk,
    build_file_change,
    build_handshake,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
    build_stub_command,
    build_tool_completion,
    build_turn,
    join_chunk_text,
    record_transcript,
    run_fake,
    start_recorder,
    start_replay,
)
from tests.support.processes import wait_until

KEY = "dummy-4f9a1c77e2"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a cassette.jsonl"


def load_events(path, kind):
    return [e.message for p in load(path) for e in p.transcript if isinstance(e.message, kind)]


def build_python_command(code):
    return [sys.executable, "-IS", "-c", code]


def test_bytes_stderr_and_status_pass_unchanged_and_replay(path):
    data = b'{ "a" : 1.50 }\r\n\n\xff\x00' + b"x" * 3_000_000 + b"\nno newline"
    command = ["sh", "-c", "cat; echo oops >&2; exit 7"]
    passed = run_fake("--record", path, "--", *command, input=data)
    assert (passed.stdout, passed.stderr, passed.returncode) == (data, b"oops\n", 7)

    replayed = run_fake("--replay", path, *command[1:], input=data)
    assert replayed.stdout == data.replace(b'{ "a" : 1.50 }\r', b'{"a":1.5}')
    assert (replayed.stderr, replayed.returncode) == (b"oops\n", 7)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_reaches_the_agent(path, number):
    code = f"import signal,os\nsignal.signal({number:d},lambda n,_:os._exit(n))\n"
    with start_recorder(
        path, build_python_command(code + "print('{}',flush=True)\nsignal.pause()")
    ) as fake:
        fake.read()
        fake.process.send_signal(number)
        assert fake.process.wait(60) == number


def test_recorder_and_replay_die_by_the_agents_signal(path, workspace):
    entries = [
        *build_handshake(workspace),
        build_prompt(3, "Hi"),
        build_chunk("Hel"),
        Entry(AGENT, Exit(-signal.SIGKILL)),
    ]
    for start in (
        lambda: start_recorder(path, build_stub_command(workspace, entries)),
        lambda: start_replay(path),
    ):
        with start() as fake:
            fake.play_transcript(entries)
            assert fake.process.wait(60) == -signal.SIGKILL


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_sigkill_kills_the_agent_and_saves_the_recording(path, workspace, kill):
    entries = [*build_handshake(workspace), *build_turn(3, "Hi", "Hello"), *SHUTDOWN_ENTRIES]
    stubborn = [
        "sh",
        "-c",
        'echo $$ >&2; "$@"; exec sleep 600',
        "sh",
        *build_stub_command(workspace, entries),
    ]
    with start_recorder(path, stubborn, start_new_session=True) as fake:
        fake.play_transcript(entries)
        agent = int(fake.process.stderr.readline())
        kill(fake.process.pid, signal.SIGKILL)
        wait_until(path.exists)

    with pytest.raises(ProcessLookupError):
        os.kill(agent, 0)
    with start_replay(path) as fake:
        fake.play_transcript(entries)
        assert join_chunk_text(fake.received) == "Hello"


def test_grandchild_with_open_pipes_does_not_block_the_recorder(path):
    passed = run_fake("--record", path, "--", "sh", "-c", "sleep 600 & echo $!")
    os.kill(int(passed.stdout), signal.SIGKILL)
    assert load_events(path, Exit) == [Exit(0)]


def test_closing_stdout_without_exit_is_replayed(path):
    command = ["sh", "-c", "read x; exec >&-; read y; sleep 0.7"]
    for start in (lambda: start_recorder(path, command), lambda: start_replay(path)):
        with start() as fake:
            fake.send_entries(build_request(1, "initialize"))
            assert fake.process.stdout.read() == b""
            assert fake.process.poll() is None
            fake.wait_for_exit()


def test_only_a_complete_recording_replaces_the_cassette(path, workspace):
    for reply in ("old", "new"):
        record_transcript(
            path, [*build_handshake(workspace), *build_turn(3, "Hi", reply), *SHUTDOWN_ENTRIES]
        )
    crash = [
        *build_handshake(workspace),
        build_prompt(3, "Hi"),
        build_chunk("bro"),
        Entry(AGENT, Exit(3)),
    ]

    fake = record_transcript(path, crash)

    assert f"Did not overwrite {path}: the new recording is incomplete" in fake.errors
    assert join_chunk_text(load(path)[0].transcript) == "new"
    assert join_chunk_text(load(path.with_suffix(".failed.jsonl"))[0].transcript) == "bro"


def test_a_kill_in_mid_turn_leaves_the_old_cassette(path, workspace):
    record_transcript(
        path, [*build_handshake(workspace), *build_turn(3, "Hi", "old"), *SHUTDOWN_ENTRIES]
    )
    before = path.read_bytes()
    entries = [
        *build_handshake(workspace),
        build_prompt(3, "Hi"),
        build_chunk("ne"),
        *SHUTDOWN_ENTRIES,
    ]
    with start_recorder(path, build_stub_command(workspace, entries)) as fake:
        fake.play_transcript(entries)
    wait_until(path.with_suffix(".failed.jsonl").exists)
    assert path.read_bytes() == before


def test_identical_conversation_does_not_change_the_cassette(path, tmp_path):
    script_path, texts = tmp_path / "script", []
    for first in (1, 50):
        session, workspace = str(uuid.uuid4()), tmp_path / f"run{first}"
        workspace.mkdir()
        entries = build_handshake(workspace, session, ids=(first, first + 1))
        entries += [
            *build_turn(first + 2, f"Read {workspace}/a", f"{workspace}/a is empty", session),
            *SHUTDOWN_ENTRIES,
        ]
        *command, written = build_stub_command(tmp_path, entries)
        os.replace(written, script_path)
        with start_recorder(path, [*command, str(script_path)]) as fake:
            fake.play_transcript(entries)
            fake.wait_for_exit()
        texts.append(path.read_text())
    assert texts[0] == texts[1]


def test_secret_is_redacted_in_every_field_and_restored_in_replay(path, workspace):
    def build_entries(key):
        events_sent = [
            build_tool_completion(rawInput={"command": f"curl -u {key}"}),
            build_chunk(key[:7]),
            build_chunk(key[7:]),
        ]
        return [
            *build_handshake(workspace),
            build_prompt(3, "Hi"),
            Entry(AGENT, Stderr(key)),
            *events_sent,
            build_prompt_response(3),
        ]

    record_transcript(path, build_entries(KEY), env={"CURSOR_API_KEY": KEY})

    assert KEY[:7] not in path.read_text()
    assert KEY[7:] not in path.read_text()
    with start_replay(path, env={"CURSOR_API_KEY": "another-key"}) as fake:
        received = fake.play_transcript(build_entries("another-key"))
    assert received[2]["params"]["update"]["rawInput"] == {"command": "curl -u another-key"}
    assert join_chunk_text(fake.received) == "another-key"


def test_a_dotenv_is_redacted_whether_read_or_edited_and_keeps_its_live_key(path, workspace):
    def build_entries(key):
        changed = build_file_change(".env", f"MY_KEY={key}\nPORT=2\n".encode())
        return [
            *build_handshake(workspace),
            build_prompt(3, "Hi"),
            build_chunk(f"It is {key}"),
            changed,
            build_prompt_response(3),
            *SHUTDOWN_ENTRIES,
        ]

    (workspace / ".env").write_text(f"MY_KEY={KEY}\n")
    record_transcript(path, build_entries(KEY), "--include=.env", cwd=workspace)
    assert KEY not in path.read_text()

    (workspace / ".env").write_text("MY_KEY=mine\n")
    with start_replay(path) as fake:
        fake.play_transcript(build_entries("mine"))
    assert (workspace / ".env").read_text() == "MY_KEY=mine\nPORT=2\n"


def test_users_add_secrets_and_roots(path):
    options = ["--redact", "pin", "--redact-pattern", r"ACME-\d+", "--root", "data=/srv/data"]
    run_fake("--record", path, *options, "--", "echo", "pin ACME-7 /srv/data/a")
    assert load(path)[0].argv == ["echo", "[redacted:1] [redacted:2] /~data~/a"]
    replayed = run_fake("--replay", path, "--root=data=/mnt", "x y /mnt/a")
    assert replayed.stdout == b"x y /mnt/a\n"


def test_only_the_agents_own_changes_are_recorded_ahead_of_their_report(path, workspace):
    for name in ("gone/old", "same"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("1")
    changes = [
        build_file_change("gone/old", None),
        build_file_change("gone/", None),
        build_file_change("a/run", b"\xff", True),
    ]
    changes += [build_file_change("empty/", b""), build_file_change("same", b"2")]
    first = [
        *build_handshake(workspace),
        build_prompt(3, "Go"),
        *changes,
        build_file_change(".git/x", b""),
        build_tool_completion(),
    ]
    first += [build_request(0, "fs/write_text_file", {"path": f"{workspace}/for/the-agent"}, AGENT)]
    second = [build_response(0, {}, CLIENT), build_prompt_response(3)]
    third = [
        build_prompt(4, "More"),
        build_file_change("same", b"3"),
        build_prompt_response(4),
        *SHUTDOWN_ENTRIES,
    ]

    with start_recorder(
        path, build_stub_command(path.parent, first + second + third), cwd=workspace
    ) as fake:
        fake.play_transcript(first)
        (workspace / "for").mkdir()
        (workspace / "for/the-agent").touch()
        fake.play_transcript(second)
        (workspace / "between-turns").touch()
        fake.play_transcript(third)
        fake.wait_for_exit()

    recorded = [entry.message for entry in load(path)[0].transcript]
    assert [change.path for change in recorded[5:10]] == [entry.message.path for entry in changes]
    assert recorded[10] == build_tool_completion().message
    assert [(change.path, change.patch) for change in load_events(path, FileChange)[5:]] == [
        ("same", ((0, 1, b"3"),))
    ]


@pytest.mark.parametrize(
    ("reply", "expected"), [({"result": {}}, ["other"]), ({"error": {}}, ["asked", "other"])]
)
def test_an_edit_during_a_write_by_the_client_is_not_lost(path, workspace, reply, expected):
    write_request = build_request(0, "fs/write_text_file", {"path": f"{workspace}/asked"}, AGENT)
    first, rest = (
        [*build_handshake(workspace), build_prompt(3, "Go"), write_request],
        [Entry(CLIENT, {"id": 0, **reply})],
    )
    with start_recorder(
        path,
        build_stub_command(
            path.parent, [*first, *rest, build_prompt_response(3), *SHUTDOWN_ENTRIES]
        ),
    ) as fake:
        fake.play_transcript(first)
        for name in ("asked", "other"):
            (workspace / name).touch()
        fake.play_transcript([*rest, build_prompt_response(3)])
        fake.wait_for_exit()
    assert [change.path for change in load_events(path, FileChange)] == expected


def test_a_second_workspace_gets_its_own_changes(path, tmp_path):
    def build_entries(one, two):
        for element in (one, two):
            element.mkdir()
        both = [
            *build_handshake(one),
            *build_handshake(two, "t", ids=(3, 4))[2:],
            build_prompt(5, "Go", "t"),
        ]
        return [
            *both,
            build_file_change(f"{two}/a", b"x"),
            build_prompt_response(5),
            *SHUTDOWN_ENTRIES,
        ]

    record_transcript(path, build_entries(tmp_path / "1", tmp_path / "2"))
    with start_replay(path) as fake:
        fake.play_transcript(build_entries(tmp_path / "3", tmp_path / "4"))
    assert (tmp_path / "4/a").read_text() == "x"
    assert not list((tmp_path / "3").iterdir())


def test_print_mode_and_other_commands_share_a_cassette(path, tmp_path):
    def iter_invocations(workspace):
        workspace.mkdir()
        yield ["--version"], {}
        yield (
            ["-p", "--output-format", "stream-json", "--trust", "--workspace", workspace, "Hi"],
            {},
        )
        yield ["-p", "--trust"], {"input": b"From\n\nstdin"}
        yield ["models"], {}

    scenario = tmp_path / "scenario.json"
    scenario.write_text('{"steps": [{"edit": {"path": "a", "content": "x"}}, {"say": "Hello"}]}')
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nexec acp-fake-agent --profile 2026.10 --scenario {scenario} "$@"')
    agent.chmod(0o755)
    live = [
        run_fake("--record", path, "--append", "--", agent, *args, cwd=tmp_path / "one", **more)
        for args, more in iter_invocations(tmp_path / "one")
    ]
    replayed = [
        run_fake("--replay", path, *args, cwd=tmp_path / "two", **more)
        for args, more in iter_invocations(tmp_path / "two")
    ]

    assert [element.returncode for element in live + replayed] == [0] * 8
    assert [element.stdout.replace(b"/one", b"/two") for element in live] == [
        e.stdout for e in replayed
    ]
    assert (tmp_path / "two/a").read_text() == "x"
    other = run_fake("--replay", path, "-p", "--trust", input=b"From\n\nelsewhere")
    assert b"- stdin\n  + elsewhere" in other.stderr


def test_timeout_of_a_command_is_replayed(path):
    with start_recorder(
        path, ["sh", "-c", "echo {}; exec sleep 600"], stdin=subprocess.DEVNULL
    ) as fake:
        fake.read()
        fake.process.terminate()
        assert fake.process.wait(60) == -signal.SIGTERM
    assert load_events(path, Eof | Exit) == [Eof(), Exit(-signal.SIGTERM)]
    with pytest.raises(subprocess.TimeoutExpired):
        subprocess.run(["acp-fake-agent", "--replay", path, *load(path)[0].argv[1:]], timeout=1)


def test_a_line_over_the_limit_passes_but_is_not_saved(path):
    passed = run_fake("--record", path, "--", *build_python_command("print('x' * 65 * 2**20)"))
    assert len(passed.stdout) == 65 * 2**20 + 1
    assert b"nothing was recorded: a line is longer than the limit" in passed.stderr
    assert not path.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.jsonl"], "needs the agent's command"),
        (["a.jsonl", "--", "no-such-agent"], "no-such-agent: no such program"),
        ([".", "--", "true"], "this is a directory"),
        (["notes.txt", "--", "true"], "replaces only cassettes"),
        (["a.jsonl", "--redact-pattern", "(", "--", "true"], "not a regular expression"),
        (["a.jsonl", "--root", "Data", "--", "true"], "NAME=DIRECTORY"),
        (["a.jsonl", "--include", "!", "--", "true"], "--include or --exclude: Invalid"),
        (["a.jsonl", "--fault", "x", "--", "true"], "cannot be combined"),
        (["/dev/full", "--", "true"], "No space left|cannot be written"),
    ],
)
def test_bad_usage_gets_one_line(tmp_path, arguments, cause):
    (tmp_path / "notes.txt").write_text("Mine")
    result = run_fake("--record", *arguments, cwd=tmp_path, text=True)
    assert result.returncode == 2
    assert any(element in result.stderr for element in cause.split("|"))
    assert result.stderr.count("\n") == 1
    assert (tmp_path / "notes.txt").read_text() == "Mine"


def test_edit_preserves_the_secrets_of_the_live_file(path, workspace):
    def build_config(mark, port):
        one, two, key = (f"{mark}{number}" * 20 for number in "123")
        pem = f"-----BEGIN PRIVATE KEY-----\n{key}\n{key}\n-----END PRIVATE KEY-----"
        urls = f"- db://me:{one}@a:{port}\n- db://me:{two}@b\n"
        return f"{urls}{pem}\nroot: {workspace}\ntoken: {one}x".encode()

    entries = [
        *build_handshake(workspace),
        build_prompt(3, "Hi"),
        build_file_change("c.yml", build_config("a", 2)),
        build_prompt_response(3),
        *SHUTDOWN_ENTRIES,
    ]
    (workspace / "c.yml").write_bytes(build_config("a", 1))
    record_transcript(path, entries, cwd=workspace)
    assert not re.search("a1a1|a2a2|a3a3", path.read_text())

    (workspace / "c.yml").write_bytes(build_config("b", 1))
    with start_replay(path) as fake:
        fake.play_transcript(entries)
    assert (workspace / "c.yml").read_bytes() == build_config("b", 2)


def test_failed_write_keeps_the_old_cassette_and_no_temporary_file(path, monkeypatch):
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)  # Its file would pass the cap too.
    run_fake("--record", path, "--", "echo", "old")
    before = path.read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    failed = run_fake(
        "--record",
        path,
        "--",
        *build_python_command("print('x' * 10**6)"),
        preexec_fn=limit_file_size,
    )

    assert failed.returncode == 2
    assert b"nothing was recorded" in failed.stderr
    assert b"Traceback" not in failed.stderr
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
