"""`cursor-bridge serve` as a process."""

import json
import signal
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from acp_fake_agent.api import FakeAgent
from acp_harness.bridge import address
from acp_harness.bridge.cli import main
from acp_harness.bridge.token_file import ensure_token
from conformance.bridge.cli_runner import invoke_main
from conformance.bridge.server_fixture import (
    TOKEN,
    BridgeClient,
    build_clean_environment,
    start_command,
    write_file,
)
from conformance.bridge.support import build_variables, covers
from tests.support.processes import TIMEOUT_SECONDS, is_running


@pytest.fixture
def run_serve(tmp_path, monkeypatch):
    """Run `serve` in this process, stopping before it accepts requests."""
    served = []
    monkeypatch.setattr(
        "acp_harness.bridge.daemon.run_server", lambda _, workspace, *rest: served.append(workspace)
    )
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    monkeypatch.chdir(tmp_path)

    def invoke_serve(*argv, **variables):
        served.clear()
        result = invoke_main(main, ["serve", *argv], build_variables(**variables))
        return result.exit_code, result.output.replace(str(tmp_path), "~"), list(served)

    return invoke_serve


@covers("HTTP-1", "HTTP-2", "WS-2", "AUTH-2")
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_server_from_start_to_signal(tmp_path, ending, snapshot):
    with ExitStack() as stack:
        fake = stack.enter_context(FakeAgent(steps=[{"say": "Working"}, "stall"]))
        env = build_clean_environment(tmp_path, fake.bin) | {"LANG": "C"}
        env |= build_variables(TOOL_TIMEOUT_MS="30s", MODEL_AUTO_REFRESH="false")
        (workspace := tmp_path / "my project é").mkdir()
        server = stack.enter_context(start_command("serve", "--port=0", cwd=workspace, env=env))
        line, _, port = server.stdout.readline().decode().rpartition(":")
        token = (tmp_path / ".config/cursor-bridge/token").read_text().strip()
        caller = BridgeClient(int(port), token)
        health = json.loads(caller.send_request("GET", "/health").body)
        assert health == {"ok": True, "workspaceDirectory": str(workspace)}
        stack.enter_context(closing(caller.start_stream()))
        server.send_signal(ending)
        assert (line, server.wait(TIMEOUT_SECONDS), server.stderr.read()) == snapshot
        assert not is_running(fake.processes[0].pid)
    assert (
        "TOOL_TIMEOUT_MS must be a number" in (tmp_path / ".opencode-cursor/plugin.log").read_text()
    )


@covers("HTTP-1")
def test_a_busy_port(run_serve, monkeypatch, snapshot):
    usual = address.DEFAULT_PORT
    with address.create_listener(0) as busy:
        host, port = busy.getsockname()
        monkeypatch.setattr(address, "DEFAULT_PORT", port)
        with address.create_listener(None) as other:
            assert other.getsockname()[1] != port
        status, output, _ = run_serve("--port", port)
    assert (host, usual, status, output.replace(str(port), "N")) == snapshot


@covers("HTTP-2", "CFG-7", "CFG-28", "WS-1")
def test_a_server_is_reused_only_for_its_own_workspace(
    start_bridge, run_serve, tmp_path, monkeypatch, snapshot
):
    bridge = start_bridge()
    write_file(tmp_path / ".config/cursor-bridge/token", TOKEN)
    monkeypatch.setattr(address, "DEFAULT_PORT", bridge.port)
    runs = {
        "same": run_serve("--reuse", "--worktree", f"{bridge.workspace}/"),
        "other": run_serve("--reuse", "--worktree", bridge.workspace, WORKSPACE="/srv/other"),
        "disabled": run_serve("--reuse", WORKSPACE=bridge.workspace, REUSE_EXISTING_PROXY="false"),
        "another's": run_serve("--reuse", "--token-file", "other", WORKSPACE=bridge.workspace),
        "not asked": run_serve("--directory", bridge.workspace),
    }
    assert {
        name: str(run).replace(str(bridge.port), "N").replace(str(bridge.workspace), "WS")
        for name, run in runs.items()
    } == snapshot


@covers("HTTP-2")
def test_the_health_check_times_out_after_three_seconds(monkeypatch, snapshot):
    waits = []

    class ShortTimeoutThread(threading.Thread):
        def join(self, timeout):
            waits.append(timeout)
            super().join(0.05)

    monkeypatch.setattr(address, "threading", SimpleNamespace(Thread=ShortTimeoutThread))
    with socket.create_server((address.HOST, 0)) as silent:
        assert (address.is_reusable(silent.getsockname()[1], "/w", TOKEN), waits) == snapshot


@covers("WS-1")
def test_a_deleted_cwd_is_not_the_workspace(run_serve, tmp_path, monkeypatch, snapshot):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir("gone")
    (tmp_path / "gone").rmdir()
    *shown, served = run_serve("--port=0")
    assert (shown, served == [str(tmp_path)]) == snapshot


@covers("AGENT-5", "AUTH-2")
def test_bad_settings_are_named(run_serve, tmp_path, snapshot):
    (tmp_path / "two lines").write_text("one\ntwo\n")
    assert [
        run_serve(CURSOR_AGENT_RUNNER_PATH="absent.js"),
        run_serve(SDK_RUNNER_PATH="~/absent"),
        run_serve("--token-file", "two lines"),
        run_serve("--token-file", "."),
        run_serve("--token-file", "two lines/token"),
    ] == snapshot


@covers("AUTH-2")
@pytest.mark.parametrize(
    "text", [None, "", " \r\n", "\ufeff typed\r\n"], ids=["missing", "empty", "blank", "typed"]
)
def test_the_token_file(tmp_path, text, snapshot):
    path = tmp_path / "new" / "token"
    if text is not None:
        path.parent.mkdir()
        path.write_text(text)
        path.chmod(0o666)
    with ThreadPoolExecutor(8) as servers:
        [token] = set(servers.map(ensure_token, [path] * 8))
    assert (len(token), token.isalnum(), oct(stat.S_IMODE(path.stat().st_mode))) == snapshot


def test_help_and_the_server_import_nothing_that_they_do_not_need():
    def get_imported_modules(code):
        code += "; import sys; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    call = "from acp_harness.bridge.cli import command_group as c; c({}, standalone_mode=False)"
    for argv in (["--help"], ["serve", "--help"]):
        assert get_imported_modules(call.format(argv)).isdisjoint({"asyncio", "aiohttp"})
    assert get_imported_modules("import acp_harness.bridge.daemon").isdisjoint(
        {"mcp", "cursor_sdk", "pydantic"}
    )
    assert invoke_main(main, ["nonsense"], {}).exit_code == 2
