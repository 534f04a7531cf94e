"""`CursorAcpClient` has pycursor-acp's API and never exposes the API key."""

import asyncio
import logging
import os
import shlex
import string
import subprocess
import sys
import tempfile
import traceback
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import acp_harness as acp
from acp_fake_agent.api import FakeAgent
from acp_harness.client.cursor.notice import NOTICE_SENTENCES, find_failure_notice
from acp_harness.transport.process import STDERR_TAIL
from tests.client.support import (
    get_sent_methods,
    get_sent_params,
    write_stub_agent,
    yield_to_event_loop,
)
from tests.support.processes import wait_until_async

KEY = "key_0123456789abcdef"
CREDENTIALS = ["CURSOR_API_KEY", "CURSOR_AUTH_TOKEN"]
words = st.text(string.ascii_letters + string.digits + "_-é", min_size=1)
blanks = st.text(" \t\r\n\u00a0")
environments = st.dictionaries(st.sampled_from([*CREDENTIALS, "PATH"]) | words, words)


@pytest.fixture
async def cursor(stub_command, tmp_path):
    clients = []

    def create_client(source="", **options):
        program, *argv = stub_command(source)
        options = {"cli_executable": program, "acp_argv": argv, "transcript": True, **options}
        clients.append(acp.CursorAcpClient(KEY, options.pop("cwd", str(tmp_path)), **options))
        return clients[-1]

    yield create_client
    for client in clients:
        await client.shutdown()


@given(blanks | st.none() | st.binary() | st.integers())
def test_a_key_is_required(key):
    with pytest.raises(acp.CursorAcpApiKeyError, match=r"^api_key must be (str|non-empty)$"):
        acp.CursorAcpClient(key, ".")


@given(blanks, words, environments)
def test_the_given_key_is_the_childs_only_credential(padding, key, source):
    before = dict(source)
    env = acp.build_cursor_acp_subprocess_environ(
        api_key=padding + key + padding, source=source, prepend_local_bin_for_agent=False
    )
    others = {name: value for name, value in before.items() if name not in CREDENTIALS}
    assert (env, source) == (others | {"CURSOR_API_KEY": key}, before)


LEAKS = """
    key = os.environ["CURSOR_API_KEY"]
    assert "CURSOR_AUTH_TOKEN" not in os.environ and key not in " ".join(sys.argv)
    def session_prompt(call):
        print("key", key, file=sys.stderr, flush=True)
        write(
            key.encode() + b"\\n",
            encode_chunk(key[:5]),
            encode_chunk(key[5:]),
            encode_update("plan", entries=key),
        )
        match call["params"]["prompt"][0]["text"]:
            case "refuse": raise RpcError(-32603, key, {"details": key})
            case "notice": write(encode_chunk("\\n\\nError: " + key)); return END
            case "stall": read_call("session/cancel"); return CANCELLED
            case "die": os._exit(1)
"""


@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])
@given(st.from_regex(r'\Ak3y[a-zA-Z0-9_"\\é-]{9,200}\Z'), words)
@example("k3y" + "0123456789" * 20, "so long that a finding cuts it")
@example('k3y0xé"JbT1wwéu_MiA0Kpu', "spelt in several ways in JSON")
def test_key_is_never_exposed_and_environ_is_unchanged(key, ambient):
    async def run_failing_turns(directory):
        program, *argv = write_stub_agent(directory / "leaks.py", LEAKS)
        client = acp.CursorAcpClient(
            key, directory, cli_executable=program, acp_argv=argv, transcript=True
        )
        async with client:
            for mode in ("refuse", "notice", "stall", "die"):
                with pytest.raises(acp.CursorAcpError) as caught:
                    await client.prompt(mode, timeout=0.05 if mode == "stall" else None)
                outputs.append(f"{caught.value!r} {vars(caught.value)}")
                outputs.extend(traceback.format_exception(caught.value))
                assert dict(os.environ) == before
            outputs.append(f"{client!r} {vars(client)} {vars(client._transport)}")
        outputs.append(f"{client.findings} {client.transcript}")
        updates = (
            e.message.get("params", {}) for e in client.transcript if type(e.message) is dict
        )
        outputs.append("".join(acp.Update(item.get("update", {})).text for item in updates))

    outputs, logger, handler = [], logging.getLogger("acp_harness"), logging.Handler()
    handler.emit = lambda record: outputs.append(handler.format(record))
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, dict.fromkeys(CREDENTIALS, f"ambient-{ambient}")),
        mock.patch.object(logger, "handlers", [handler]),
    ):
        before = dict(os.environ)
        logger.setLevel(logging.DEBUG)
        try:
            asyncio.run(run_failing_turns(Path(directory)))
        finally:
            logger.setLevel(logging.NOTSET)
        assert dict(os.environ) == before
    everything = "\n".join(outputs)
    assert "[redacted" in everything
    assert key[:12] not in everything
    assert key[-11:] not in everything
    assert repr(key[:12])[1:-1] not in everything


