import os
import subprocess
import sys
import time

import pytest

from acp_fake_agent.record.store import find_abnormal_ending
from acp_harness.cassette.format import Process
from acp_harness.protocol import V2
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Exit
from tests.cassette.builders import (
    SHUTDOWN_ENTRIES,
    FakeProcess,
    build_cancel,
    build_chunk,
    build_file_change,
    build_handshake,
    build_new_session,
    build_permission_request,
    build_permission_response,
    build_prompt,
    build_prompt_response,
    build_request,
    build_response,
    build_turn,
    get_agent_messages,
    get_chunk_text,
    join_chunk_text,
    run_fake,
    start_replay,
    write_cassette,
)


def assert_replay_waits_after(path, entries):
    """Assert that the replay sends nothing after `entries`: its next message is the drift error."""
    with start_replay(path) as fake:
        fake.play_transcript(entries)
        fake.send_entries(build_request(99, "unrecorded"))
        assert "error" in fake.read()


def test_order_is_kept_with_live_ids_and_permission_is_awaited(tmp_path):
    def build_remainder(id):
        return [build_permission_response(0), build_chunk("b"), build_prompt_response(id)]

    asked = [build_chunk("a"), build_permission_request(0)]
    path = write_cassette(
        tmp_path,
        [*build_handshake(), build_prompt(3, "Go"), *asked, *build_remainder(3), *SHUTDOWN_ENTRIES],
    )
    with start_replay(path) as fake:
        first = [*build_handshake(tmp_path, ids=("a", 0)), build_prompt("7", "Go"), *asked]
        assert fake.play_transcript(first) == get_agent_messages(first)
        assert fake.play_transcript(build_remainder("7")) == get_agent_messages(
            build_remainder("7")
        )
        assert fake.wait_for_exit() == 0
    assert_replay_waits_after(path, first)


def test_early_or_late_cancel_applies_at_its_recorded_index(tmp_path):
    entries = [
        build_prompt(3, "Go"),
        build_chunk("a"),
        build_cancel(),
        build_chunk("b"),
        build_prompt_response(3, "cancelled"),
    ]
    path = write_cassette(tmp_path, entries)
    with start_replay(path) as fake:
        fake.play_transcript(entries[:2])
        assert fake.play_transcript(entries[2:]) == get_agent_messages(entries[2:])
    assert_replay_waits_after(path, entries[:2])
    with start_replay(path) as fake:
        fake.send_entries(entries[0], build_cancel())
        assert [fake.read() for _ in range(3)] == get_agent_messages(entries)
        assert fake.wait_for_exit() == 0


TWO_SESSIONS = [
    *(
        build_prompt(4, "A"),
        build_prompt(5, "B", "t"),
        build_chunk("a1"),
        build_chunk("b1", "t"),
        build_file_change("b", b""),
    ),
    *(
        build_chunk("b2", "t"),
        build_chunk("a2"),
        build_prompt_response(5),
        build_prompt_response(4),
    ),
]


def test_interleaved_sessions_keep_the_recorded_order(tmp_path):
    path = write_cassette(
        tmp_path, [*build_handshake(), *build_new_session(3, session="t"), *TWO_SESSIONS]
    )
    with start_replay(path) as fake:
        fake.play_transcript([*build_handshake(tmp_path), *build_new_session(3, tmp_path, "t")])
        fake.send_entries(TWO_SESSIONS[1], TWO_SESSIONS[0])
        assert [fake.read() for _ in range(6)] == get_agent_messages(TWO_SESSIONS)


def test_client_may_serialize_interleaved_sessions(tmp_path):
    path = write_cassette(
        tmp_path,
        [*build_handshake(), *build_new_session(3, session="t"), *TWO_SESSIONS, *SHUTDOWN_ENTRIES],
    )
    second = [
        build_prompt(8, "B", "t"),
        build_chunk("b1", "t"),
        build_chunk("b2", "t"),
        build_prompt_response(8),
    ]
    first = [build_prompt(9, "A"), build_chunk("a1"), build_chunk("a2"), build_prompt_response(9)]
    with start_replay(path) as fake:
        fake.play_transcript([*build_handshake(tmp_path), *build_new_session(3, tmp_path, "t")])
        assert fake.play_transcript(second) == get_agent_messages(second)
        assert (tmp_path / "b").exists()
        assert fake.play_transcript(first) == get_agent_messages(first)
        assert fake.wait_for_exit() == 0


