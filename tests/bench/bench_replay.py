"""One replayed `acp_agent` test beside one vcrpy test with the same reply, both run by pytest.

A test's time runs from the start of its setup to the end of its teardown. The kinds of test
alternate in one pytest process, and each has a cassette file of its own.
"""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from acp_fake_agent.shims import build_fake_command
from tests.bench.measure import print_figures

TEST_COUNT = int(os.environ.get("TEST_COUNT", "40"))
CHUNK_COUNTS = {"small": 20, "large": 2000}
KINDS = {
    "vcrpy": "vcrpy, with requests",
    "memory": "acp_agent",
    "process": "acp_cassette and a client's own process",
}
CONFTEST = """
import json, resource, time, pytest
SAMPLES = {}

def read_clocks():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    starts = read_clocks()
    result = yield
    for clock, start, end in zip(("elapsed", "CPU"), starts, read_clocks()):
        SAMPLES.setdefault(clock, {}).setdefault(item.originalname, []).append(end - start)
    return result

def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.callspec.params["index"])

def pytest_sessionfinish():
    with open("samples.json", "w") as file:
        json.dump(SAMPLES, file)
"""
TESTS = """
import json, os, pathlib, pytest, requests, vcr
from acp_conformance.plugin.api import BlockingClient

pytestmark = pytest.mark.parametrize("index", range(int(os.environ["TEST_COUNT"])))
EXPECTED = pathlib.Path("reply.txt").read_text()

def test_vcrpy(index):
    with vcr.use_cassette(f"cassettes/test_it/test_vcrpy-{index}.yaml"):
        response = requests.post(os.environ["URL"], json={"prompt": "Review this."})
    events = [json.loads(line[6:]) for line in response.text.split("\\n\\n") if line]
    assert "".join(event["choices"][0]["delta"]["content"] for event in events) == EXPECTED

def test_memory(acp_agent, index):
    assert acp_agent.prompt("Review this.").text == EXPECTED

def test_process(acp_cassette, tmp_path, index):
    with BlockingClient(["agent", "acp"], cwd=tmp_path, transcript=True) as client:
        client.start()
        assert client.prompt("Review this.").text == EXPECTED
"""


def create_model_server(chunks):
    """Return a server that streams `chunks` as a chat completion does."""
    events = ({"choices": [{"index": 0, "delta": {"content": chunk}}]} for chunk in chunks)
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def run_pytest(directory, url, test_count, *options):
    variables = {"URL": url, "TEST_COUNT": str(test_count), "no_proxy": "127.0.0.1"}
    env = os.environ | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-pacp_conformance.plugin", *options]
    result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def measure_tests(directory, chunk_count):
    """Record each kind of test once, replay it `TEST_COUNT` times, and return seconds by clock."""
    chunks = [f"word{index} " for index in range(chunk_count)]
    scenario = json.dumps({"steps": [{"stream": chunks}]})
    files = {"conftest.py": CONFTEST, "test_it.py": TESTS, "scenario.json": scenario}
    for name, text in (files | {"reply.txt": "".join(chunks)}).items():
        (directory / name).write_text(text)
    agent = shlex.join(build_fake_command("--scenario", directory / "scenario.json", "acp"))
    with create_model_server(chunks) as server:
        url = f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run_pytest(directory, url, 1, "--acp-record", "--acp-agent", agent)
        server.shutdown()
    for path in list((directory / "cassettes/test_it").iterdir()):
        for index in range(1, TEST_COUNT):
            shutil.copy(path, path.with_name(path.name.replace("-0.", f"-{index}.")))
    run_pytest(directory, url, TEST_COUNT)
    return json.loads((directory / "samples.json").read_text())


def main():
    for size, chunk_count in CHUNK_COUNTS.items():
        with tempfile.TemporaryDirectory() as directory:
            samples_by_clock = measure_tests(Path(directory), chunk_count)
        for clock, samples in samples_by_clock.items():
            figures = {
                name: statistics.median(samples[f"test_{kind}"]) * 1000
                for kind, name in KINDS.items()
            }
            title = f"One replayed test, {size} reply of {chunk_count} chunks, median {clock} time"
            print_figures(title, figures, unit="ms", against=KINDS["vcrpy"])


if __name__ == "__main__":
    main()
