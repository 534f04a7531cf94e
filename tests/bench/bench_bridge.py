"""cursor-bridge beside a bare relay of the same stream, with a stub agent behind each.

The bare relay is aiohttp piping the agent's bytes to the client unread: the most that this
language and server library can do.
"""

import asyncio
import http.client
import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.bench.measure import measure_interleaved, print_figures, time_call

BULK_CHUNKS = 200_000
LINE_CHUNKS = 10_000
WORDS = ["the", "function", "returns", '"quoted"', "naïve", "日本語", "`code`", "line\n", "a"]
PACED_AGENT = """
import os
first, *lines = open("events", "rb")
os.write(1, first)
acknowledgements = os.open("acknowledgements", os.O_RDONLY)
for line in [*lines, b""]:
    os.read(acknowledgements, 1)
    os.write(1, line)
"""
STREAMS = 50
TOKEN = "bench-token"
BRIDGE = [sys.executable, "-m", "acp_harness.bridge"]


def build_event(text, index=0, reorder=lambda fields: None):
    fields = [
        ("type", "assistant"),
        ("message", {"role": "assistant", "content": [{"type": "text", "text": text}]}),
        ("session_id", "0b0e4a52-6f3c-4a53-9d0b-3a5f1c2d7e88"),
        ("timestamp_ms", 1790000000000 + index),
    ]
    reorder(fields)
    return json.dumps(dict(fields), separators=(",", ":"), ensure_ascii=False)


def run_bare_relay(agent):
    from aiohttp import web

    from acp_harness.bridge.address import create_listener, print_address

    async def relay_stream(request):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "limit": 2**18}
        body = await request.read()
        response = web.StreamResponse()
        await response.prepare(request)
        child = await asyncio.create_subprocess_exec(agent, **pipes)
        child.stdin.write(body)
        child.stdin.close()
        while block := await child.stdout.read(2**18):
            await response.write(block)
        await child.wait()
        return response

    app = web.Application(client_max_size=2**25)
    app.router.add_post("/v1/chat/completions", relay_stream)
    listener = create_listener(0)
    print_address(listener.getsockname()[1])
    web.run_app(app, sock=listener, print=None)


class Server:
    def __init__(self, process):
        self.pid = process.pid
        self.port = int(process.stdout.readline().rpartition(b":")[2])

    @contextmanager
    def open_response(self, text):
        body = json.dumps({"messages": [{"role": "user", "content": text}], "stream": True})
        headers = {"Content-Type": "application/json", "X-Bridge-Token": TOKEN}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", "/v1/chat/completions", body.encode(), headers)
            yield connection.getresponse()

    def send_request(self, text="go"):
        """Return the seconds to the body's first byte, and the body."""
        start = time.perf_counter()
        with self.open_response(text) as response:
            first = response.read(1)
            return time.perf_counter() - start, first + response.read()

    def request_texts(self, text="go"):
        chunks = map(json.loads, re.findall(rb"data: (\{.*)", self.send_request(text)[1]))
        return [chunk["choices"][0]["delta"].get("content") for chunk in chunks][:-1]

    def time_paced_stream(self, fifo):
        """Acknowledge each chunk; return the elapsed seconds and the server's CPU seconds."""
        process = psutil.Process(self.pid)
        with self.open_response("go") as response, open(fifo, "wb", buffering=0) as agent:
            start, cpu_start = time.perf_counter(), sum(process.cpu_times()[:2])
            for _ in range(LINE_CHUNKS):
                assert response.read1().endswith(b"\n")
                agent.write(b".")
            elapsed, cpu = time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu_start
            response.read()
        return {"elapsed": elapsed, "server CPU": cpu}

    def get_peak_mb(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])
            / 1024
        )


@contextmanager
def run_server(directory, script, *, bare=False, **env):
    agent = directory / "cursor-agent"
    agent.write_text(f"#!/bin/sh\n{script}\n")
    agent.chmod(0o755)
    (directory / "token").write_text(TOKEN)
    env |= {"HOME": str(directory), "PATH": f"{directory}:/usr/bin:/bin"}
    env |= {"PYTHONPATH": str(Path(__file__).parents[2])}
    relay = [sys.executable, __file__, str(agent)]
    command = relay if bare else [*BRIDGE, "serve", "--port=0", "--token-file=token"]
    with subprocess.Popen(command, cwd=directory, env=env, stdout=subprocess.PIPE) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()


def write_events(directory, count):
    """Write `count` text events, each with its keys in another order, and return their texts."""
    generator = random.Random(0)
    texts = [f"{generator.choice(WORDS)}{number % 97 or ''} " for number in range(count)]
    lines = (build_event(text, index, generator.shuffle) for index, text in enumerate(texts))
    (directory / "events").write_text("\n".join(lines) + "\n")
    return texts