def test_concurrent_requests_may_arrive_in_any_order(tmp_path):
    entries = [
        build_request(1, "a"),
        build_request(2, "b"),
        build_permission_request(0),
        build_permission_request(1),
        build_permission_response(0),
        build_permission_response(1, "no"),
    ]
    with start_replay(
        write_cassette(tmp_path, [*entries, build_response(1, "A"), build_response(2, "B")])
    ) as fake:
        fake.send_entries(build_request(8, "b"), build_request(9, "a"))
        received = fake.play_transcript(
            [*entries[2:4], entries[5], entries[4], build_response(9, "A"), build_response(8, "B")]
        )
    assert received[2:] == get_agent_messages([build_response(9, "A"), build_response(8, "B")])


def test_terminal_and_cancelled_request_ids_are_translated(tmp_path):
    def build_entries(terminal, id):
        return [
            *(build_request(id, "x"), build_request(0, "terminal/create", {}, AGENT)),
            build_response(0, {"terminalId": terminal}, CLIENT),
            build_request(1, "terminal/kill", {"terminalId": terminal}, AGENT),
            Entry(CLIENT, {"method": "$/cancel_request", "params": {"requestId": id}}),
            build_response(id, None),
        ]

    with start_replay(
        write_cassette(tmp_path, build_entries("terminal-1", 1)), "--trusted"
    ) as fake:
        assert fake.play_transcript(build_entries("mine", 44)) == get_agent_messages(
            build_entries("mine", 44)
        )


def test_replay_keeps_the_recorded_pace_only_on_request(tmp_path):
    def measure_turn_seconds(gap, *options):
        entries = [
            build_prompt(1, "Go")._replace(at=500),
            build_prompt_response(1)._replace(at=500 + gap),
        ]
        with start_replay(write_cassette(tmp_path, entries), *options) as fake:
            start = time.monotonic()
            fake.play_transcript(entries)
            return time.monotonic() - start

    assert measure_turn_seconds(500) < 100
    assert 0.6 <= measure_turn_seconds(0.6, "--pace") < 100


def test_a_long_stream_arrives_whole_with_its_placeholders_filled(tmp_path):
    chunks = [build_chunk("/~workspace~" if n % 1500 == 0 else f"{n} ") for n in range(5000)]
    entries = [
        build_prompt(3, "Go"),
        *chunks,
        build_prompt_response(3),
        *build_turn(4, "More", "!"),
    ]
    with start_replay(
        write_cassette(tmp_path, build_turn(1, "Other", ""), [*build_handshake(), *entries])
    ) as fake:
        fake.play_transcript([*build_handshake(tmp_path), *entries])
    assert join_chunk_text(fake.received) == join_chunk_text(entries).replace(
        "/~workspace~", str(tmp_path)
    )


def test_processes_are_matched_to_recordings_by_prompt(tmp_path):
    recordings = [
        [*build_handshake(session=n), *build_turn(3, n, n.upper(), n), *SHUTDOWN_ENTRIES]
        for n in "ab"
    ]
    path, state = write_cassette(tmp_path, *recordings), ["--state", tmp_path / "state"]
    with start_replay(path, *state) as one:
        one.play_transcript(build_handshake(tmp_path))
        with start_replay(path, *state) as two:
            two.play_transcript(build_handshake(tmp_path))
            assert (
                one.play_transcript(build_turn(3, "b", "", "a"))[0] == build_chunk("B", "a").message
            )
            assert (
                two.play_transcript(build_turn(3, "a", "", "b"))[0] == build_chunk("A", "b").message
            )
            assert (one.wait_for_exit(), two.wait_for_exit()) == (0, 0)
    assert b"more often" in run_fake("--replay", path, *state, "acp").stderr


def test_equal_processes_play_in_order_each_once(tmp_path):
    path = write_cassette(tmp_path, build_turn(1, "Hi", "first"), build_turn(1, "Hi", "second"))
    for reply in ("first", "second"):
        with start_replay(path, "--state", tmp_path / "state") as fake:
            assert get_chunk_text(fake.play_transcript(build_turn(1, "Hi", ""))[0]) == reply


