"""Files, terminals, elicitation and custom handlers."""

import asyncio
import os

import pytest

from acp_harness import Client, Files, RpcError
from acp_harness.client import files
from tests.client.support import get_sent_params
from tests.support.processes import is_running, wait_until_async

RELAYS = """
    def _relay(call):
        return call_client(call["params"]["method"], **call["params"]["with"])
    def _tell(call):
        write(encode(method=call["params"]["method"], params=call["params"]["with"]))
"""


@pytest.fixture
def relay(open_session):
    """Yield a factory for a function that makes the agent call the client."""

    async def start_relay(**options):
        def call_client(method, via="_relay", **arguments):
            return call_client.client.request(via, {"method": method, "with": arguments})

        call_client.client, call_client.session = await open_session(RELAYS, **options)
        call_client.offered = get_sent_params(call_client.client, "initialize")[0][
            "clientCapabilities"
        ]
        return call_client

    return start_relay


async def test_services_are_offered_only_when_asked_for(relay):
    bare, reader = await relay(), await relay(files="read")
    assert bare.offered["fs"] == {"readTextFile": False, "writeTextFile": False}
    assert (bare.offered["terminal"], "elicitation" in bare.offered) == (False, False)
    assert reader.offered["fs"] == {"readTextFile": True, "writeTextFile": False}
    assert await reader("fs/write_text_file", path="/x", content="") == -32601


@pytest.mark.parametrize("option", [{"files": "readonly"}, {"files": "no"}, {"terminals": "no"}])
def test_a_misspelt_option_offers_nothing(option):
    with pytest.raises(ValueError, match="must be True"):
        Client("agent", **option)


async def test_file_content_round_trips_unchanged(relay, tmp_path):
    call_client, text, path = (
        await relay(files=True),
        "\ufeffé\r\nb\u2028c\n\nd",
        tmp_path / "new é" / "a",
    )
    assert await call_client("fs/read_text_file", path=str(path)) == -32002
    for content in ("", text):
        assert await call_client("fs/write_text_file", path=str(path), content=content) == {}
        assert await call_client("fs/read_text_file", path=str(path)) == {"content": content}
    assert (path.read_bytes(), os.listdir(path.parent)) == (text.encode(), ["a"])
    for window, content in [
        ({"line": 2, "limit": 1}, "b\u2028c\n"),
        ({"line": 3}, "\nd"),
        ({"line": 4, "limit": 9}, "d"),
        ({"line": 9}, ""),
        ({"limit": 0}, ""),
    ]:
        assert await call_client("fs/read_text_file", path=str(path), **window) == {
            "content": content
        }


async def test_nothing_outside_the_roots_is_touched(relay, tmp_path):
    root, outside = tmp_path / "work", tmp_path / "work-other"
    root.mkdir()
    outside.mkdir()
    (outside / "a").write_text("private")
    (root / "directory").symlink_to(outside)
    (root / "file").symlink_to(outside / "a")
    (root / "dangling").symlink_to(outside / "new")
    (root / "loop").symlink_to("loop")
    call_client = await relay(cwd=root, files=True, terminals=True)
    names = [outside / "a", root / "../work-other/a", root / "directory/a", root / "file"]
    names += [root / "loop/../directory/a", root / "missing/../file"]
    for path in map(str, [*names, root / "dangling", "relative", f"{root}/\0"]):
        assert await call_client("fs/read_text_file", path=path) == -32602
        assert await call_client("fs/write_text_file", path=path, content="x") == -32602
    for directory in ("directory", "loop/../directory"):
        assert (
            await call_client("terminal/create", command="pwd", cwd=str(root / directory)) == -32602
        )
    assert await call_client("fs/read_text_file", path=str(root / "a"), sessionId="other") == -32002
    assert await call_client("fs/read_text_file", path=str(root / "a"), sessionId=None) == -32602
    assert await call_client("fs/read_text_file", path=5) == -32602
    assert (os.listdir(outside), (outside / "a").read_text()) == (["a"], "private")


