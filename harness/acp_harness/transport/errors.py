"""Errors from starting a process, and formatting of its exit status and output for messages."""

import signal

from acp_harness.printable import escape_text


class ClientError(Exception):
    """Base class of the errors that the client and its transports raise."""


class SpawnError(ClientError):
    """The operating system could not start a program."""


class ProgramNotFoundError(SpawnError):
    """The executable does not exist."""


class MissingExtraError(SpawnError):
    """The transport needs an optional dependency that is not installed."""


def describe_exit(status: int | None) -> str:
    """Return a verb phrase for an exit `status`: negative for a signal, None if there is none."""
    if status is None:
        return "closed its output"
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {get_signal_name(-status)}"


def get_signal_name(number: int) -> str:
    """Return a name such as `SIGKILL`, or `signal 35` for a real-time signal."""
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def format_tail(stream_name: str, text: str, limit: int = 600) -> str:
    """Return a one-line clause with the last `limit` characters of `text`; empty if it is blank."""
    joined = " | ".join(filter(None, map(str.strip, text.splitlines())))
    ellipsis = "…" if len(joined) > limit else ""
    return f"; its {stream_name} ends: {ellipsis}{escape_text(joined[-limit:])}" if joined else ""
