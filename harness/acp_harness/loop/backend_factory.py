"""Creates the backend that the `agent` setting names."""

from pathlib import Path
from typing import Final

from acp_harness.backends.interface import Backend
from acp_harness.loop.config import get_agent_command
from acp_harness.loop.errors import UsageError
from acp_harness.settings.cursor import API_KEY
from acp_harness.settings.loop import SDK, LoopSettings

HANDSHAKE_SECONDS: Final = 60


def create_backend(settings: LoopSettings, workspace: Path) -> Backend:
    """Return a backend without starting a process. Raises `UsageError`."""
    if settings.agent == SDK:
        if settings.api_key is None:
            raise UsageError(f"--agent {SDK} needs {API_KEY.variable}")
        from acp_harness.backends.sdk import SdkBackend

        return SdkBackend(api_key=settings.api_key, cwd=workspace)
    from acp_harness.backends.acp import AcpBackend

    env = settings.environ | {"PWD": str(workspace)}  # OpenCode prefers PWD to its cwd.
    if settings.api_key and settings.resolved["api_key"].source == "file":
        env[API_KEY.variable] = settings.api_key
    return AcpBackend(
        get_agent_command(settings),
        cwd=workspace,
        env=env,
        handshake_timeout=HANDSHAKE_SECONDS,
        protocol_version=settings.protocol_version,
    )
