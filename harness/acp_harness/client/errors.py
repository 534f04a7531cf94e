"""The client's exceptions. Each message is one line that names the cause."""

import json
from typing import Any

from acp_harness.printable import escape_text
from acp_harness.transport.errors import ClientError as ClientError
from acp_harness.transport.errors import ProgramNotFoundError as ProgramNotFoundError
from acp_harness.transport.errors import SpawnError as SpawnError
from acp_harness.transport.errors import describe_exit, format_tail
from acp_harness.wire.jsonrpc import RpcError


class ProtocolError(ClientError):
    """The agent sent a message from which the client cannot continue."""


class UnsupportedError(ClientError):
    """The agent did not advertise the required capability. No request was sent."""


class ClientClosedError(ClientError):
    """The client is not running, or the session has been closed."""


class AgentTimeoutError(ClientError, TimeoutError):
    """The agent did not respond within the timeout."""


class AgentError(ClientError, RpcError):
    """The agent responded to `method` with an error: `code`, `message` and `data`."""

    def __init__(self, code: int, message: str, data: Any = None, method: str = "") -> None:
        super().__init__(code, message, data)
        self.method = method

    def __str__(self) -> str:
        return f"{self.method} failed (code={self.code}): {self.reason}"

    @property
    def reason(self) -> str:
        """`message`, which is often generic, followed by the details in `data`."""
        data = self.data
        if isinstance(data, dict):
            data = data.get("message") or data.get("details") or data
        if data and not isinstance(data, str):
            data = json.dumps(data, ensure_ascii=False)
        return escape_text(f"{self.message}: {data}" if data else self.message, limit=600)


class AuthRequiredError(AgentError):
    """The agent requires a login (error -32000)."""

    login_error = ""
    """The reason why the automatic login failed, if there was one."""

    def __str__(self) -> str:
        login_error = f" ({self.login_error})" if self.login_error else ""
        return f"the agent is not logged in: {super().__str__()}{login_error}"


class AgentDiedError(ClientError):
    """The agent exited or closed its output.

    `exit_status` is negative for a signal, and None if the process was still running. `stderr` is
    the end of its stderr.
    """

    def __init__(self, exit_status: int | None, stderr: str = "") -> None:
        super().__init__(exit_status, stderr)
        self.exit_status = exit_status
        self.stderr = stderr

    def __str__(self) -> str:
        return f"the agent {describe_exit(self.exit_status)}{format_tail('stderr', self.stderr)}"


class ConnectionLostError(AgentDiedError):
    """The connection to a remote agent was refused or has ended. `reason` is a verb phrase."""

    def __init__(self, reason: str) -> None:
        super().__init__(None)
        self.args, self.reason = (reason,), reason

    def __str__(self) -> str:
        return f"the agent {self.reason}"
