"""The cost of recording by traffic shape and size, replay's start and rate, the plugin's cost."""

import asyncio
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from acp_harness import Client
from tests.bench.bench_fake import (
    ENV,
    FAKE,
    INITIALIZE,
    SDK,
    call_agent,
    encode_request,
    measure_startup,
    prepare_prompt,
    send_line,
    start_agent,
)
from tests.bench.measure import measure_interleaved, print_figures, time_call, time_command
from tests.bench.recorded_traffic import SHAPES, TrafficGenerator

STREAM_LINE = 220  # About the bytes that one recorded chunk takes.
MEGABYTES = (5, 50)
PR_SET_CHILD_SUBREAPER = 36
# Answers each request with the next part of a file, and so costs next to nothing.
PLAYER = """if True:
    import sys
    with open(sys.argv[1], "rb") as file:
        for _ in sys.stdin.buffer:
            sys.stdout.buffer.write(file.read(int(file.readline())))
            sys.stdout.buffer.flush()
"""


def build_streaming_command(directory, megabytes):
    scenario = directory / f"{megabytes}.json"
    scenario.write_text(json.dumps([{"stream": megabytes * 10**6 // STREAM_LINE}]))
    # The current directory is outside every workspace, so the state files are not recorded.
    return [*FAKE, "--scenario", str(scenario), "--state", os.getcwd(), "acp"]


def measure_raw_rate(command, directory):
    """Chunks a second when the reader does nothing with them."""
    with start_agent(command) as agent:
        text = prepare_prompt(agent, directory)
        start, tail, lines = time.perf_counter(), b"", 0
        send_line(agent, text)
        while b"stopReason" not in tail:
            block = agent.stdout.read1()
            tail, lines = tail[-20:] + block[-100:], lines + block.count(b"\n")
        return lines / (time.perf_counter() - start)


async def measure_client_rate(command, directory):
    """Chunks a second through our client."""
    async with Client(command, cwd=directory, env=ENV) as client:
        session = await client.new_session()
        start, count = time.perf_counter(), 0
        async for _ in session.stream("Hello"):
            count += 1
        return count / (time.perf_counter() - start)


def measure_round_trip(command, directory, prompts):
    """Milliseconds for one call."""
    with start_agent(command) as agent:
        text = prepare_prompt(agent, directory) if prompts else INITIALIZE
        call_agent(agent, text)
        return time_call(lambda: [call_agent(agent, text) for _ in range(500)]) * 2


def write_session(directory, workspace, shape, megabytes):
    """Write the agent's side for `PLAYER`, and return the file and the client's requests."""
    generator, path = TrafficGenerator(workspace), directory / "session"
    prompt = {"sessionId": generator.session_id, "prompt": [{"type": "text", "text": "Go on."}]}
    requests = []
    with path.open("wb") as file:

        def write_exchange(method, params, result, updates=b""):
            number = len(requests) + 1
            requests.append(encode_request(method, params, number).encode())
            response = json.dumps({"jsonrpc": "2.0", "id": number, "result": result}).encode()
            file.write(b"%d\n%b%b\n" % (len(updates) + len(response) + 1, updates, response))

        write_exchange("initialize", {"protocolVersion": 1}, {"protocolVersion": 1})
        params = {"cwd": str(workspace), "mcpServers": []}
        write_exchange("session/new", params, {"sessionId": generator.session_id})
        while file.tell() < megabytes * 10**6:
            updates = generator.generate_turn(shape)
            write_exchange("session/prompt", prompt, {"stopReason": "end_turn"}, updates)
    return path, requests


def measure_recording(cassette, session, requests):
    """Return the CPU seconds of all processes of `--record`, and the worker's peak memory in MB."""
    cassette.unlink(missing_ok=True)
    command = [*FAKE, "--record", str(cassette), "--", sys.executable, "-Sc", PLAYER, str(session)]
    secrets = {"OPENAI_API_KEY": "sk-q7Zk4xw9Lm2PqR8tVb3N", "DB_PASSWORD": "w9Lm-2PqR8"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=ENV | secrets, **pipes) as agent:
        for request in requests:
            agent.stdin.write(request)
            agent.stdin.flush()
            tail = b""
            while not tail.endswith(b"}}\n") or b'"result": ' not in tail:
                block = agent.stdout.read1(1 << 20)
                assert block, "the recorder has ended early"
                tail = (tail + block[-100:])[-100:]
        agent.stdin.close()
        supervisor = os.wait4(agent.pid, 0)[2]
        worker = os.wait4(-1, 0)[2]
        agent.returncode = 0
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in (supervisor, worker))
    return seconds, worker.ru_maxrss * 1024 / 1e6


def measure_shapes(directory, workspace):
    """Record each shape through `--record`, with redaction, the workspace's scans and the save."""
    # The recorder's worker is detached. This makes it our child, so that its usage can be read.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    cassette = directory / "shape.jsonl"
    empty = measure_recording(cassette, *write_session(directory, workspace, SHAPES[0], 0))
    print_figures("Recording a handshake", {"CPU time": 1000 * empty[0]}, unit="ms")
    print_figures("Recording a handshake", {"peak memory": empty[1]}, unit="MB")
    for megabytes in MEGABYTES:
        rates, memory = {}, {}
        for shape in SHAPES:
            session = write_session(directory, workspace, shape, megabytes)
            seconds, peak = measure_recording(cassette, *session)
            size = cassette.stat().st_size / 1e6
            rates[shape], memory[shape] = size / seconds, peak / size
            rates[f"{shape}, above a handshake"] = size / (seconds - empty[0])
            memory[f"{shape}, above a handshake"] = (peak - empty[1]) / size
        title = f"Record, redact and save {megabytes} MB"
        print_figures(f"{title}: rate in CPU time", rates, unit="MB/s")
        print_figures(f"{title}: peak memory", memory, unit="x the cassette")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0)


def measure_reading(directory, sizes):
    requests = directory / "requests"
    for size in sizes:
        path = directory / f"{size}.jsonl"
        recorder = [*FAKE, "--record", str(path), "--", *build_streaming_command(directory, size)]
        measure_raw_rate(recorder, directory)
        with path.open() as file:
            sent = [
                json.loads(element)["client"] for element in file if element.startswith('{"client"')
            ]
        lines = "".join(
            encode_request(element["method"], element["params"], element["id"]) for element in sent
        )
        requests.write_text(lines.replace("/~workspace~", str(directory)))
        with requests.open() as stdin:
            replay = [*FAKE, "--replay", str(path), "acp"]
            runs = {"replay": time_command(replay, stdin=stdin, env=ENV)}
        for name, packed in {"load": False, "load, packed": True}.items():
            code = f"from acp_harness.cassette.format import load; load('{path}', packed={packed})"
            runs[name] = time_command([sys.executable, "-c", code], env=ENV)
        title = f"A cassette of {path.stat().st_size / 1e6:.0f} MB of text chunks"
        print_figures(f"{title}: time", {name: run[0] for name, run in runs.items()}, unit="s")
        memory = {name: run[1] for name, run in runs.items()}
        print_figures(f"{title}: peak memory", memory, unit="MB")


def measure_plugin_overhead(directory):
    """Timed inside the process, as two runs of pytest differ by more than the plugin takes."""
    (directory / "test_plain.py").write_text("def test_plain(): pass\n")
    code = """if True:
        import sys, time, pytest
        start = time.perf_counter()
        import acp_conformance.plugin
        loaded = time.perf_counter()
        pytest.main(["-qq", "-pno:cacheprovider", *sys.argv[1:]])
        end = time.perf_counter()
        print(1000 * (end - (start if sys.argv[1:] else loaded)))
    """
    env = ENV | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def time_pytest_run(*options):
        command = [sys.executable, "-c", code, *options]
        return float(subprocess.check_output(command, cwd=directory, env=env).split()[-1])

    runs = measure_interleaved(
        {"without": time_pytest_run, "with": lambda: time_pytest_run("-pacp_conformance.plugin")}
    )
    runs["added"] = runs["with"] - runs["without"]
    print_figures("A pytest run that does not use the plugin", runs, unit="ms")


def main(directory):
    workspace = directory / "workspace"
    workspace.mkdir()
    for number in range(20):
        (workspace / f"{number}.py").touch()
    plain = [*FAKE, "--state", str(directory), "acp"]
    recorder = [*FAKE, "--record", str(directory / "small.jsonl"), "--", *plain]
    for title, prompts in (("a call", False), ("a prompt, 20 files in the workspace", True)):
        trips = measure_interleaved(
            {
                "direct": lambda prompts=prompts: measure_round_trip(plain, workspace, prompts),
                "recorded": lambda prompts=prompts: measure_round_trip(
                    recorder, workspace, prompts
                ),
            },
            rounds=3,
        )
        trips["added"] = trips["recorded"] - trips["direct"]
        print_figures(f"Round trip of {title}", trips, unit="ms")

    (project := directory / "project").mkdir()
    measure_shapes(directory, project)
    measure_reading(workspace, MEGABYTES)

    def build_replay_command(name):
        return [*FAKE, "--replay", str(name), "--partial", "acp"]

    measure_startup(recorder)
    commands = {
        "official Python SDK": SDK,
        "plain fake": plain,
        "replay": build_replay_command(directory / "small.jsonl"),
        "replay of 50 MB": build_replay_command(workspace / "50.jsonl"),
    }
    starts = measure_interleaved(
        {name: lambda c=c: measure_startup(c) for name, c in commands.items()}, rounds=3
    )
    print_figures(
        "Spawn to the initialize answer", starts, unit="ms", against="official Python SDK"
    )

    replay = build_replay_command(workspace / "5.jsonl")
    rates = measure_interleaved(
        {
            "our client, fed by the plain fake": lambda: asyncio.run(
                measure_client_rate(build_streaming_command(directory, 5), workspace)
            ),
            "replay": lambda: measure_raw_rate(replay, workspace),
        },
        rounds=3,
    )
    print_figures(
        "Streaming", rates, unit="chunks/s", against=next(iter(rates)), higher_is_better=True
    )
    measure_plugin_overhead(directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        main(Path(name))
