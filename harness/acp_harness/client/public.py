"""The names that `acp_harness` exports."""

from acp_harness.client.client import Client
from acp_harness.client.cursor.client import CursorAcpClient
from acp_harness.client.cursor.environ import (
    build_cursor_acp_subprocess_environ,
    credential_env_vars_from_cursor_docs,
    default_local_agent_bin_prefix,
    validate_explicit_api_key,
)
from acp_harness.client.cursor.errors import (
    CursorAcpApiKeyError,
    CursorAcpAuthError,
    CursorAcpCancelledError,
    CursorAcpCliNotFoundError,
    CursorAcpError,
    CursorAcpProtocolError,
    CursorAcpSessionError,
    CursorAcpSpawnError,
    CursorAcpTimeoutError,
    CursorAcpTurnError,
)
from acp_harness.client.cursor.transport import (
    CURSOR_CLI_ACP_ARGV,
    CURSOR_CLI_ACP_EXECUTABLE,
    CursorCliAcpStdioJsonRpc,
    ServerRequestHandler,
)
from acp_harness.client.errors import (
    AgentDiedError,
    AgentError,
    AgentTimeoutError,
    AuthRequiredError,
    ClientClosedError,
    ClientError,
    ConnectionLostError,
    ProgramNotFoundError,
    ProtocolError,
    SpawnError,
    UnsupportedError,
)
from acp_harness.client.files import Files
from acp_harness.client.permissions import PermissionRequest
from acp_harness.client.results import (
    AgentMessage,
    PromptResult,
    StopReason,
    ToolCall,
    ToolContent,
    ToolKind,
    ToolLocation,
    ToolStatus,
    Update,
    UpdateKind,
    Usage,
)
from acp_harness.client.session import Session
from acp_harness.client.session_receiver import Listener, Subagent
from acp_harness.wire.jsonrpc import VERSION as JSONRPC_VERSION
from acp_harness.wire.jsonrpc import RpcError

__all__ = [
    "CURSOR_CLI_ACP_ARGV",
    "CURSOR_CLI_ACP_EXECUTABLE",
    "JSONRPC_VERSION",
    "AgentDiedError",
    "AgentError",
    "AgentMessage",
    "AgentTimeoutError",
    "AuthRequiredError",
    "Client",
    "ClientClosedError",
    "ClientError",
    "ConnectionLostError",
    "CursorAcpApiKeyError",
    "CursorAcpAuthError",
    "CursorAcpCancelledError",
    "CursorAcpCliNotFoundError",
    "CursorAcpClient",
    "CursorAcpError",
    "CursorAcpProtocolError",
    "CursorAcpSessionError",
    "CursorAcpSpawnError",
    "CursorAcpTimeoutError",
    "CursorAcpTurnError",
    "CursorCliAcpStdioJsonRpc",
    "Files",
    "Listener",
    "PermissionRequest",
    "ProgramNotFoundError",
    "PromptResult",
    "ProtocolError",
    "RpcError",
    "ServerRequestHandler",
    "Session",
    "SpawnError",
    "StopReason",
    "Subagent",
    "ToolCall",
    "ToolContent",
    "ToolKind",
    "ToolLocation",
    "ToolStatus",
    "UnsupportedError",
    "Update",
    "UpdateKind",
    "Usage",
    "build_cursor_acp_subprocess_environ",
    "credential_env_vars_from_cursor_docs",
    "default_local_agent_bin_prefix",
    "validate_explicit_api_key",
]
