"""The fake's speed, compared with a minimal agent on the official Python SDK."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from acp_fake_agent.api import FakeAgent
from tests.bench.measure import measure_interleaved, print_figures

FAKE = [str(Path(sysconfig.get_path("scripts"), "acp-fake-agent"))]
SDK = [sys.executable, str(Path(__file__).parents[1] / "interop" / "sdk_agent.py")]
# An installed package has its bytecode cached, as the SDK has.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def encode_request(method, params, id=1):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + "\n"


INITIALIZE = encode_request("initialize", {"protocolVersion": 1, "clientCapabilities": {}})


@contextmanager
def start_agent(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=ENV, bufsize=1 << 20, **pipes) as agent:
        assert "result" in call_agent(agent, INITIALIZE)
        yield agent


def send_line(agent, text):
    agent.stdin.write(text.encode())
    agent.stdin.flush()


def call_agent(agent, text):
    send_line(agent, text)
    while "method" in (message := json.loads(agent.stdout.readline())):
        pass
    return message


def prepare_prompt(agent, directory):
    new = call_agent(
        agent, encode_request("session/new", {"cwd": str(directory), "mcpServers": []})
    )
    blocks = [{"type": "text", "text": "Hello"}]
    return encode_request(
        "session/prompt", {"sessionId": new["result"]["sessionId"], "prompt": blocks}
    )


def measure_startup(command, directory=None):
    """Return the milliseconds to the `initialize` response or, with `directory`, to a turn end."""
    start = time.perf_counter()
    with start_agent(command) as agent:
        if directory:
            assert "result" in call_agent(agent, prepare_prompt(agent, directory))
        return (time.perf_counter() - start) * 1000


def measure_round_trip_rate(command, text, count=2000):
    with start_agent(command) as agent:
        call_agent(agent, text)
        start = time.perf_counter()
        for _ in range(count):
            call_agent(agent, text)
        return count / (time.perf_counter() - start)


def measure_streaming_rate(directory, count):
    scenario = directory / "stream.json"
    scenario.write_text(json.dumps([{"stream": count}]))
    with start_agent(
        [*FAKE, "--scenario", str(scenario), "--state", str(directory), "acp"]
    ) as agent:
        text = prepare_prompt(agent, directory)
        start, tail = time.perf_counter(), b""
        send_line(agent, text)
        while b"stopReason" not in tail:
            tail = tail[-20:] + agent.stdout.read1()[-100:]
        return count / (time.perf_counter() - start)


def main(directory, fake):
    (directory / "s.json").write_text('{"steps": [{"say": "Hello"}]}')
    (directory / "s.yaml").write_text("steps:\n  - say: Hello\n")
    measure_startup([*FAKE, "--record", str(directory / "cassette"), "--", *FAKE, "acp"])
    commands = {
        "SDK": SDK,
        "plain": [*FAKE, "acp"],
        "JSON scenario": [*FAKE, "--scenario", str(directory / "s.json"), "acp"],
        "YAML scenario": [*FAKE, "--scenario", str(directory / "s.yaml"), "acp"],
        "Cursor profile": [*FAKE, "--profile", "2026.10", "acp"],
        "FakeAgent's shim, with journal": fake.command,
        "replaying": [*FAKE, "--replay", str(directory / "cassette"), "acp"],
    }
    times = {name: lambda each=each: measure_startup(each) for name, each in commands.items()}
    print_figures(
        "Spawn to the initialize answer",
        measure_interleaved(times, rounds=11),
        unit="ms",
        against="SDK",
    )

    compared_commands = {name: commands[name] for name in ("SDK", "plain")}
    times = {
        name: lambda each=each: measure_startup(each, directory)
        for name, each in compared_commands.items()
    }
    print_figures(
        "Spawn to the end of the first turn", measure_interleaved(times), unit="ms", against="SDK"
    )

    invalid_request = encode_request("session/new", {"cwd": 5, "mcpServers": []})
    rates = {
        name: lambda each=each: measure_round_trip_rate(each, invalid_request)
        for name, each in compared_commands.items()
    }
    rates = measure_interleaved(rates, rounds=3)
    print_figures(
        "Invalid requests refused", rates, unit="a second", against="SDK", higher_is_better=True
    )

    rates = {
        f"{n:,} chunks": lambda n=n: measure_streaming_rate(directory, n)
        for n in (100_000, 1_000_000)
    }
    print_figures("Streaming", measure_interleaved(rates, rounds=3), unit="a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, FakeAgent() as agent:
        main(Path(scratch), agent)
