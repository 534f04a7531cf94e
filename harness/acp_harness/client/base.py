"""The session-independent part of the client: options, transport, initialization and raw calls."""

import asyncio
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import acp_harness
from acp_harness.cassette.redact import Redactor
from acp_harness.client.agent_proxy import AgentProxy
from acp_harness.client.connection import Connection, GracePeriods
from acp_harness.client.cursor.extensions import CursorExtensions
from acp_harness.client.elicitation import ElicitationCallback, ElicitationService
from acp_harness.client.errors import (
    AgentError,
    ClientClosedError,
    ProtocolError,
    UnsupportedError,
)
from acp_harness.client.files import Files
from acp_harness.client.permissions import Permissions, validate_permissions
from acp_harness.client.request_params import ensure_list, merge_objects
from acp_harness.client.results import AuthStatus, InitializeResult
from acp_harness.client.router import Handler, Router
from acp_harness.client.services import Services
from acp_harness.client.session_receiver import Subagent
from acp_harness.client.terminals import Terminals
from acp_harness.client.transcript_recorder import TranscriptRecorder, log
from acp_harness.protocol import V1, VERSIONS, ProtocolVersion
from acp_harness.rules import Finding
from acp_harness.settings.table import copy_environment
from acp_harness.transport.base import Transport
from acp_harness.transport.process import Process
from acp_harness.transport.process_group import StrPath
from acp_harness.transport.remote import open_transport
from acp_harness.transport.remote.endpoint import Endpoint, Verify, is_url
from acp_harness.transport.stdio import ProcessTransport
from acp_harness.wire.json_access import get_text
from acp_harness.wire.jsonrpc import UNSUPPORTED_VERSION
from acp_harness.wire.transcript import AGENT, CLIENT, Stderr, Transcript