@pytest.mark.parametrize(
    ("path", "built"), [(None, "{}"), ("", "{}"), ("/a", "{}:/a"), ("/a:{}", "/a:{}")]
)
def test_install_directory_is_prepended_to_path(path, built):
    directory = acp.default_local_agent_bin_prefix()
    source = {} if path is None else {"PATH": path.format(directory)}
    env = acp.build_cursor_acp_subprocess_environ(api_key=KEY, source=source)
    assert env["PATH"] == built.format(directory)


async def test_agent_in_the_install_directory_is_found(stub_command, tmp_path, monkeypatch):
    shim = tmp_path / ".local/bin/agent"
    shim.parent.mkdir(parents=True)
    shim.write_text(f"#!/bin/sh\nexec {shlex.join(stub_command())}")
    shim.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    async with acp.CursorAcpClient(api_key=KEY, cwd=tmp_path) as client:
        result = await client.prompt("hello")
    assert (result, result.text) == ({"stopReason": "end_turn"}, "hello")


async def test_process_and_session_are_reused_until_shutdown(cursor, tmp_path):
    client = cursor("def session_prompt(call): return report_json(os.getpid())", client_version="9")
    assert (client.findings, client.transcript) == ([], [])
    first, second = await asyncio.gather(client.prompt("a"), client.prompt("b"))
    await client.start()
    assert first.text == second.text
    assert get_sent_methods(client) == [
        "initialize",
        "session/new",
        "session/prompt",
        "session/prompt",
    ]
    no_files = {"readTextFile": False, "writeTextFile": False}
    assert get_sent_params(client, "initialize")[0] == {
        "protocolVersion": 1,
        "clientCapabilities": {"fs": no_files, "terminal": False},
        "clientInfo": {"name": "pycursor-acp", "version": "9"},
    }
    assert get_sent_params(client, "session/new") == [{"cwd": str(tmp_path), "mcpServers": []}]
    await client.shutdown()
    await client.shutdown()
    assert (await client.prompt("c")).text != first.text


@pytest.mark.parametrize(
    "notice", [*sorted(NOTICE_SENTENCES), "Error: RetriableError: PING timed out"]
)
async def test_failure_notice_raises_turn_error(cursor, notice):
    client = cursor(
        f"def session_prompt(call): write(encode_chunk('Hi'), "
        f"encode_chunk('\\n\\n{notice}')); return END"
    )
    with pytest.raises(acp.CursorAcpTurnError, match=notice) as caught:
        await client.prompt("go")
    assert (caught.value.result.text, caught.value.result.ok) == (f"Hi\n\n{notice}", False)


@pytest.mark.parametrize(
    "chunk", ["", "Error: x", "\n\nErrors happen", "\n\nIt says: Please sign in to continue"]
)
def test_a_reply_may_quote_a_notice(chunk):
    assert find_failure_notice(chunk) is None


LOGGED_OUT = """
auth_methods = [{"id": "cursor_login", "name": "Cursor Login"}]
def session_new(call): raise RpcError(-32000, "Authentication required")
"""


@pytest.mark.parametrize(
    ("source", "options", "error", "text"),
    [
        ("", {"cli_executable": "no-such-agent"}, "CliNotFound", "no such program"),
        ("", {"cwd": "/no/such/directory"}, "Spawn", "no such directory"),
        ("def initialize(c): raise RpcError(1, 'x')", {}, "Auth", r"^initialize failed \(code=1\)"),
        (
            LOGGED_OUT + "def authenticate(c): raise RpcError(2, 'x')",
            {},
            "Auth",
            "authenticate fail",
        ),
        (LOGGED_OUT, {}, "Session", r"not logged in: session/new failed \(code=-32000\)"),
        ("def session_prompt(c): raise RpcError(3, 'x', 'why')", {}, "Session", "x: why"),
        ("def session_prompt(c): sys.exit('why')", {}, "Protocol", "status 1.*why"),
        ("def session_new(c): return {}", {}, "Protocol", "no sessionId"),
        (
            "def initialize(c): return DEFERRED",
            {"handshake_timeout": 0.05},
            "Timeout",
            "initialize",
        ),
        (
            "def session_new(c): return DEFERRED",
            {"request_timeout": 0.05},
            "Timeout",
            "^request timed",
        ),
    ],
)
async def test_errors_map_to_cursor_exceptions(cursor, source, options, error, text):
    with pytest.raises(getattr(acp, f"CursorAcp{error}Error"), match=text) as caught:
        await cursor(source, **options).prompt("go")
    assert not isinstance(caught.value, TimeoutError)


async def test_only_an_explicit_start_replaces_a_dead_agent(cursor):
    client = cursor("def session_prompt(call): os._exit(1)")
    for _ in range(2):
        with pytest.raises(acp.CursorAcpProtocolError, match="exited with status 1"):
            await client.prompt("go")
    assert get_sent_methods(client).count("session/prompt") == 1
    await client.start()
    assert get_sent_methods(client) == ["initialize", "session/new"]


