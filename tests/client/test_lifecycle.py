"""Start, exit and termination of the agent process."""

import asyncio

import pytest

from acp_harness import AgentDiedError, Client, ClientClosedError
from tests.support.processes import is_running, wait_until_async


@pytest.mark.parametrize("grandchild", ["", "os.fork() or time.sleep(100)"])
async def test_agent_exit_fails_pending_and_later_requests(open_session, grandchild):
    client, session = await open_session(f"""
        def session_prompt(call):
            read_call("_open")
            {grandchild}
            write(encode_chunk("partial"), b'{{"cut')
            print("model refused", file=sys.stderr, flush=True)
            os._exit(3)
    """)
    received = []
    session.listener = received.extend
    calls = session.prompt("go"), client.request("_open")
    failures = await asyncio.gather(*calls, return_exceptions=True)
    failures += await asyncio.gather(client.new_session(), return_exceptions=True)
    for failure in failures:
        assert isinstance(failure, AgentDiedError)
        assert (failure.exit_status, failure.stderr) == (3, "model refused\n")
        assert str(failure) == "the agent exited with status 3; its stderr ends: model refused"
    assert [update.text for update in received] == ["partial"]
    assert not client.alive


@pytest.mark.parametrize(
    ("end", "cause"),
    [("os.kill(os.getpid(), 9)", "was ended by SIGKILL"), ("os.close(1)", "closed its output")],
)
async def test_signal_and_closed_stdout_are_reported(open_session, end, cause):
    client, session = await open_session(f"def session_prompt(call): {end}; time.sleep(100)")
    with pytest.raises(AgentDiedError, match=cause):
        await session.prompt("go")
    await wait_until_async(lambda: client.process.returncode is not None)


async def test_close_kills_a_grandchild_that_ignores_sigterm(stub_command):
    command = stub_command("""
        import atexit, signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        atexit.register(time.sleep, 100)
        def _pid(call): return os.getpid()
    """)
    async with Client(["sh", "-c", '"$@"; true', "sh", *command], grace=(0.1, 0.1)) as client:
        pid = await client.request("_pid")
        await client.start()
        assert pid != client.process.pid
    await wait_until_async(lambda: not is_running(pid))
    with pytest.raises(ClientClosedError):
        await client.start()


async def test_close_during_start_ends_the_process(stub_command):
    client = Client(stub_command())
    starting = asyncio.create_task(client.start())
    await asyncio.sleep(0)
    await client.close()
    with pytest.raises(ClientClosedError):
        await starting
    assert client.process.returncode is not None
