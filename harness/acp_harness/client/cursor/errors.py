"""The exceptions of pycursor-acp's API, and the mapping from the client's exceptions."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from acp_harness.client import errors
from acp_harness.client.results import PromptResult


class CursorAcpError(Exception):
    """Base of the errors of `CursorAcpClient`. The attributes are set where they apply."""

    code: int | None = None
    message: str | None = None
    data: Any = None
    exit_status: int | None = None
    stderr: str | None = None


class CursorAcpApiKeyError(CursorAcpError):
    """The API key is not a string, or is blank."""


class CursorAcpCliNotFoundError(CursorAcpError):
    """Cursor's program was not found."""


class CursorAcpSpawnError(CursorAcpError):
    """The system refused to start the program."""


class CursorAcpAuthError(CursorAcpError):
    """`initialize` or `authenticate` failed."""


class CursorAcpSessionError(CursorAcpError):
    """A `session/*` call was answered with an error."""


class CursorAcpTurnError(CursorAcpSessionError):
    """The turn ended with one of Cursor's failure notices. `result` holds what came before it."""

    result: PromptResult


class CursorAcpProtocolError(CursorAcpError):
    """Another request failed, the agent exited, or its response is invalid."""


class CursorAcpTimeoutError(CursorAcpError):
    """The agent did not answer in time."""


CursorAcpCancelledError = asyncio.CancelledError
"""Not a subclass: `asyncio.timeout` in Python 3.11 does not recognize one, and `except Exception`
would catch one that derived from `CursorAcpError`.
"""


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert a `ClientError` to the corresponding `CursorAcpError`."""
    try:
        yield
    except errors.ClientError as error:
        error_class = _select_error_class(error)
        prefix = "request timed out: " if error_class is CursorAcpTimeoutError else ""
        translated = error_class(f"{prefix}{error}")
        for name in ("code", "message", "data", "exit_status", "stderr"):
            setattr(translated, name, getattr(error, name, None))
        raise translated from error


def _select_error_class(error: errors.ClientError) -> type[CursorAcpError]:
    if isinstance(error, errors.AgentError):
        login_failed = isinstance(error.__cause__, errors.AgentError | errors.AgentTimeoutError)
        if login_failed or error.method in ("initialize", "authenticate"):
            return CursorAcpAuthError
        if error.method.startswith("session/"):
            return CursorAcpSessionError
    return _ERROR_CLASSES.get(type(error), CursorAcpProtocolError)


_ERROR_CLASSES: dict[type[Exception], type[CursorAcpError]] = {
    errors.ProgramNotFoundError: CursorAcpCliNotFoundError,
    errors.SpawnError: CursorAcpSpawnError,
    errors.AgentTimeoutError: CursorAcpTimeoutError,
}