async def test_cursor_profile_turn_returns_text_or_raises_turn_error(tmp_path):
    with FakeAgent(profile="2026.10", api_key=KEY) as fake:
        fake.turn({"run": "touch made"}, {"say": "Done."})
        fake.turn({"fail": {"message": "Upgrade your plan to continue"}})
        options = {"cli_executable": fake.path, "permissions": "allow"}
        async with acp.CursorAcpClient(KEY, tmp_path, **options) as client:
            assert (await client.prompt("one")).text == "Done."
            with pytest.raises(acp.CursorAcpTurnError, match="Upgrade your plan"):
                await client.prompt("two")
    assert (tmp_path / "made").exists()
    assert [item for item in client.findings if item.side == "client"] == []


async def test_cancellation_raises_asyncio_cancelled_error(cursor):
    client = cursor("def session_prompt(call): read_call('session/cancel'); return CANCELLED")
    await client.start()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            await client.prompt("one")
    task = asyncio.create_task(client.prompt("two"))
    await wait_until_async(lambda: len(get_sent_params(client, "session/prompt")) == 2)
    task.cancel()
    with pytest.raises(acp.CursorAcpCancelledError):
        await task
    assert get_sent_methods(client).count("session/cancel") == 2


async def test_the_callbacks_get_whole_messages(cursor):
    received = []

    async def on_notification(message):
        await yield_to_event_loop()
        received.append(message["method"])
        raise RuntimeError

    async def on_server_request(message):
        return {"session/request_permission": "mine"}[message["method"]]

    client = cursor(
        """
        def session_prompt(call):
            write(encode(method="_x/notification"))
            return report_json([read_result(send_permission()), call_client("cursor/task")])
        """,
        on_notification=on_notification,
        on_server_request=on_server_request,
    )
    assert (await client.prompt("go")).text == '["mine", -32603]'
    assert received == ["_x/notification", "session/update"]


async def test_defaults_reject_permissions_and_handle_cursor_methods(cursor):
    client = cursor("""
        def session_prompt(call):
            todos = call_client("cursor/update_todos", todos=[])
            unknown = call_client("_x/unheard_of")
            chosen = read_result(send_permission())["outcome"]["optionId"]
            return report_json([todos["outcome"]["outcome"], unknown, chosen])
    """)
    assert (await client.prompt("go")).text == '["accepted", -32601, "no"]'


async def test_stderr_may_go_to_a_descriptor(cursor, tmp_path):
    with (tmp_path / "log").open("wb") as log:
        await cursor("print('note', file=sys.stderr)", stderr=log.fileno()).start()
    assert (tmp_path / "log").read_text() == "note\n"


async def test_raw_transport_sends_requests_and_raises_cursor_errors(stub_command, tmp_path):
    program, *argv = stub_command("""
        def _die(call): os._exit(1)
        def _no(call): raise RpcError(-32601, "Method not found", {"method": "_no"})
        def session_prompt(call):
            report_json(read_result(send_permission()))
            if call["params"]["prompt"]:
                read_call("session/cancel")
            return END
    """)
    transport = acp.CursorCliAcpStdioJsonRpc(
        api_key=KEY, cwd=tmp_path, executable=program, acp_argv=argv, transcript=True
    )
    with pytest.raises(acp.CursorAcpProtocolError, match="not running"):
        await transport.request("_x")
    async with transport:
        await transport.start()
        session = await transport.request("session/new", {"cwd": "/", "mcpServers": []})
        assert await transport.request("session/prompt", session | {"prompt": []})
        with pytest.raises(acp.CursorAcpTimeoutError):
            await transport.request("session/prompt", session | {"prompt": [{}]}, timeout=0.05)
        await transport.notify("session/cancel", session)
        await transport.notify("_news")
        assert get_sent_methods(transport.client).count("session/cancel") == 2
        with pytest.raises(acp.CursorAcpProtocolError) as caught:
            await transport.request("_no")
        assert (caught.value.code, caught.value.data) == (-32601, {"method": "_no"})
        with pytest.raises(acp.CursorAcpProtocolError, match="exited with status 1"):
            await transport.request("_die")
        await transport.start(auto_initialize=False)
        await transport.handshake(initialize_params={"protocolVersion": 1})
        assert get_sent_methods(transport.client) == ["initialize", "authenticate"]


def test_the_public_names_load_on_first_use():
    program = "import sys; from acp_harness import wire; print('asyncio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
    assert all(hasattr(acp, name) and name in dir(acp) for name in acp.__all__)
    assert not hasattr(acp, "Missing")
    assert acp.__version__ == version("acp-harness")


async def test_stderr_tail_truncated_inside_the_key_is_redacted(cursor):
    log = f"{KEY} {'.' * (STDERR_TAIL - len(KEY))}"
    with pytest.raises(acp.CursorAcpProtocolError) as caught:
        await cursor(f"os.write(2, b'{log}'); os._exit(1)").start()
    assert set(caught.value.stderr) == {" ", "."}
