"""The process that the client starts. It forwards signals and exits with the agent's status."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from acp_fake_agent.runtime.errors import UsageError

TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_FORWARDED_SIGNALS = (
    *TERMINATION_SIGNALS,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGWINCH,
    signal.SIGALRM,
)
_FAILURE_STATUS = 2


class SupervisorChannel:
    """The worker's pipes to the supervisor.

    `signal_descriptor` yields one byte per signal, and EOF if the supervisor is killed.
    """

    def __init__(self, signals: int, status: int) -> None:
        self.signal_descriptor = signals
        self._status_descriptor: int | None = status

    def release_client(self, status: int) -> None:
        """Close the client's pipes and make the supervisor exit with `status`."""
        if self._status_descriptor is not None:
            redirect_to_devnull(0, 1, 2)
            with suppress(BrokenPipeError):
                os.write(self._status_descriptor, b"%d" % status)
            self._status_descriptor = None


def redirect_to_devnull(*descriptors: int) -> None:
    """Redirect `descriptors` to /dev/null, so that no new file reuses their numbers."""
    devnull = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(devnull, descriptor)
    os.close(devnull)


def run_detached(worker: Callable[[SupervisorChannel], int]) -> int:
    """Run `worker` outside this process group and process tree, and return its exit status."""
    signal_reader, signal_writer = os.pipe()
    status_reader, status_writer = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED_SIGNALS)
    if (intermediate_pid := os.fork()) == 0:
        os.close(signal_writer)
        os.close(status_reader)
        os.setsid()
        if os.fork():
            os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _run_worker(worker, SupervisorChannel(signal_reader, status_writer))
    os.close(status_writer)
    redirect_to_devnull(0, 1)
    for signal_number in _FORWARDED_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(
                signal_number,
                lambda signal_number, _: os.write(signal_writer, bytes([signal_number])),
            )
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    with suppress(ChildProcessError):
        os.waitpid(intermediate_pid, 0)
    return int(os.read(status_reader, 16) or _FAILURE_STATUS)


def _run_worker(worker: Callable[[SupervisorChannel], int], channel: SupervisorChannel) -> NoReturn:
    status = _FAILURE_STATUS
    try:
        status = worker(channel)
    except (OSError, UsageError) as error:
        print(f"acp-fake-agent: nothing was recorded: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        channel.release_client(status)
        os._exit(0)  # A fork must not unwind into its parent's code.
