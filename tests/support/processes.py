"""Polling and process helpers for all tests."""

import asyncio
import os
import time

import psutil

TIMEOUT_SECONDS = 30
POLL_INTERVAL_SECONDS = 0.01


def wait_until(predicate):
    """Return the first true value of `predicate()`; fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"{predicate} stayed false for {TIMEOUT_SECONDS} s"
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


async def wait_until_async(predicate):
    """Like `wait_until`, but the event loop keeps running between polls."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (value := predicate()):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
    return value


def get_worker_count():
    """Exceed the number of cores, since a test also waits for timers, the disk and processes."""
    return (os.cpu_count() or 1) * 3 // 2


def is_running(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