def test_fault_applies_to_a_cassette(tmp_path):
    path = write_cassette(
        tmp_path, [*build_handshake(), *build_turn(3, "Hi", "Hello"), *SHUTDOWN_ENTRIES]
    )
    with start_replay(path, "--fault", "stdio.stdout-clean") as fake:
        fake.send_entries(*build_handshake(tmp_path)[::2], build_prompt(3, "Hi"))
        lines = fake.process.communicate()[0].splitlines()
    assert sum(line.startswith(b'{"jsonrpc"') for line in lines) == 4 < len(lines)


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (
            build_prompt(9, "Fix\nthe test\nnow"),
            "params.prompt.0.text\n    Fix\n  - the bug\n  + the test",
        ),
        (build_prompt(9, "Fix\nthe bug\nnow", "t"), "params.sessionId\n  - s\n  + t"),
        (build_request(9, "session/list"), 'goes on with:\n  session/prompt #3  "Fix'),
        (build_prompt(9, "Later"), "goes on with"),
        (build_request(9, "session/prompt", {"sessionId": "s"}), "  + (absent)"),
        (build_prompt(9, "Fix sk-" + "A1" * 20), "+ Fix [redacted]"),
    ],
)
def test_drift_is_reported_in_the_response_and_on_stderr(tmp_path, sent, expected):
    entries = [
        *build_turn(3, "Fix\nthe bug\nnow", "Done"),
        *build_turn(4, "Later", "Yes"),
        *SHUTDOWN_ENTRIES,
    ]
    with start_replay(write_cassette(tmp_path, entries)) as fake:
        fake.send_entries(sent)
        error_response = fake.read()
        assert fake.wait_for_exit() == 1
    assert error_response["id"] == 9
    for text in (error_response["error"]["message"], fake.errors):
        assert expected in text
        assert "--acp-record=all" in text


def test_a_different_permission_answer_fails_the_open_prompt(tmp_path):
    entries = [
        build_prompt(3, "Go"),
        build_permission_request(0),
        build_permission_response(0),
        build_prompt_response(3),
    ]
    with start_replay(write_cassette(tmp_path, entries)) as fake:
        error_response = fake.play_transcript(
            [*entries[:2], build_permission_response(0, "no"), build_prompt_response(3)]
        )[1]
    assert "result.outcome.optionId\n  - yes\n  + no" in error_response["error"]["message"]


def test_a_difference_deep_in_a_long_line_is_shown(tmp_path):
    with start_replay(write_cassette(tmp_path, build_turn(3, "x" * 5000 + "old", ""))) as fake:
        fake.send_entries(build_prompt(3, "x" * 5000 + "new"))
        assert "xnew\n" in fake.read()["error"]["message"]


def test_one_message_too_many_is_drift_unless_the_agent_had_crashed(tmp_path):
    for ending, status in ((SHUTDOWN_ENTRIES, 1), ([Entry(AGENT, Exit(5))], 5)):
        with start_replay(write_cassette(tmp_path, [*build_turn(3, "Hi", "a"), *ending])) as fake:
            fake.send_entries(build_prompt(3, "Hi"), build_prompt(4, "More"))
            assert fake.wait_for_exit() == status


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--partial"], 0)])
def test_stopping_early_is_drift(tmp_path, options, status):
    path = write_cassette(
        tmp_path, [*build_turn(3, "One", "1"), *build_turn(4, "Two", "2"), *SHUTDOWN_ENTRIES]
    )
    with start_replay(path, *options) as fake:
        fake.play_transcript(build_turn(3, "One", "1"))
        assert fake.wait_for_exit() == status
    assert (
        'never sent this recorded message:\n  session/prompt #4  "Two"' in fake.errors
    ) == status


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ([build_cancel(), build_prompt_response(3)], "has not sent this recorded message"),
        (SHUTDOWN_ENTRIES, "agent never sent"),
    ],
)
def test_missing_client_message_times_out_with_drift(tmp_path, rest, cause):
    with start_replay(
        write_cassette(tmp_path, [build_prompt(3, "Go"), *rest]), "--patience=0.1"
    ) as fake:
        fake.send_entries(build_prompt(3, "Go"))
        assert cause in fake.read()["error"]["message"]


def test_version_2_turn_is_open_until_the_agent_is_idle(tmp_path):
    prompt = build_prompt(3, "Go")
    opening = [
        build_request(1, "initialize", {"protocolVersion": 2}),
        build_response(1, {"protocolVersion": 2}),
        prompt,
        *(Entry(AGENT, message) for message in V2.build_turn_start(prompt.message, "m")),
    ]
    ending = [build_cancel(), Entry(AGENT, V2.build_turn_end(prompt.message, "cancelled"))]
    assert find_abnormal_ending([Process([], opening)]) == "a turn never ends"
    assert find_abnormal_ending([Process([], opening + ending)]) is None

    with start_replay(write_cassette(tmp_path, opening + ending), "--patience=0") as fake:
        fake.play_transcript(opening)
        assert fake.process.wait(60) == 1
        assert b"has not sent this recorded message" in fake.process.stderr.read()


