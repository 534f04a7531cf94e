"""`acp-fake-agent --listen`, `--url`, and the recording of a remote agent."""

import asyncio
import json
import signal
import socket
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
from click.testing import CliRunner

from acp_conformance.cli import lint
from acp_fake_agent import cli
from acp_fake_agent.remote import connection
from acp_fake_agent.replay.replayer import DRIFT_STATUS
from acp_fake_agent.shims import build_fake_command
from acp_harness import AgentDiedError, Client, ClientError
from tests.remote.servers import INITIALIZE, TOKEN


@asynccontextmanager
async def run_listen_command(*options):
    command = build_fake_command(*options, "--listen", "0")
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        urls = [(await process.stdout.readline()).decode().strip() for _ in range(2)]
        yield process, urls
    finally:
        process.send_signal(signal.SIGTERM)
        await process.wait()


async def run_turn(target, cwd, prompt="hello"):
    async with Client(target, cwd=cwd, grace=(20, 2)) as client:
        return (await (await client.new_session()).prompt(prompt)).text


async def test_a_scenario_is_served_recorded_and_served_again(tmp_path):
    scenario, cassette = tmp_path / "scenario.yaml", tmp_path / "remote.jsonl"
    scenario.write_text(f"turns:\n  - steps:\n      - say: Scripted {TOKEN}\n")
    async with run_listen_command("--scenario", scenario, "--token", TOKEN) as (process, urls):
        assert await run_turn(urls[1], tmp_path) == f"Scripted {TOKEN}"
        recorder = build_fake_command("--record", cassette, "--url", urls[0])
        assert await run_turn(recorder, tmp_path) == f"Scripted {TOKEN}"
    assert process.returncode == 0
    assert TOKEN not in cassette.read_text()
    assert "/acp?token=[redacted]" in cassette.read_text()
    report = (
        CliRunner().invoke(lint.run_subcommand, ["--side=agent", "--json=-", str(cassette)]).stdout
    )
    reasons = {rule["id"]: rule["reason"] for rule in json.loads(report)["rules"]}
    assert reasons["stdio.utf8"] == "the transport is not stdio"
    async with run_listen_command("--replay", cassette) as (process, urls):
        for url in urls:
            assert await run_turn(url, tmp_path) == "Scripted [redacted]"
        with pytest.raises(ClientError):
            await run_turn(urls[0], tmp_path, "another prompt")
    assert process.returncode == DRIFT_STATUS


async def test_the_relay_reports_a_refusal_in_one_line(server):
    with pytest.raises(AgentDiedError) as caught:
        await Client(build_fake_command("--url", server.build_url("http", "wrong"))).start()
    [line] = caught.value.stderr.splitlines()
    assert line.startswith("acp-fake-agent: the agent refused the connection at 127.0.0.1:")


@pytest.mark.parametrize(
    ("token", "headers", "expected_status"),
    [
        (TOKEN, {"Origin": "http://localhost:5173"}, 200),
        (None, {"Authorization": f"bearer {TOKEN}"}, 200),
        (None, {}, 401),
        ("wröng", {}, 401),
        (TOKEN, {"Origin": "https://site.invalid"}, 403),
        (TOKEN, {"Origin": "http://localhost.site.invalid"}, 403),
        (TOKEN, {"Origin": "null"}, 403),
        (TOKEN, {"Host": "site.invalid"}, 403),
    ],
)
async def test_access_needs_the_token_and_a_local_origin(server, token, headers, expected_status):
    url = server.build_url("http", token)
    async with aiohttp.ClientSession(headers=headers) as session:
        async with session.post(url, json=INITIALIZE) as response:
            assert response.status == expected_status
        try:
            async with session.ws_connect(url):
                assert expected_status == 200
        except aiohttp.WSServerHandshakeError as error:
            assert error.status == expected_status
    assert bool(server.connections) == (expected_status == 200)


async def test_a_stream_has_one_reader_and_an_abandoned_connection_ends(server, monkeypatch):
    url = server.build_url("http")
    async with aiohttp.ClientSession() as session:
        async with session.post(url, json=INITIALIZE) as response:
            connection_id = response.headers["Acp-Connection-Id"]
        headers = {"Acp-Connection-Id": connection_id, "Accept": "text/event-stream"}
        async with session.get(url, headers=headers), session.get(url, headers=headers) as second:
            assert second.status == 409
            task = server.connections[connection_id].task
            monkeypatch.setattr(connection, "IDLE_TIMEOUT_SECONDS", 0)
    await task


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--listen 0.0.0.0:80", "--listen takes a port"),
        ("--listen {port}", "Address already in use"),
        ("--listen 0 --scenario missing.yaml", "missing.yaml"),
        ("--listen 0 --replay missing.jsonl", "missing.jsonl"),
        ("--listen 0 --fault nonsense", "there is no fault"),
        ("--listen 0 --record a.jsonl", "cannot be combined"),
        ("--listen 0 models", "serves the command acp"),
        ("--token a acp", "--token needs --listen"),
        ("--url 127.0.0.1:{port}", "the URL must be"),
        ("--url ws://127.0.0.1:{port} --header secret", "'Name: value'"),
        ("--url ws://127.0.0.1:{port} -- agent acp", "give only one"),
        ("--url ws://127.0.0.1:{port} --replay a.jsonl", "cannot be combined"),
    ],
)
def test_invalid_arguments_are_one_line(arguments, expected, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert cli.main(arguments.format(port=listener.getsockname()[1]).split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert expected in line
