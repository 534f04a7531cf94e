"""Start, exit and termination of a child process."""

import asyncio
import os
import signal
import stat
import subprocess
import sys

import pytest

from acp_harness import SpawnError
from acp_harness.transport.process import Process
from tests.support.processes import TIMEOUT_SECONDS, is_running, wait_until_async


async def read_all(process):
    return b"".join([block async for block in iter_blocks(process)])


async def iter_blocks(process):
    while block := await process.read():
        yield block


async def test_large_input_round_trips_through_the_pipes():
    process = await Process.start_process(["cat"])
    process.write(b"x" * 3_000_000)
    reading = asyncio.create_task(read_all(process))
    await process.drain()
    assert stat.S_ISFIFO(os.fstat(process.input_descriptor).st_mode)
    process.close_stdin()
    assert process.input_descriptor == -1
    assert len(await reading) == 3_000_000
    assert await process.close() == await process.close() == 0
    process.write(b"dropped")
    assert await process.read() == b""


async def test_output_ends_at_child_exit_while_a_grandchild_writes():
    process = await Process.start_process(["sh", "-c", "echo first; yes & exit 4"])
    async with asyncio.timeout(TIMEOUT_SECONDS):
        async for _ in iter_blocks(process):
            await asyncio.sleep(0.01)
    assert await process.close() == 4


async def test_full_stdin_pipe_does_not_block_close():
    process = await Process.start_process(["sleep", "100"])
    process.write(b"x" * 3_000_000)
    assert await process.wait(0.01) is None
    assert await process.close(eof_grace=0) == -signal.SIGTERM
    await process.drain()


async def test_cancelled_close_sends_sigkill():
    process = await Process.start_process(["sleep", "100"])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(process.close(eof_grace=100), 0.01)
    assert await process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL


async def test_each_cause_of_a_failed_start_is_named(tmp_path):
    (tmp_path / "plain").write_text("")
    (tmp_path / "script").write_text("#!/no/such/python\n")
    (tmp_path / "script").chmod(0o755)
    for command, cwd, cause in [
        ([], None, "the command is empty"),
        (["sh"], tmp_path / "absent", "no such directory"),
        (["sh", "\0"], None, "null byte"),
        ([tmp_path / "plain"], None, "Permission denied"),
        ([tmp_path / "script"], None, "its interpreter is missing"),
    ]:
        with pytest.raises(SpawnError, match=cause):
            await Process.start_process(command, cwd=cwd)


async def test_relative_executable_is_resolved_in_the_parent_directory(tmp_path, monkeypatch):
    (tmp_path / "my é").symlink_to("/bin/sh")
    monkeypatch.chdir(tmp_path)
    process = await Process.start_process(["./my é", "-c", "pwd"], cwd="/")
    assert await read_all(process) == b"/\n"
    await process.close()


async def test_process_group_ends_when_the_parent_is_killed():
    program = (
        "import asyncio; from acp_harness.transport.process import Process\n"
        "async def main():\n"
        "    child = await Process.start_process(['sh', '-c', 'sleep 100 & echo $$ $!; wait'])\n"
        "    print((await child.read()).decode(), flush=True)\n"
        "    await child.wait()\n"
        "asyncio.run(main())"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        pids = list(map(int, parent.stdout.readline().split()))
        assert [is_running(pid) for pid in pids] == [True, True]
        parent.kill()
    await wait_until_async(lambda: not any(map(is_running, pids)))
