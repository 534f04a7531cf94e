"""Updates a second through our client, pycursor-acp and the official Python SDK, on one agent.

Each client hands every update to its user, or collects the text. Ours also validates and checks
every message. Rates are by the client's CPU time or, with `--wall`, by the wall clock. Other
arguments select workloads by their key in `WORKLOADS`, and leave out the SDK, memory and start-up.
"""

import asyncio
import resource
import sys
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cursor_acp

import acp_harness
from tests.bench.flood_agent import SESSION_ID
from tests.bench.measure import measure_interleaved, print_figures, time_command

AGENT = [sys.executable, "-S", str(Path(__file__).with_name("flood_agent.py"))]
SDK, PYCURSOR, PROMPT, STREAM = "official SDK", "pycursor-acp", "session.prompt", "session.stream"
CLOCK = time.perf_counter if "--wall" in sys.argv else time.process_time
SDK_WORK_SHARE = 0.05


class Workload(NamedTuple):
    title: str
    prompt: str
    update_count: int
    turn_count: int = 1


WORKLOADS = {
    "text": Workload("Reply text", "text {}", 10_000),
    "non-ascii": Workload("Reply text with no ASCII", "non-ascii {}", 10_000),
    "writes": Workload("Reply text, one write for each chunk", "text {} writes", 10_000),
    "paced": Workload("Reply text, one read for each chunk", "text {} reads", 300),
    "large": Workload("Chunks of 10 kB", "large {}", 500),
    "stamped": Workload("Chunks that each have another _meta", "stamped {}", 10_000),
    "mixed": Workload("Thoughts, text and tool calls", "mixed {}", 10_000),
    "claude": Workload("Tool calls in Claude's shape", "claude {}", 5_000),
    "codex": Workload("Tool calls in Codex's shape", "codex {}", 5_000),
    "opencode": Workload("Tool calls in OpenCode's shape", "opencode {}", 5_000),
    "gemini": Workload("Tool calls in Gemini's shape", "gemini {}", 5_000),
    "short": Workload("Turns of 20 chunks", "text {}", 20, 200),
    "shortest": Workload("Turns of one chunk", "text {}", 1, 400),
}
STARTUP_PROGRAMS = {
    SDK: """import acp
async def main():
    async with acp.spawn_agent_process(object(), *AGENT) as (sdk, _):
        await sdk.initialize(protocol_version=1)
        await sdk.new_session(cwd="/", mcp_servers=[])""",
    PYCURSOR: """from cursor_acp import CursorAcpClient
async def main():
    async with CursorAcpClient("key", ".", cli_executable=AGENT[0], acp_argv=AGENT[1:]):
        pass""",
    "Client": """from acp_harness import Client
async def main():
    async with Client(AGENT) as client:
        await client.new_session()""",
}


class UpdateCounter:
    def __init__(self):
        self.count = 0

    async def session_update(self, *_, **__):
        self.count += 1

    def pop_count(self):
        count, self.count = self.count, 0
        return count


async def connect_sdk(stack):
    """Return a function that runs a turn and returns the number of updates."""
    import acp.schema

    counter = UpdateCounter()
    sdk, _ = await stack.enter_async_context(acp.spawn_agent_process(counter, *AGENT))
    await sdk.initialize(protocol_version=1)
    await sdk.new_session(cwd="/", mcp_servers=[])

    async def run_turn(prompt):
        blocks = [acp.schema.TextContentBlock(text=prompt)]
        result = await sdk.prompt(session_id=SESSION_ID, prompt=blocks)
        while counter.count < result.field_meta["updates"]:
            await asyncio.sleep(0)
        return counter.pop_count()

    return run_turn


async def connect_cursor_client(stack, module):
    """Like `connect_sdk`, for the `CursorAcpClient` of `module`."""
    counter = UpdateCounter()
    options = {"cli_executable": AGENT[0], "acp_argv": AGENT[1:]}
    client = module.CursorAcpClient("key", ".", on_notification=counter.session_update, **options)
    await stack.enter_async_context(client)

    async def run_turn(prompt):
        await client.prompt(prompt)
        return counter.pop_count()

    return run_turn


