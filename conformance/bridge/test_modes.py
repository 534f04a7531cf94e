"""The three modes, the local tools, discovery and MCP."""

import asyncio
import json
import os
import shlex
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from acp_harness.bridge.policy.tools import McpTool
from acp_harness.bridge.tools.files import FileTools
from conformance.bridge.server_fixture import write_script
from conformance.bridge.support import (
    LONG_FILE,
    OPENCODE_TOOLS,
    build_completed_event,
    build_delta,
    build_print_steps,
    build_started_event,
    covers,
)
from tests.support.processes import is_running, wait_until

PROXY = {"TOOL_LOOP_MODE": "proxy-exec"}
NOTES = McpTool("my notes", "add", "mcp__my_notes__add")


def build_call_steps(*pairs):
    return build_print_steps(
        *(build_started_event(*pair, f"c{number}") for number, pair in enumerate(pairs))
    )


def get_result_texts(bridge, **options):
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS, **options)
    assert parsed_reply.tool_calls == []
    return [chunk.strip() for chunk in parsed_reply.chunks]


def get_listed_tools(prompt):
    return [line[2:].partition(":")[0] for line in prompt.splitlines() if line.startswith("- ")]


async def list_notes_tool():
    return [NOTES]


@covers("MODE-1", "MODE-2", "MODE-3", "CFG-13", "CFG-19", "CFG-24")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"TOOL_LOOP_MODE": "off"},
        PROXY,
        PROXY | {"FORWARD_TOOL_CALLS": "false"},
        {"ENABLE_OPENCODE_TOOLS": "false"},
        PROXY | {"ENABLE_OPENCODE_TOOLS": "false"},
    ],
    ids=["opencode", "off", "proxy", "proxy-idle", "disabled", "proxy-disabled"],
)
def test_the_mode_selects_the_executor(start_bridge, options, snapshot):
    events = build_started_event("write", {"path": "a", "fileText": "x"}), build_delta("Done")
    bridge = start_bridge(
        *build_print_steps(*events), sources={"list_mcp_tools": list_notes_tool}, **options
    )
    parsed_reply = bridge.send_chat(tools=OPENCODE_TOOLS)
    tools = " ".join(get_listed_tools(bridge.fake.prompts[0]))
    assert (parsed_reply.nonempty_fields, tools, (bridge.workspace / "a").exists()) == snapshot


@covers("MODE-3", "MODE-4", "CFG-18")
@pytest.mark.parametrize("emit", ["true", "1"])
def test_a_call_runs_once_and_reports_its_progress(start_bridge, emit, snapshot):
    count = "oc_bash", {"cmd": ["echo", "x", ">>", "runs;", "cat", "runs"]}, "ours"
    other = "semSearch", {"query": "x"}, "theirs"
    events = [
        build_started_event(*count),
        build_completed_event(*count),
        build_started_event(*other),
        build_completed_event(*other),
    ]
    bridge = start_bridge(
        *build_print_steps(*events, build_started_event("oc_bash", {"command": "exit 3"})),
        EMIT_TOOL_UPDATES=emit,
        **PROXY,
    )
    parsed_reply = bridge.send_chat()
    assert all(update.pop("sessionId") for update in parsed_reply.progress)
    assert (
        parsed_reply.chunks,
        [" ".join(update.values()) for update in parsed_reply.progress],
    ) == snapshot
    assert "TOOL_RESULT" in json.loads(bridge.post_chat().body)["choices"][0]["message"]["content"]


@covers("MODE-3", "CFG-27")
def test_a_tool_is_killed_at_the_timeout(start_bridge, snapshot):
    slow = ("oc_bash", {"command": "sleep 20 & echo $! > pid; wait"})
    bridge = start_bridge(
        *build_call_steps(slow, ("oc_grep", {"pattern": "(a*)*b", "path": "a"})),
        TOOL_TIMEOUT_MS=1000,
        **PROXY,
    )
    (bridge.workspace / "a").write_text("a" * 60)
    assert get_result_texts(bridge) == snapshot
    wait_until(lambda: not is_running(int((bridge.workspace / "pid").read_text())))


@covers("MODE-3", "HTTP-9")
def test_a_disconnect_kills_a_running_tool(start_bridge, snapshot):
    slow = build_started_event("oc_bash", {"command": "echo $$ > p; mv p pid; exec sleep 600"})
    bridge = start_bridge(
        *build_print_steps(build_delta("Running"), slow), TOOL_TIMEOUT_MS=0, **PROXY
    )
    with closing(bridge.start_stream()) as connection:
        wait_until((bridge.workspace / "pid").exists)
        connection.response.close()
    wait_until(lambda: not is_running(int((bridge.workspace / "pid").read_text())))
    assert bridge.send_request("GET", "/health").status == snapshot


