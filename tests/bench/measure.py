"""Timing, peak memory and table output for the benchmarks."""

import os
import statistics
import subprocess
import time


def time_call(action):
    """Return the wall-clock seconds of one call of `action`."""
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_interleaved(measures, *, rounds=5):
    """Return the median of each named measure. Rounds are interleaved to spread noise evenly."""
    samples = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def time_command(command, *, status=0, **options):
    """Run `command` with stdout discarded; return wall-clock seconds and peak memory in MB."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | options
    start = time.perf_counter()
    child = subprocess.Popen(command, **options)
    _, wait_status, usage = os.wait4(child.pid, 0)
    elapsed_seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(wait_status)
    if status is not None and child.returncode != status:
        raise subprocess.CalledProcessError(child.returncode, command)
    return elapsed_seconds, usage.ru_maxrss / 1024


def print_figures(title, figures, *, unit, against=None, higher_is_better=False):
    """Print `figures`, each with its improvement factor over the one named `against`."""
    print(f"\n{title}")
    for name, value in figures.items():
        line = f"  {name:<44}{value:>14,.{0 if value >= 1000 else 2}f} {unit}"
        if against and name != against:
            ratio = value / figures[against] if higher_is_better else figures[against] / value
            line += f"   {ratio:.2f}x {against}"
        print(line, flush=True)