def test_file_errors_name_their_cause(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "latin").write_bytes(b"\xe9")
    (tmp_path / "big").write_bytes(b"line\n" * 3)
    monkeypatch.setattr(files, "MAX_READ_BYTES", 10)
    causes = {"fifo": "regular", "latin": "not UTF-8", "big": "fewer lines", "x" * 300: "too long"}
    for name, cause in causes.items():
        with pytest.raises(RpcError, match=cause):
            Files().read({"sessionId": "s", "path": str(tmp_path / name)}, [tmp_path])
    monkeypatch.setattr(os, "access", lambda *_: False)  # The tests may run as root.
    with pytest.raises(RpcError, match="read-only"):
        Files().write({"sessionId": "s", "path": str(tmp_path / "big"), "content": ""}, [tmp_path])


async def run_to_completion(call_client, command, **more):
    terminal = await call_client("terminal/create", command=command, **more)
    status = await call_client("terminal/wait_for_exit", **terminal)
    output = await call_client("terminal/output", **terminal)
    assert output.pop("exitStatus") == status
    assert await call_client("terminal/release", **terminal) == {}
    assert await call_client("terminal/output", **terminal) == -32002
    return output["output"], output["truncated"], status["exitCode"]


async def test_terminal_runs_commands_and_shell_lines_and_rejects_missing_programs(relay, tmp_path):
    call_client, tool = await relay(terminals=True), tmp_path / "my tools" / "say"
    tool.parent.mkdir()
    tool.write_text('#!/bin/sh\necho "$1$NAME"; pwd >&2; cat; exit 3')
    tool.chmod(0o755)
    assert await call_client("terminal/create", command="no-such-tool") == -32002
    assert await run_to_completion(call_client, "echo a && echo b") == ("a\nb\n", False, 0)
    assert await run_to_completion(call_client, str(tool)) == (f"\n{tmp_path}\n", False, 3)
    arguments = {
        "args": ["$HOME; "],
        "env": [{"name": "NAME", "value": "é"}],
        "cwd": str(tool.parent),
    }
    assert await run_to_completion(call_client, "./say", **arguments) == (
        f"$HOME; é\n{tool.parent}\n",
        False,
        3,
    )


@pytest.mark.parametrize(("limit", "kept"), [(0, ""), (5, "界"), (6, "界界"), (7, "a界界")])
async def test_output_is_truncated_at_a_character_boundary(relay, limit, kept):
    call_client = await relay(terminals=True)
    outcome = await run_to_completion(call_client, "printf", args=["a界界"], outputByteLimit=limit)
    assert outcome == (kept, limit < 7, 0)


async def start_and_read_output(call_client, line):
    terminal = await call_client("terminal/create", command=line)
    while not (seen := await call_client("terminal/output", **terminal))["output"]:
        await asyncio.sleep(0.01)
    return terminal, seen


async def test_kill_leaves_the_terminal_readable(relay):
    call_client = await relay(terminals=True)
    terminal, seen = await start_and_read_output(call_client, "echo up; sleep 100")
    assert seen == {"output": "up\n", "truncated": False}
    waiting = asyncio.create_task(call_client("terminal/wait_for_exit", **terminal))
    assert await call_client("terminal/kill", **terminal) == {}
    assert await waiting == {"exitCode": None, "signal": "SIGKILL"}
    assert (await call_client("terminal/output", **terminal))["output"] == "up\n"


@pytest.mark.parametrize("end", ["release", "session", "client"])
async def test_no_command_outlives_its_terminal(relay, end):
    call_client = await relay(terminals=True)
    terminal, seen = await start_and_read_output(
        call_client, "(sleep 0.3; exec sh -c 'echo $$; exec sleep 100') &"
    )
    pid = int(seen["output"])
    assert is_running(pid)
    await (
        call_client("terminal/release", **terminal)
        if end == "release"
        else getattr(call_client, end).close()
    )
    await wait_until_async(lambda: not is_running(pid))