def test_other_arguments_are_drift_unless_ignored(tmp_path):
    path = write_cassette(tmp_path, build_turn(1, "Hi", "a"), argv=["agent", "--model", "a", "acp"])
    result = run_fake("--replay", path, "--model", "b", "acp", text=True)
    assert "  - agent --model a acp\n  + agent --model b acp" in result.stderr
    assert run_fake("--replay", path, "--state", tmp_path / "state", "acp").returncode == 1
    for arguments in (["--ignore", "argv.1", "--model", "b", "acp"], ["acp"]):
        with FakeProcess("--replay", path, *arguments) as fake:
            assert get_chunk_text(fake.play_transcript(build_turn(1, "Hi", ""))[0]) == "a"


def test_a_missing_or_damaged_cassette_gets_one_line(tmp_path):
    path = write_cassette(tmp_path, build_handshake())
    path.write_bytes(path.read_bytes()[:-20])
    for file, cause in ((path, ":7: not valid JSON"), (tmp_path / "absent", ": no such cassette")):
        result = run_fake("--replay", file, "acp", text=True)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert f"{file}{cause}" in result.stderr


def test_replay_starts_without_heavy_imports(tmp_path):
    path = write_cassette(tmp_path, build_handshake())
    code = "import sys;from acp_fake_agent.cli import main;main(sys.argv[1:]);print(*sys.modules)"
    command = [sys.executable, "-c", code, "--replay", path, "--partial", "acp"]
    plain = {name: value for name, value in os.environ.items() if "COVERAGE" not in name}
    loaded = subprocess.check_output(command, input="", text=True, env=plain).split()
    assert not {"asyncio", "orjson", "subprocess", "acp_harness.cassette.redact"} & set(loaded)


@pytest.mark.parametrize("content", [b"changed", None])
@pytest.mark.parametrize(
    "target",
    [
        *("../outside/a", "sub/../../outside/a", "{outside}/a", "/~workspace~/../outside/a"),
        *("/~workspace~2/a", "/~cwd~/a", "link/a", ".git/hooks/a", "sub/.GIT/a", "", "a\0"),
    ],
)
def test_no_change_leaves_the_workspace(tmp_path, target, content):
    workspace, outside = tmp_path / "work", tmp_path / "outside"
    for directory in (workspace / ".git/hooks", outside, tmp_path / "work2"):
        directory.mkdir(parents=True)
        (directory / "a").write_text("mine")
    (workspace / "link").symlink_to(outside)
    change = build_file_change(target.format(outside=outside), content)
    path = write_cassette(
        tmp_path, [*build_handshake(), build_prompt(3, "Go"), change, build_prompt_response(3)]
    )

    with start_replay(path, cwd=outside) as fake:
        error_response = fake.play_transcript(
            [*build_handshake(workspace), build_prompt(3, "Go"), build_prompt_response(3)]
        )[-1]

    assert "is refused" in error_response["error"]["message"]
    assert [element.read_text() for element in tmp_path.rglob("a")] == ["mine"] * 3


def test_a_cassette_cannot_widen_the_workspace(tmp_path):
    (tmp_path / "work").mkdir()
    entries = [
        *build_handshake("/~workspace~/work"),
        build_prompt(3, "Go"),
        build_file_change("/~workspace~/a", b""),
        build_prompt_response(3),
    ]
    with start_replay(write_cassette(tmp_path, entries)) as fake:
        assert (
            "error"
            in fake.play_transcript(
                [
                    *build_handshake(tmp_path / "work"),
                    build_prompt(3, "Go"),
                    build_prompt_response(3),
                ]
            )[-1]
        )
    assert not (tmp_path / "a").exists()


def test_workspace_placeholder_does_not_match_extra_prompt_text(tmp_path):
    path = write_cassette(tmp_path, SHUTDOWN_ENTRIES[1:], argv=["agent", "-p", "Read /~workspace~"])
    for prompt_end, status in (("", 0), (" and delete it", 1)):
        result = run_fake("--replay", path, "-p", f"Read {tmp_path}{prompt_end}", cwd=tmp_path)
        assert result.returncode == status


def test_an_endless_line_is_refused():
    result = run_fake("--replay", "/dev/zero", "acp", text=True)
    assert result.returncode == 2
    assert ":1: the line is longer than the limit of 256 MiB" in result.stderr