async def prompt_session(session, prompt):
    return (await session.prompt(prompt))["_meta"]["updates"]


async def stream_session(session, prompt):
    count = 0
    async for _ in session.stream(prompt):
        count += 1
    return count


async def measure_rate(client, run_turn, workload, work_share=1):
    """Return updates a second. The time includes reading the findings of `client`."""
    turn_count, update_count = workload.turn_count, workload.update_count
    if turn_count > 1:
        turn_count = round(turn_count * work_share)
    else:
        update_count = round(update_count * work_share)
    prompt, start = workload.prompt.format(update_count), CLOCK()
    total = sum([await run_turn(prompt) for _ in range(turn_count)])
    assert not client.findings, client.findings
    return total / (CLOCK() - start)


async def report_memory(client, run_turn):
    peaks = {}
    for name, workload in {
        "after 100,000 updates": WORKLOADS["mixed"]._replace(update_count=100_000),
        "after 1,000,000 more": WORKLOADS["mixed"]._replace(update_count=1_000_000),
        "after 5,000 short turns": WORKLOADS["short"]._replace(turn_count=5_000),
    }.items():
        await measure_rate(client, run_turn, workload)
        peaks[name] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print_figures(f"Peak memory of this process, through {STREAM}", peaks, unit="MB")


def report_startup():
    def measure_milliseconds(source):
        program = f"import asyncio\nAGENT = {AGENT!r}\n{source}\nasyncio.run(main())"
        return time_command([sys.executable, "-c", program])[0] * 1000

    measures = {name: partial(measure_milliseconds, one) for name, one in STARTUP_PROGRAMS.items()}
    title = "A program that imports, opens a session and exits"
    print_figures(title, measure_interleaved(measures, rounds=3), unit="ms", against=PYCURSOR)


def report_rates(runner, client, contenders, workloads):
    def measure_contender(name, workload):
        work_share = SDK_WORK_SHARE if name == SDK else 1
        return runner.run(measure_rate(client, contenders[name], workload, work_share))

    print(f"\nThousands of updates a second, and the ratio to {PYCURSOR}")
    print(" " * 38 + "".join(f"{name:>17}" for name in contenders))
    ratios = []
    for workload in workloads:
        rates = measure_interleaved(
            {name: partial(measure_contender, name, workload) for name in contenders}
        )
        cells = (f"{rate / 1000:10.1f} {rate / rates[PYCURSOR]:5.2f}x" for rate in rates.values())
        print(f"{workload.title:<38}{''.join(cells)}", flush=True)
        ratios += [
            (rates[name] / rates[PYCURSOR], name, workload.title) for name in (PROMPT, STREAM)
        ]
    for label, (ratio, name, title) in {"Worst": min(ratios), "Best": max(ratios)}.items():
        print(f"{label}: {ratio:.2f}x, {name}, {title}")


def main():
    selected = [WORKLOADS[key] for key in sys.argv if key in WORKLOADS]
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        client = runner.run(stack.enter_async_context(acp_harness.Client(AGENT)))
        session = runner.run(client.new_session())
        contenders = {
            PYCURSOR: runner.run(connect_cursor_client(stack, cursor_acp)),
            PROMPT: partial(prompt_session, session),
            STREAM: partial(stream_session, session),
            "CursorAcpClient": runner.run(connect_cursor_client(stack, acp_harness)),
        }
        if not selected:
            runner.run(report_memory(client, contenders[STREAM]))
            contenders[SDK] = runner.run(connect_sdk(stack))
        report_rates(runner, client, contenders, selected or WORKLOADS.values())
        runner.run(stack.aclose())
    if not selected:
        report_startup()


if __name__ == "__main__":
    main()