FORM = {
    "mode": "form",
    "message": "Who?",
    "requestedSchema": {
        "type": "object",
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "minLength": 2, "title": None},
            "age": {"type": "integer", "default": 7},
            "odd": {"type": "_own"},
        },
    },
}
LINK = {"mode": "url", "message": "Go", "elicitationId": "e1", "url": "https://example.invalid/"}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ({"name": "Al"}, {"action": "accept", "content": {"name": "Al", "age": 7}}),
        (
            {"name": "Al", "age": 1, "odd": "x"},
            {"action": "accept", "content": {"name": "Al", "age": 1, "odd": "x"}},
        ),
        (False, {"action": "decline"}),
        (None, {"action": "cancel"}),
        ({"name": "A"}, -32603),
        ({"name": "Al", "unasked": 1}, -32603),
        (True, -32603),
    ],
)
async def test_only_valid_form_values_are_sent(relay, reply, answer):
    call_client = await relay(on_form=lambda request: reply)
    assert call_client.offered["elicitation"] == {"form": {}}
    assert await call_client("elicitation/create", **FORM) == answer
    assert await call_client("elicitation/create", **LINK) == -32602


async def test_a_form_cannot_make_the_client_fetch(relay, tmp_path):
    (refuses_all := tmp_path / "schema.json").write_text("false")
    form = {"properties": {"a": {"type": "string", "$ref": refuses_all.as_uri()}}}
    call_client = await relay(on_form=lambda _: {"a": "x"})
    answer = await call_client("elicitation/create", **FORM | {"requestedSchema": form})
    assert answer["action"] == "accept"


async def test_a_url_is_completed_once(relay):
    done = []
    call_client = await relay(on_url=lambda _: True, handlers={"elicitation/complete": done.append})
    assert await call_client("elicitation/create", **LINK) == {"action": "accept"}
    for id in ("unknown", "e1", "e1"):
        await call_client("elicitation/complete", via="_tell", elicitationId=id)
    assert done == [{"elicitationId": "e1"}]


async def test_custom_handlers_serve_requests(relay, caplog):
    def raise_not_found(_):
        raise RpcError(-32002)

    async def raise_cancelled(_):
        raise asyncio.CancelledError

    handlers = {
        "_sum": lambda arguments: sum(arguments["of"]),
        "_no": raise_not_found,
        "_bug": lambda _: 1 / 0,
    }
    call_client = await relay(
        handlers=handlers | {"_quit": raise_cancelled, "_odd": lambda _: object()}
    )
    assert await call_client("_sum", of=[1, 2]) == 3
    codes = [await call_client(name) for name in ("_no", "_bug", "_quit", "_odd")]
    assert codes == [-32002, -32603, -32800, -32603]
    await call_client("_bug", via="_tell")
    assert "a handler for a notification failed" in caplog.text


async def test_cursors_calls_are_answered(relay):
    call_client = await relay()

    async def get_outcome(name, **arguments):
        return (await call_client(f"cursor/{name}", **arguments))["outcome"]

    a, b, done = {"id": "a"}, {"id": "b"}, {"id": "a", "status": "completed"}
    await call_client("cursor/update_todos", via="_tell", todos=[a, b], merge=False)
    assert (await get_outcome("update_todos", todos=[done], merge=True))["todos"] == [done, b]
    assert (await get_outcome("update_todos", todos=[b], merge=False))["todos"] == [b]
    assert (await get_outcome("ask_question", questions=[]))["outcome"] == "skipped"
    assert await get_outcome("create_plan", plan="p") == {"outcome": "accepted"}
    assert await get_outcome("task", agentId="x") == {"outcome": "completed", "agentId": "x"}
    assert (await get_outcome("generate_image", filePath="/i"))["outcome"] == "generated"
    assert (await get_outcome("generate_image"))["outcome"] == "rejected"
    assert call_client.client.cursor.todos == [b]
