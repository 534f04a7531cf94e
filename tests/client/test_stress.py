"""The client in a subprocess: many agents, SIGINT and resource limits."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support.processes import TIMEOUT_SECONDS, is_running, wait_until_async

PROGRAM_TEMPLATE = """
import asyncio, json, os, resource, sys
from acp_harness import *
AGENT = sys.argv[1:]
async def main():
{}
try:
    asyncio.run(main())
except KeyboardInterrupt:
    sys.exit(130)
"""
# Answers initialize, session/new and one prompt, and costs next to nothing to start.
RESULTS = [{"protocolVersion": 1}, {"sessionId": "s"}, {"stopReason": "end_turn"}]
SHELL_AGENT = "".join(
    f"read _; echo '{json.dumps({'jsonrpc': '2.0', 'id': id, 'result': result})}'; "
    for id, result in enumerate(RESULTS, 1)
)


def build_command(body, agent):
    source = PROGRAM_TEMPLATE.format(textwrap.indent(textwrap.dedent(body), " "))
    return [sys.executable, "-W", "error", "-c", source, *agent]


def run_for_json(body, agent, **options):
    done = subprocess.run(build_command(body, agent), capture_output=True, check=False, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def test_200_agents_at_once_leave_no_descriptor_or_child():
    body = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        before, everyone = len(os.listdir("/dev/fd")), asyncio.Barrier(200)
        async def one():
            async with Client(AGENT) as client:
                session = await client.new_session()
                await everyone.wait()
                return (await session.prompt("go")).ok
        good = sum(await asyncio.gather(*(one() for _ in range(200))))
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            print([good, len(os.listdir("/dev/fd")) - before])
    """
    assert run_for_json(body, ["sh", "-c", f"{SHELL_AGENT} read _"]) == [200, 0]


@pytest.mark.parametrize(("presses", "grace"), [(1, 0.05), (2, 1000)])
async def test_ctrl_c_cancels_the_turn_and_ends_agent_and_terminals(stub_command, presses, grace):
    stubborn_command = stub_command("""
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        def session_prompt(call):
            terminal = call_client("terminal/create", command="echo $$; exec sleep 1000")
            while not (pid := call_client("terminal/output", **terminal)["output"]):
                pass
            write(encode_chunk(f"{os.getpid()} {pid}"))
            read_call("session/cancel")
            sys.stdin.buffer.read()
            print("cancelled", file=sys.stderr, flush=True)
            time.sleep(1000)
    """)
    body = f"""
        import warnings  # A second Ctrl-C may land inside asyncio as it closes a pipe.
        warnings.simplefilter("{"ignore" if presses == 2 else "error"}", ResourceWarning)
        async with Client(AGENT, terminals=True, grace=({grace}, 1), stderr=1) as client:
            async for update in (await client.new_session()).stream("go"):
                print(update.text, end="", flush=True)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(build_command(body, stubborn_command), **pipes) as user:
        pids = list(map(int, user.stdout.readline().split()))
        user.send_signal(signal.SIGINT)
        if presses == 2:
            assert user.stdout.readline() == "cancelled\n"
            user.send_signal(signal.SIGINT)
        assert (user.communicate(timeout=TIMEOUT_SECONDS)[1], user.returncode) == ("", 130)
    assert len(pids) == 2
    await wait_until_async(lambda: not any(map(is_running, pids)))


def test_write_over_the_file_size_limit_keeps_the_old_file(stub_command, tmp_path):
    (tmp_path / "a").write_text("old")
    writer = stub_command("""
        def session_prompt(call):
            return report_json(
                call_client("fs/write_text_file", path=os.path.abspath("a"), content="x" * 9000)
            )
    """)
    body = """
        async with Client(AGENT, files=True) as client:
            session = await client.new_session()
            usual = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
            print((await session.prompt("go")).text)
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    """
    assert run_for_json(body, writer, cwd=tmp_path) == -32603
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_non_ascii_paths_work_in_the_c_locale_without_home(stub_command, tmp_path):
    directory = tmp_path / "my näme 界"
    directory.mkdir()
    worker = stub_command("""
        def session_prompt(call):
            path = os.path.abspath("é 🙂.txt")
            call_client("fs/write_text_file", path=path, content="né")
            terminal = call_client("terminal/create", command="cat", args=[path])
            call_client("terminal/wait_for_exit", **terminal)
            shown = call_client("terminal/output", **terminal)["output"]
            return report_json([call_client("fs/read_text_file", path=path)["content"], shown])
    """)
    body = """
        async with Client(AGENT, files=True, terminals=True) as client:
            print((await (await client.new_session()).prompt("é")).text)
    """
    env = os.environ | {"LANG": "C", "LC_ALL": "C", "HOME": os.devnull}
    assert run_for_json(body, worker, cwd=directory, env=env) == ["né", "né"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_an_endless_line_is_refused_within_a_cap_on_memory(stub_command):
    body = """
        async with Client(AGENT) as client:
            session = await client.new_session()
            with open("/proc/self/statm") as sizes:
                cap = int(sizes.read().split()[0]) * resource.getpagesize() + 200 * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
            try:
                await session.prompt("go")
            except ProtocolError as refusal:
                print(json.dumps(str(refusal)))
    """
    flood = stub_command("def session_prompt(call):\n    while True: write(b'x' * 2**20)")
    assert run_for_json(body, flood).endswith("a line is longer than the limit of 64 MiB")