@covers("MODE-3", "MODE-5")
def test_errors_are_results_and_long_results_are_truncated(start_bridge, snapshot):
    bridge = start_bridge(
        *build_call_steps(
            ("oc_bash", {"command": "yes | head -c 1000000 | tr '\\n' y"}),
            ("oc_bash", {"command": 'basename "$PWD"', "dir": "sub"}),
            ("read", {"limit": "2"}),
            ("read", {"path": "../x", "extra": 1}),
            ("oc_bash", {"command": "nul\0"}),
        ),
        **PROXY,
    )
    (bridge.workspace / "sub").mkdir()
    long, *others = get_result_texts(bridge)
    assert (long.rstrip("y"), long.count("y"), others) == snapshot


@covers("GUARD-3", "CFG-22")
@pytest.mark.parametrize("guard", ["true", "false"])
def test_the_local_tools_guard_whole_files(start_bridge, guard, snapshot):
    pairs = [("write", {"path": name, "content": "x"}) for name in ("four", "five")]
    pairs += [("edit", {"path": name, "streamContent": "x"}) for name in ("new", "one")]
    pairs += [("edit", {"path": "anchored", "streamContent": "row 1\nsecond\nrow 3"})]
    pairs += [("edit", {"path": "long", "old_string": "", "new_string": "x"})]
    pairs += [("write", {"path": "long", "content": "x", "force": True})]
    bridge = start_bridge(*build_call_steps(*pairs), WRITE_OVERWRITE_GUARD=guard, **PROXY)
    for name, lines in {"one": 1, "four": 4, "five": 5, "long": 40}.items():
        (bridge.workspace / name).write_text("row\n" * lines)
    (bridge.workspace / "anchored").write_text(LONG_FILE)
    assert get_result_texts(bridge) == snapshot
    assert (bridge.workspace / "anchored").read_text() == LONG_FILE.replace("row 2\n", "second\n")


@pytest.fixture
def run_file_tool(tmp_path):
    """Run a file tool in a workspace with symlinks to the outside. An error returns its text."""
    workspace = tmp_path / "ws"
    (workspace / "sub" / ".git").mkdir(parents=True)
    texts = {"../secret": "row 1", "long.txt": LONG_FILE, "sub/b.py": "aaa\r\nrow 1 $&\r\n"}
    for name, text in (texts | {"sub/.git/x": "row 1", "binary": "\0row 1"}).items():
        (workspace / name).write_bytes(text.encode())
    for name, target in {"out": "..", "leak": "../secret", "alias": "sub"}.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")

    def run_tool(tool, *arguments):
        try:
            return getattr(FileTools(workspace, True), tool)(*arguments)
        except (OSError, ValueError) as failure:
            return f"! {getattr(failure, 'strerror', failure)}"

    return run_tool


@covers("MODE-5")
def test_the_file_tools(run_file_tool, snapshot):
    steps = [
        *[("read", "long.txt", 1, 2), ("read", "long.txt", -1), ("read", "pipe"), ("read", "no")],
        *[("edit", "sub/b.py", old, "$& \\1") for old in ("aa", "absent", "row 1")],
        *[("read", "sub/b.py"), ("write", "new/c.py", "é"), ("write", "sub", "x")],
        *[("grep", "row 1$|aaa", "."), ("grep", "a", ".", "*.py"), ("grep", "zzz", "long.txt")],
        *[("glob", "**/*.py"), ("glob", "l*"), ("mkdir", "sub/x/y"), ("ls", "sub")],
        *[("rm", "alias"), ("rm", "sub"), ("rm", "sub", True), ("rm", "binary"), ("rm", ".", True)],
        ("ls", "."),
    ]
    assert [f"{step} -> {run_file_tool(*step)!r}" for step in steps] == snapshot
    assert (
        json.loads(run_file_tool("stat", "new/c.py")).items() >= {"type": "file", "size": 2}.items()
    )


@covers("MODE-5")
def test_file_tools_stay_in_the_workspace(run_file_tool, tmp_path, snapshot):
    steps = [
        ("read",),
        ("write", "x"),
        ("edit", "row", "x"),
        ("ls",),
        ("mkdir",),
        ("stat",),
        ("rm",),
    ]
    for path in ("../secret", "leak", "out/secret", str(tmp_path / "secret")):
        refusals = [run_file_tool(tool, path, *rest) for tool, *rest in steps]
        refusals += [run_file_tool("grep", "row", path), run_file_tool("glob", "*", path)]
        assert set(refusals) == {f"! {path} is outside the workspace"}
    assert [run_file_tool("glob", "../*"), run_file_tool("glob", "out/sec*")] == snapshot
    assert (tmp_path / "secret").read_text() == "row 1"


