"""`cursorloop`: overhead per turn, peak memory of long runs, and command latency."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from acp_fake_agent.shims import build_fake_command
from tests.bench.measure import measure_interleaved, print_figures, time_command

PLAN = "".join(f"- [ ] Item {number}\n" for number in range(20))
WORDS = "Some words of an answer, as a model would write them.\n"

# The agent is a child, so the parent's own figures must come from the parent.
MEASURED = """
import atexit, json, sys, time
def report():
    status = dict(line.split(":") for line in open("/proc/self/status"))
    json.dump([time.process_time(), int(status["VmHWM"].split()[0]) / 1024], open("own.json", "w"))
atexit.register(report)
from acp_harness.loop.cli import main
main()
"""


def measure_run(workspace, turns, **scenario):
    """Wall-clock seconds, and the loop's own CPU seconds and peak MB."""
    (workspace / "scenario.json").write_text(json.dumps(scenario))
    agent = shlex.join([*build_fake_command("--scenario", "scenario.json"), "acp"])
    flags = ["--plan=plan.md", f"--agent={agent}", f"--max-turns={turns}", "--turn-cost=0.01"]
    flags.append("--max-idle-turns=0")
    env = {"PATH": os.environ["PATH"], "HOME": str(workspace), "CURSOR_API_KEY": "a-key-0123456789"}
    command = [sys.executable, "-c", MEASURED, "run", *flags]
    wall, _ = time_command(command, status=1, cwd=workspace, env=env, stderr=subprocess.DEVNULL)
    meta = json.loads(subprocess.check_output(["cursorloop", "status"], cwd=workspace))
    assert (meta["reason"], meta["turns_spent"]) == ("max_turns", turns), meta
    return wall, *json.loads((workspace / "own.json").read_text())


def benchmark_turn_overhead(workspace):
    steps = [{"stream": 20}, {"tool": "Build"}, {"usage": {"cost": 1}}]
    few, many = (measure_run(workspace, count, steps=steps) for count in (100, 10_000))
    wall, cpu = (
        (long - short) / 9900 * 1000 for short, long in zip(few[:2], many[:2], strict=True)
    )
    figures = {"own CPU time": cpu, "wall clock, with the fake and the disk": wall}
    print_figures(
        "A turn of 20 chunks, a tool call and a cost report (goal: under 5 ms)", figures, unit="ms"
    )
    print_figures("Peak memory", {"100 turns": few[2], "10,000 turns": many[2]}, unit="MB")


def benchmark_long_turn(workspace):
    chunk = WORDS * 75
    results = {
        f"{megabytes} MB turn": measure_run(
            workspace,
            1,
            steps=[{"stream": {"chunks": [chunk], "repeat": megabytes * 10**6 // len(chunk)}}],
        )
        for megabytes in (10, 100)
    }
    print_figures("Peak memory", {name: result[2] for name, result in results.items()}, unit="MB")
    print_figures("Own CPU time", {name: result[1] for name, result in results.items()}, unit="s")


def benchmark_startup(workspace):
    commands = {"python -c pass": [sys.executable, "-c", "pass"]}
    commands |= {f"cursorloop {word}": ["cursorloop", word] for word in ("--help", "status")}
    measures = {
        name: lambda command=command: time_command(command, cwd=workspace)[0] * 1000
        for name, command in commands.items()
    }
    print_figures(
        "Time to answer (goal: under 200 ms)", measure_interleaved(measures, rounds=9), unit="ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "plan.md").write_text(PLAN)
        for benchmark in (benchmark_turn_overhead, benchmark_long_turn, benchmark_startup):
            benchmark(Path(directory))