def print_rates(title, measures):
    rates = measure_interleaved(measures)
    print_figures(title, rates, unit="chunks/s", against="bare relay", higher_is_better=True)


def measure_bulk_rate(directory):
    texts = write_events(directory, BULK_CHUNKS)
    script = "cat >/dev/null; exec cat events"
    with run_server(directory, script) as bridge, run_server(directory, script, bare=True) as relay:
        assert bridge.request_texts() == texts
        servers = {"bare relay": relay, "cursor-bridge": bridge}
        print_rates(
            f"{BULK_CHUNKS:,} chunks, read in bulk",
            {
                name: lambda server=server: BULK_CHUNKS / time_call(server.send_request)
                for name, server in servers.items()
            },
        )
        memory = {name: server.get_peak_mb() for name, server in servers.items()}
    print_figures("Peak memory over those streams", memory, unit="MB")


def measure_line_rate(directory):
    """The agent sends each line after the client has acknowledged the previous one on a FIFO."""
    write_events(directory, LINE_CHUNKS)
    os.mkfifo(fifo := directory / "acknowledgements")
    script = f"cat >/dev/null; exec {shlex.quote(sys.executable)} -c {shlex.quote(PACED_AGENT)}"
    with run_server(directory, script) as bridge, run_server(directory, script, bare=True) as relay:
        servers = {"bare relay": relay, "cursor-bridge": bridge}
        for clock in ("elapsed", "server CPU"):
            print_rates(
                f"{LINE_CHUNKS:,} chunks, one line a read, by {clock} time",
                {
                    name: lambda server=server, clock=clock: (
                        LINE_CHUNKS / server.time_paced_stream(fifo)[clock]
                    )
                    for name, server in servers.items()
                },
            )


def measure_first_byte(directory):
    script = f"cat >/dev/null; echo {shlex.quote(build_event('Hello'))}"

    def time_agent_alone():
        start = time.perf_counter()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen(directory / "cursor-agent", **pipes) as agent:
            agent.stdout.read(1)
            return (time.perf_counter() - start) * 1000

    with run_server(directory, script) as bridge, run_server(directory, script, bare=True) as relay:
        measures = {
            "the stub agent alone": time_agent_alone,
            "bare relay": lambda: relay.send_request()[0] * 1000,
            "cursor-bridge": lambda: bridge.send_request()[0] * 1000,
        }
        times = measure_interleaved(measures, rounds=200)
    times["added by cursor-bridge"] = times["cursor-bridge"] - times["the stub agent alone"]
    print_figures("Time to the first byte", times, unit="ms")


def measure_pool_gain(directory):
    from acp_fake_agent.shims import build_fake_command

    script, times = f'sleep 1; exec {shlex.join(build_fake_command())} "$@"', {}
    for name, pool in {"print mode": "off", "pool": "on"}.items():
        with run_server(directory, script, CURSOR_ACP_AGENT_POOL=pool) as bridge:
            assert b"cursor-acp error" not in bridge.send_request()[1]
            times[name] = time_call(bridge.send_request) * 1000
    print_figures("Second request, agent starts in 1 s", times, unit="ms", against="print mode")


def measure_load(directory):
    """One stub says its prompt's last word 2,000 times; the other, the prompt's checksum."""
    line = shlex.quote(build_event("%s"))
    with run_server(
        directory, f'read -r _ w; sleep 0.5; yes "$(printf {line} "$w")" | head -2000'
    ) as bridge:
        names, start = [f"n{number}" for number in range(STREAMS)], time.perf_counter()
        with ThreadPoolExecutor(STREAMS) as clients:
            assert list(clients.map(bridge.request_texts, names)) == [
                [name] * 2000 for name in names
            ]
        times = {f"{STREAMS} streams of 2,000 chunks, after 0.5 s": time.perf_counter() - start}
        memory = {f"{STREAMS} streams": bridge.get_peak_mb()}
    with run_server(directory, f'printf {line} "$(cksum)"') as bridge:
        for megabytes in (1, 10):
            text = "".join(f"line {number:>94}\n" for number in range(megabytes * 10_000))
            checksum = subprocess.check_output("cksum", input=f"USER: {text}", text=True).strip()
            start = time.perf_counter()
            assert bridge.request_texts(text) == [checksum]
            times[f"a conversation of {megabytes} MB"] = time.perf_counter() - start
            memory[f"a conversation of {megabytes} MB"] = bridge.get_peak_mb()
    print_figures("Under load, each reply checked", times, unit="s")
    print_figures("Peak memory under load", memory, unit="MB")


if __name__ == "__main__":
    if sys.argv[1:]:
        run_bare_relay(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as temporary:
            for bench in (
                *(measure_line_rate, measure_bulk_rate),
                *(measure_first_byte, measure_pool_gain, measure_load),
            ):
                bench(Path(temporary))
