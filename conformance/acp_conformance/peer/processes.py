"""Terminates a process together with every process that it started."""

import os
import signal
import time
from contextlib import suppress

import psutil

TERMINATION_GRACE_SECONDS = 2.0
"""The time that a process has to exit after SIGTERM."""


def terminate_process_tree(pid: int) -> None:
    """Terminate `pid` (unless it is this process), its descendants and the groups that they lead.

    Subjects run in their own process groups, so no single signal reaches all of them.
    """
    processes = _suspend_process_tree(pid)
    groups = [process.pid for process in processes if _is_group_leader(process)]
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
            process.resume()
    _signal_groups(groups, signal.SIGTERM)
    # Not `psutil.wait_procs`: it waits for dead orphans, which a container may never reap.
    deadline = time.monotonic() + TERMINATION_GRACE_SECONDS
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    _signal_groups(groups, signal.SIGKILL)


def _suspend_process_tree(pid: int) -> list[psutil.Process]:
    """Suspend each parent before listing its children, so that it cannot fork unnoticed."""
    processes: list[psutil.Process] = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        processes = root.children() if pid == os.getpid() else [root]
    for process in processes:
        with suppress(psutil.Error):
            process.suspend()
            processes.extend(process.children())
    return processes


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_group_leader(process: psutil.Process) -> bool:
    with suppress(OSError):
        return os.getpgid(process.pid) == process.pid
    return False


def _signal_groups(groups: list[int], signal_number: int) -> None:
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal_number)