@contextmanager
def run_opencode_server(status=200):
    """Run a stub of OpenCode's server with one tool, and yield the header with its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(status if self.path.startswith("/experimental/tool?") else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'[{"id": "from-server"}]')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"X-OpenCode-Url": f"http://127.0.0.1:{server.server_port}/"}
        server.shutdown()


def install_opencode_stub(bridge, ids=("from.cli",)):
    """Put an `opencode` on PATH that lists `ids`, counts listings and echoes other commands."""
    listing = shlex.quote(json.dumps({"data": {"tools": [{"id": each} for each in ids]}}))
    write_script(
        bridge.bin / "opencode", f'[ "$2" = list ] && echo >> asked && echo {listing} || echo "$@"'
    )
    return bridge


@covers("MODE-6", "CFG-25")
@pytest.mark.parametrize("way", ["auto", "sdk", "cli"])
def test_tool_discovery_sources(start_bridge, way, snapshot):
    bridge = install_opencode_stub(start_bridge(TOOL_EXECUTOR=way, TOOL_CACHE_TTL_MS=0, **PROXY))
    with run_opencode_server() as working, run_opencode_server(500) as broken:
        disguised = {name: url.replace("//", "//localhost@") for name, url in working.items()}
        for headers in (working, broken, disguised):
            bridge.send_chat(headers=headers)
    assert [get_listed_tools(prompt)[10:] for prompt in bridge.fake.prompts] == snapshot


@covers("MODE-6")
def test_discovered_tools_are_named_and_run(start_bridge, snapshot):
    bridge = start_bridge(*build_call_steps(("oc_from_cli", {"a": "é b"})), **PROXY)
    install_opencode_stub(bridge, ["from.cli", "read", "x" * 70, "--help", " "])
    assert (get_result_texts(bridge), get_listed_tools(bridge.fake.prompts[0])[10:]) == snapshot


@covers("MODE-6", "CFG-26")
def test_the_tool_list_is_cached_for_its_ttl(start_bridge, monkeypatch, snapshot):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("acp_harness.bridge.tools.discovery.time", clock)
    bridge, requests = install_opencode_stub(start_bridge(TOOL_CACHE_TTL_MS=5000, **PROXY)), {}
    for now in (100, 104, 105):
        bridge.send_chat()
        requests[now] = len((bridge.workspace / "asked").read_text())
    assert requests == snapshot


@covers("MCP-3", "MCP-4", "CFG-23")
@pytest.mark.parametrize("enabled", ["true", "false"])
def test_an_mcp_call_becomes_a_shell_command(start_bridge, enabled, snapshot):
    steps = build_call_steps((NOTES.full_name, {"body": "it's $(x)"}))
    bridge = start_bridge(*steps, sources={"list_mcp_tools": list_notes_tool}, MCP_BRIDGE=enabled)
    parsed_reply = [
        bridge.send_chat(tools=tools).tool_calls
        for tools in (OPENCODE_TOOLS, OPENCODE_TOOLS[1:], [])
    ]
    assert (parsed_reply, ["mcptool" in prompt for prompt in bridge.fake.prompts]) == snapshot


@covers("MCP-3")
def test_the_wait_for_mcp_discovery_has_a_timeout(start_bridge, monkeypatch, snapshot):
    waits, wait = [], asyncio.wait

    async def shorten_wait(tasks, timeout=None):
        waits.append(timeout)
        return await wait(tasks, timeout=timeout and 0.01)

    monkeypatch.setattr(asyncio, "wait", shorten_wait)
    bridge = start_bridge(sources={"list_mcp_tools": lambda: asyncio.Event().wait()})
    assert (bridge.send_chat(tools=OPENCODE_TOOLS).text, list(filter(None, waits))) == snapshot


@covers("CFG-12")
def test_models_are_refreshed_at_start_unless_disabled(start_bridge, snapshot):
    requests = []

    async def record_refresh(key):
        requests.append(key)

    for value in ("false", "direct"):
        options = {"env": {"CURSOR_API_KEY": value}, "sources": {"refresh_models": record_refresh}}
        start_bridge(MODEL_AUTO_REFRESH=value, **options).send_request("GET", "/health")
    assert requests == snapshot
