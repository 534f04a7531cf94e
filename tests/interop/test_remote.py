"""WebSocket and streamable HTTP against both official SDKs, as servers and as clients."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from acp_fake_agent import cues
from tests.interop import programs

PORT = 8000  # Each test has its own network namespace.
DIRECTORY = Path(__file__).parent

# The Python SDK ignores a non-empty array on a WebSocket, and answers its POST with 501.
TRANSPORT_WARNINGS = {
    ("python", "ws"): {"remote.frames"},
    ("python", "http"): {"remote.status-codes"},
    ("typescript", "ws"): set(),
    ("typescript", "http"): {"remote.http2"},
}

each_sdk = pytest.mark.parametrize("sdk", ["python", "typescript"])
each_scheme = pytest.mark.parametrize("scheme", ["ws", "http"])

CLIENT_PROGRAM = """
import asyncio, json, sys
from acp_harness import Client

async def main():
    async with Client(sys.argv[1], protocol_version=2, permissions="allow") as client:
        sessions = [await client.new_session() for _ in range(3)]
        results = await asyncio.gather(*(session.prompt("Ask permission.") for session in sessions))
        async for update in sessions[1].stream("Please stall."):
            if update.text:
                sessions[1].cancel()
        loaded = await client.load_session(sessions[0].id)
        history = "".join(update.text for update in loaded.history)
        results.append(await loaded.prompt("Again."))
    print(json.dumps({
        "version": client.protocol_version,
        "texts": [result.text.removeprefix("Hello. You said: ") for result in results],
        "stop_reason": sessions[1].last_result.stop_reason,
        "has_history": history.endswith(results[0].text),
        "findings": [str(finding) for finding in client.findings if finding.side == "client"],
    }))

asyncio.run(main())
"""


def build_sdk_command(sdk, mode, *arguments):
    if sdk == "python":
        name = {"serve": "sdk_remote_server.py", "prompt": "sdk_remote_client.py"}[mode]
        return [sys.executable, DIRECTORY / name, *arguments]
    # Node resolves packages from the script's directory.
    script = programs.install_node_package("typescript-sdk").parent / "sdk_remote.mjs"
    shutil.copyfile(DIRECTORY / script.name, script)
    return ["node", script, mode, *arguments]


def run_with_server(server, client, home):
    """Run `client` once `server` listens. The sandbox ends the server."""
    wait = f"until ss -Hltn sport = :{PORT} | grep -q .; do kill -0 $! || exit 9; sleep 0.05; done"
    script = f'{shlex.join(map(str, server))} >&2 & {wait}; "$@"'
    return programs.run_offline(["sh", "-c", script, "sh", *client], home=home)


@each_sdk
@each_scheme
def test_our_client_works_with_an_sdk_server(sdk, scheme, tmp_path):
    client = [sys.executable, "-c", CLIENT_PROGRAM, f"{scheme}://127.0.0.1:{PORT}/acp"]
    process = run_with_server(build_sdk_command(sdk, "serve", PORT), client, tmp_path)
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == {
        "version": {"python": 2, "typescript": 1}[sdk],
        "texts": [*["Ask permission."] * 3, "Again."],
        "stop_reason": "cancelled",
        "has_history": True,
        "findings": [],
    }


@each_sdk
@each_scheme
def test_an_sdk_client_completes_a_turn_with_the_fake(sdk, scheme, tmp_path):
    server = ["acp-fake-agent", "--listen", PORT, "--token", "dummy"]
    prompt = cues.prompt({"say": "One "}, {"run": "touch made"}, {"say": "two."})
    url = f"{scheme}://127.0.0.1:{PORT}/acp?token=dummy"
    process = run_with_server(server, build_sdk_command(sdk, "prompt", url, prompt), tmp_path)
    assert (process.returncode, process.stdout) == (0, "One two. [end_turn]\n"), process.stderr
    assert (tmp_path / "made").exists()


@each_scheme
def test_the_fake_passes_a_strict_check(scheme, tmp_path):
    server = ["acp-fake-agent", "--listen", PORT, "--token", "dummy"]
    check = ["acp-harness", "check", "--strict", "--scripted", "--shared-files"]
    check += [
        "--url",
        f"{scheme}://127.0.0.1:{PORT}/acp",
        "--header",
        "Authorization: Bearer dummy",
    ]
    process = run_with_server(server, check, tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr


@each_scheme
def test_v2_check_of_the_python_sdk_reports_only_the_known_failures(scheme, tmp_path):
    """The failures are those of our small agent, which has them on stdio too."""
    check = ["acp-harness", "check", "--protocol-version", "2", "--json", "report.json"]
    check += ["--rule", "prompt.accepted,prompt.rejects-content,replay.message-ids,resume"]
    check += ["--url", f"{scheme}://127.0.0.1:{PORT}/acp"]
    process = run_with_server(build_sdk_command("python", "serve", PORT), check, tmp_path)
    assert process.returncode == 1, process.stdout + process.stderr
    rules = json.loads((tmp_path / "report.json").read_text())["rules"]
    verdicts = {rule["id"]: rule["verdict"] for rule in rules}
    assert verdicts["prompt.accepted"] == "passed"
    failures = {id for id in verdicts if verdicts[id] == "failed"}
    assert failures == {"prompt.rejects-content", "resume.bad-cursor"}


@each_sdk
@each_scheme
def test_an_sdk_server_passes_the_check_with_known_warnings(sdk, scheme, tmp_path):
    check = ["acp-harness", "check", "--protocol-version", "1", "--json", "report.json"]
    check += ["--url", f"{scheme}://127.0.0.1:{PORT}/acp"]
    process = run_with_server(build_sdk_command(sdk, "serve", PORT), check, tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr
    rules = json.loads((tmp_path / "report.json").read_text())["rules"]
    verdicts = {rule["id"]: rule["verdict"] for rule in rules}
    assert verdicts["prompt.succeeds"] == verdicts["remote.connection-id"] == "passed"
    assert verdicts["stdio.one-line"] == "not-exercised"
    warnings = {id for id in verdicts if id.startswith("remote.") and verdicts[id] == "warned"}
    assert warnings == TRANSPORT_WARNINGS[sdk, scheme]