class BaseClient:
    """The connection to one agent. docs/client.md describes each option."""

    def __init__(
        self,
        command: str | StrPath | Sequence[StrPath] | Endpoint | Transport,
        *,
        protocol_version: int = 1,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        verify: Verify = True,
        permissions: Permissions = "reject",
        files: bool | Literal["read"] | Files = False,
        terminals: bool = False,
        auth: str | bool = True,
        timeout: float | None = 60.0,
        grace: tuple[float, float] = (2.0, 2.0),
        check: bool = True,
        transcript: bool = False,
        secrets: Sequence[str] = (),
        info: Mapping[str, str] | None = None,
        capabilities: Mapping[str, Any] | None = None,
        handlers: Mapping[str, Handler] | None = None,
        on_form: ElicitationCallback | None = None,
        on_url: ElicitationCallback | None = None,
        on_subagent: Callable[[Subagent], object] | None = None,
        on_request: Handler | None = None,
        on_notification: Handler | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_junk: Callable[[bytes], object] | None = None,
        stderr: int = subprocess.PIPE,
    ) -> None:
        if type(protocol_version) is not int or protocol_version not in VERSIONS:
            supported = " or ".join(map(str, VERSIONS))
            raise ValueError(f"protocol_version must be {supported}, not {protocol_version!r}")
        if files not in (True, False, "read") and not isinstance(files, Files):
            raise ValueError(f'files must be True, False, "read" or a Files object, not {files!r}')
        if terminals not in (True, False):
            raise ValueError(f"terminals must be True or False, not {terminals!r}")
        self.cwd = Path(cwd or ".").resolve()
        self.permissions = validate_permissions(permissions)
        self.cursor = CursorExtensions()
        self._max_version = VERSIONS[protocol_version]
        self._provided_transport = command if isinstance(command, Transport) else None
        if isinstance(command, str) and is_url(command):
            command = Endpoint(command, headers, verify)
        elif headers is not None or verify is not True:
            raise ValueError("headers and verify need a URL as the first argument")
        self._endpoint = command if isinstance(command, Endpoint) else None
        self._argv = [] if isinstance(command, Endpoint | Transport) else _parse_command(command)
        self._env = copy_environment() if env is None else dict(env)
        self._stderr, self._on_stderr = stderr, on_stderr
        self._info = {"name": "acp-harness", "version": acp_harness.__version__, **(info or {})}
        self._capability_overrides = capabilities or {}
        endpoint_secrets = self._endpoint.list_secrets() if self._endpoint else []
        redactor = Redactor(self._env, self._argv, [*ensure_list(secrets), *endpoint_secrets])
        self._recorder = TranscriptRecorder(redactor, keep_transcript=transcript, check=check)
        self._connection = Connection(self._recorder, GracePeriods(*grace), on_junk)
        self._agent = AgentProxy(self._connection, timeout, self.authenticate if auth else None)
        self._auth_method_id = auth if isinstance(auth, str) else None
        self._terminals = Terminals(self._env)
        self._start_lock = asyncio.Lock()
        self._is_closed = False

        custom = self.cursor.get_handlers() | dict(handlers or {})
        elicitation = ElicitationService(
            self._connection, on_form, on_url, custom.get("elicitation/complete")
        )
        notification_handlers = custom | {"elicitation/complete": elicitation.handle_complete}
        self._router = Router(self._connection, notification_handlers, on_notification, on_subagent)
        self._services = Services(self._router, self.permissions, custom, on_request)
        if files:
            file_service = files if isinstance(files, Files) else Files()
            self._services.add_files(file_service, write=files != "read")
        if terminals:
            self._services.add_terminals(self._terminals)
        if elicitation.callbacks:
            self._services.handlers["elicitation/create"] = elicitation.handle_create
        self._features = [
            *self._services.handlers,
            *custom,
            "config.boolean",
            *(f"elicitation.{mode}" for mode in elicitation.callbacks),
            *(["update.subagent_update"] if on_subagent else []),
        ]

    def __repr__(self) -> str:
        program = self.redact_text(os.path.basename(self._argv[0]) if self._argv else "")
        program = self._endpoint.redacted_url if self._endpoint else program
        return f"<{type(self).__name__} {program!r}, {'running' if self.alive else 'not running'}>"

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    @property
    def agent(self) -> InitializeResult:
        """The agent's result for `initialize`."""
        return self._agent.initialize_result

    @property
    def protocol_version(self) -> int | None:
        """The negotiated protocol version, or None before initialization."""
        return self._agent.version.number if self.agent else None

    @property
    def timeout(self) -> float | None:
        """The timeout in seconds for every request except a prompt. Assignable."""
        return self._agent.timeout

    @timeout.setter
    def timeout(self, timeout: float | None) -> None:
        self._agent.timeout = timeout

    @property
    def alive(self) -> bool:
        """Whether the agent is running and accepts requests."""
        return self._connection.alive

    @property
    def process(self) -> Process | None:
        """The agent's process, if one was started: `pid`, `returncode` and `stderr_tail`."""
        transport = self._connection.transport
        return transport.process if isinstance(transport, ProcessTransport) else None

    @property
    def findings(self) -> list[Finding]:
        """The rule violations of both sides so far."""
        return self._recorder.findings

    @property
    def transcript(self) -> Transcript:
        """The redacted traffic so far. Empty unless the client has `transcript=True`."""
        return self._recorder.transcript

    def redact_text(self, text: str) -> str:
        """Return `text` without the secrets in `env`, `command` and `secrets`."""
        return self._recorder.redactor.redact_text(text)

    async def start(self, *, initialize: bool = True) -> None:
        """Start the agent and negotiate the version. On failure, close the client. Idempotent."""
        async with self._start_lock:
            self._require_not_closed()
            if self._connection.transport:
                return
            await self._open_connection()
            try:
                self._require_not_closed()
                if initialize:
                    await self._negotiate_version()
            except BaseException:
                await self.close()
                raise

    async def close(self) -> None:
        """Cancel open turns, and end the agent's process group and all terminals."""
        self._is_closed = True
        for receiver in list(self._router.receivers.values()):
            receiver.cancel_open_turn()
        try:
            await self._connection.close()
        finally:
            await self._terminals.close()

    async def initialize(self, params: Mapping[str, Any] | None = None) -> InitializeResult:
        """Send one `initialize`, without a fallback. Use it after `start(initialize=False)`."""
        await self._send_initialize(self._max_version, params)
        return self.agent

    def supports(self, method: str) -> bool:
        """Return whether the agent advertised `method`, or its equivalent in this version."""
        version = self._agent.version
        equivalents = {
            V1.load_method: version.load_method,
            V1.login_method: version.login_method,
            V1.logout_method: version.logout_method,
        }
        return self._agent.supports_method(equivalents.get(method, method))

    async def authenticate(self, method: str | None = None) -> None:
        """Log in with the advertised `method`, else with the `auth` option, else the first one."""
        await self._agent.log_in(method or self._auth_method_id)

    async def logout(self) -> None:
        """End the agent's login."""
        method = self._agent.version.logout_method
        self._connection.require_open()
        self._agent.require_support(method, method)
        if not self.supports(method):
            raise UnsupportedError(f"{method} needs a login method, and the agent offers none")
        await self._agent.call_method(method, {}, login=False)

    async def auth_status(self) -> AuthStatus:
        """Ask whether the agent is logged in. It has no side effects."""
        return AuthStatus.wrap_value(await self._agent.call_method("auth/status", {}, login=False))

    async def request(
        self, method: str, params: Any = None, *, timeout: float | None = None
    ) -> Any:
        """Send a request without validation and return its result. No timeout by default."""
        shared_queue, is_prompt = self._connection.flow.shared_queue, method == "session/prompt"
        send_request = partial(self._connection.send_request, method, params, timeout)
        try:
            if method.startswith("session/") and not is_prompt:
                result = await self._agent.call_with_login(send_request)
            else:
                result = await send_request(queue=shared_queue if is_prompt else None)
        except (asyncio.CancelledError, TimeoutError):
            if is_prompt:
                self._router.cancel_session(get_text(params, "sessionId"))
            raise
        await shared_queue.wait_for_jobs()
        return result

    def notify(self, method: str, params: Any = None) -> None:
        """Send a notification without validation."""
        self._connection.require_open()
        if method == "session/cancel":
            self._router.cancel_session(get_text(params, "sessionId"), params)
        else:
            self._connection.send_notification(method, params)

    def _require_not_closed(self) -> None:
        if self._is_closed:
            raise ClientClosedError("the client is closed")

    async def _open_connection(self) -> None:
        transport = open_transport(self._endpoint) if self._endpoint else self._provided_transport
        self._recorder.clear_events(transport.kind if transport else "stdio")
        if transport is None:
            log.debug("starting %s", self._recorder.redactor.redact_argv(self._argv))
            transport = ProcessTransport(await self._start_process())
        self._connection.attach_transport(transport, self._router, self._services.handle_request)

    async def _start_process(self) -> Process:
        """Start the agent. The pytest plugin overrides this to replay in memory."""
        return await Process.start_process(
            self._argv,
            cwd=self.cwd,
            env=self._env,
            on_stderr=self._handle_stderr,
            stderr=self._stderr,
        )

    async def _negotiate_version(self) -> None:
        """Offer the highest version, and initialize again with v1 unless the agent accepts it."""
        if self._max_version is V1:
            await self._send_initialize(V1)
            return
        try:
            await self._send_initialize(self._max_version)
        except AgentError as first_error:
            try:
                await self._fall_back_to_v1()
            except AgentError as error:
                if error.code == UNSUPPORTED_VERSION:
                    raise first_error from None
                raise
        else:
            # Some v1 agents echo the offered version. Their result has none of its members.
            version = self._agent.version
            keys = version.info_keys[AGENT], version.capabilities_keys[AGENT]
            if version is V1 or self.agent.keys().isdisjoint(keys):
                await self._fall_back_to_v1()

    async def _fall_back_to_v1(self) -> None:
        """A v1 agent ignores v2 capabilities and may reject a second `initialize`: restart it."""
        if self._provided_transport is None:
            await self._connection.close()
            self._require_not_closed()
            await self._open_connection()
            self._require_not_closed()
            await self._send_initialize(V1)
        elif self.agent:
            with suppress(AgentError):  # The previous initialization stays in effect.
                await self._send_initialize(V1)
        else:
            await self._send_initialize(V1)

    async def _send_initialize(
        self, version: ProtocolVersion, params: Mapping[str, Any] | None = None
    ) -> None:
        if params is None:
            capabilities = version.build_client_capabilities(self._features)
            capabilities = merge_objects(capabilities, self._capability_overrides)
            params = version.build_initialize_payload(CLIENT, capabilities, self._info)
        result = await self._connection.send_request("initialize", dict(params), self.timeout)
        self._agent.initialize_result = InitializeResult.wrap_value(result)
        number = self.agent.get("protocolVersion")
        if type(number) is not int:  # The checker reports it.
            number = V1.number
        if number not in VERSIONS or number > version.number:
            await self.close()
            raise ProtocolError(
                f"the agent speaks ACP version {number}; the client offered {version.number}"
            )
        self._connection.set_version(VERSIONS[number])

    def _handle_stderr(self, text: str) -> None:
        self._recorder.record_event(AGENT, Stderr(text))
        if self._on_stderr:
            self._on_stderr(text)


def _parse_command(command: str | StrPath | Sequence[StrPath]) -> list[str]:
    """Return argv. A string is split with shell syntax unless it is the path of a file."""
    if isinstance(command, str) and not os.path.isfile(command):
        return shlex.split(command)
    return [os.fspath(argument) for argument in ensure_list(command)]
