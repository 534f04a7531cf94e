"""Any ACP agent, through our `Client`: one process for each conversation."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from acp_harness.backends.cleanup_tasks import GRACE_SECONDS, CleanupTasks
from acp_harness.backends.interface import (
    IMAGES_UNSUPPORTED,
    BackendError,
    Failure,
    Image,
    Listener,
    Outcome,
    PermissionHandler,
)
from acp_harness.client.client import Client
from acp_harness.client.errors import AgentDiedError, AgentError, ClientError, UnsupportedError
from acp_harness.client.results import MessageUpsert, PromptResult
from acp_harness.client.session import Session
from acp_harness.protocol.builders import build_text_block, build_update
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.jsonrpc import AUTH_REQUIRED, INVALID_PARAMS

log = logging.getLogger("acp_harness.backends")

_MAX_LOG_LINE_LENGTH = 64 * 1024
_MAX_JUNK_WARNINGS = 20
_CURSOR_AUTH_METHOD = "cursor_login"
"""Identifies Cursor's CLI, which reports no cost, whatever command started it."""


class _Client(Client):
    logging_in = False
    """Remains true while `authenticate` is pending, for example on a browser login."""

    async def authenticate(self, method: str | None = None) -> None:
        log.info("The agent asks for a login, which may open a browser")
        self.logging_in = True
        await super().authenticate(method)
        self.logging_in = False


class AcpBackend:
    """Starts `command`, without file system or terminal capabilities.

    With `login`, an agent that requires authentication gets `authenticate`, which may open a
    browser.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        cwd: str | Path,
        env: Mapping[str, str],
        handshake_timeout: float = 60.0,
        login: bool = True,
        protocol_version: int = 1,
    ) -> None:
        self._command, self._cwd, self._env = command, cwd, env
        self._handshake_timeout, self._login = handshake_timeout, login
        self._protocol_version = protocol_version
        self._clients: set[Client] = set()
        self._conversations: set[AcpConversation] = set()
        self._cleanup = CleanupTasks()

    async def open_conversation(
        self, *, model: str | None = None, resume: str | None = None
    ) -> "AcpConversation":
        """Open a session. If `resume` cannot be loaded, a new session is created."""
        client = self._acquire_client(model)
        try:
            async with self._limit_handshake(client):
                await client.start()
                loaded = await _load_session(client, resume)
                session = loaded or await client.new_session(listener=_discard_updates)
                if model and model != "auto":
                    await _select_model(session, model)
        except BaseException:
            self._release_client(client, is_reusable=client.alive)
            raise

        def release_client(*, is_reusable: bool) -> None:
            self._conversations.discard(conversation)
            self._cleanup.start_task(_close_session(session))
            self._release_client(client, is_reusable=is_reusable)

        conversation = AcpConversation(client, session, self._cleanup, release_client)
        conversation.resumed = loaded is not None
        self._conversations.add(conversation)
        return conversation

    async def close(self) -> None:
        """Cancel open turns, wait for the grace period, and terminate every process."""
        for conversation in list(self._conversations):
            await conversation.close()
        await self._cleanup.wait_for_tasks()
        for client in list(self._clients):
            self._close_client(client)
        await self._cleanup.wait_for_tasks()

    def _acquire_client(self, model: str | None) -> Client:
        """Return a client for `model`, which may not be started yet."""
        client = _Client(
            self._command,
            protocol_version=self._protocol_version,
            cwd=self._cwd,
            env=self._env,
            auth=self._login,
            timeout=self._handshake_timeout,
            grace=(0.0, GRACE_SECONDS),
            check=False,  # The findings are unused, and the checker would retain every turn.
            on_stderr=_StderrLog(),
            on_junk=_JunkLog(),
        )
        self._clients.add(client)
        return client

    def _release_client(self, client: Client, *, is_reusable: bool) -> None:
        """Release `client`. `is_reusable` is true if it can serve another conversation."""
        self._close_client(client)

    def _close_client(self, client: Client) -> None:
        self._clients.discard(client)
        self._cleanup.start_task(client.close())

    @asynccontextmanager
    async def _limit_handshake(self, client: Client) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._handshake_timeout):
                yield
        except ClientError as error:
            raise BackendError(convert_client_error(error)) from None
        except TimeoutError:
            limit = f"within {self._handshake_timeout:g} s"
            if isinstance(client, _Client) and client.logging_in:
                text = f"Authentication required, and the agent's login did not finish {limit}"
                raise BackendError(Failure(text, code=AUTH_REQUIRED)) from None
            text = f"the agent did not open a session {limit}"
            raise BackendError(Failure(text, gone=True)) from None


class AcpConversation:
    """One session. A turn runs in its own task, which survives the caller's cancellation."""

    def __init__(
        self,
        client: Client,
        session: Session,
        cleanup: CleanupTasks,
        release_client: Callable[..., None],
    ) -> None:
        self._client, self._session, self._cleanup = client, session, cleanup
        self.resumed = False
        auth_method_ids = [method.id for method in client.agent.auth_methods]
        self.may_report_cost = _CURSOR_AUTH_METHOD not in auth_method_ids
        self._release: Callable[..., None] | None = release_client
        self._turn: asyncio.Task[PromptResult | None] | None = None
        self._watchdog: asyncio.Task[object] | None = None

    @property
    def session_id(self) -> str:
        """The ACP session's id."""
        return self._session.id

    async def send_prompt(
        self,
        prompt: str,
        listener: Listener,
        handle_permission: PermissionHandler,
        *,
        images: Sequence[Image] = (),
    ) -> Outcome:
        """Run one turn. Cursor's failure notice is passed on as ordinary text."""
        if self._client.protocol_version != 1:
            listener = _wrap_with_chunk_conversion(listener)
        self._session.listener, self._session.permissions = listener, handle_permission
        self._watchdog = None
        blocks = [build_text_block(prompt)]
        blocks += [{"type": "image", "mimeType": mime, "data": data} for mime, data in images]
        turn = self._turn = asyncio.create_task(self._send_prompt(blocks))
        try:
            await asyncio.wait([turn])
        finally:
            self.cancel_turn()
        try:
            result = None if turn.cancelled() else turn.result()
        except UnsupportedError:
            return Outcome(failure=IMAGES_UNSUPPORTED)
        except ClientError as error:
            return (
                Outcome("cancelled")
                if self._watchdog
                else Outcome(failure=convert_client_error(error))
            )
        if result is None:
            return Outcome("cancelled")
        usage, stop_reason = (
            result.get("usage"),
            result.stop_reason or "end_turn",
        )  # Optional in v2.
        return Outcome(stop_reason, usage if isinstance(usage, dict) else None)

    def cancel_turn(self) -> None:
        """Send `session/cancel`, and terminate an agent that does not respond in time."""
        if self._turn and not self._turn.done() and not self._watchdog:
            self._session.cancel()
            self._watchdog = self._cleanup.start_task(self._enforce_cancel_timeout(self._turn))

    async def close(self) -> None:
        """Cancel an open turn, and release the process when it has ended. Does not wait."""
        self.cancel_turn()
        if self._watchdog and not self._watchdog.done():
            self._cleanup.start_task(self._release_after(self._watchdog))
        else:
            self._release_process(is_reusable=True)

    async def _send_prompt(self, blocks: list[dict[str, Any]]) -> PromptResult | None:
        return None if self._watchdog else await self._session.prompt(blocks, collect=False)

    async def _enforce_cancel_timeout(self, turn: "asyncio.Task[Any]") -> None:
        await asyncio.wait([turn], timeout=GRACE_SECONDS)
        if turn.cancel():
            self._release_process(is_reusable=False)
        elif not turn.cancelled():
            turn.exception()  # Avoid asyncio's warning about an unretrieved exception.

    async def _release_after(self, watchdog: "asyncio.Task[object]") -> None:
        await watchdog
        self._release_process(is_reusable=True)

    def _release_process(self, *, is_reusable: bool) -> None:
        if release_client := self._release:
            self._release = None
            release_client(is_reusable=is_reusable and self._client.alive)


def _wrap_with_chunk_conversion(listener: Listener) -> Listener:
    """Pass on the new text of a v2 `agent_message` as a chunk, the only text that callers read."""

    def convert_update(update: Any) -> Any:
        if not isinstance(update, MessageUpsert):
            return update
        return build_update("agent_message_chunk", content=build_text_block(update.text))

    return lambda updates: listener(list(map(convert_update, updates)))


async def _load_session(client: Client, resume: str | None) -> Session | None:
    if resume and client.supports("session/load"):
        try:
            return await client.load_session(resume, listener=_discard_updates)
        except AgentError as error:
            if error.code == AUTH_REQUIRED:
                raise
            log.warning("the session cannot be loaded, so a new one begins: %s", error)
    return None


async def _select_model(session: Session, model: str) -> None:
    """Select `model`, ignoring parameters in Cursor's ids such as `composer-2.5[fast=true]`."""
    option = session.state.find_option("model")
    offered = [str(choice) for choice in option.choices] if option else []
    base_matches = (choice for choice in offered if choice.partition("[")[0] == model)
    try:
        await session.set_model(model if model in offered else next(base_matches, model))
    except (UnsupportedError, AgentError) as error:
        await _close_session(session)
        text = f"Cannot use this model: {model} ({error})"
        raise BackendError(Failure(text, code=INVALID_PARAMS)) from None


async def _close_session(session: Session) -> None:
    with suppress(ClientError, TimeoutError):
        await asyncio.wait_for(session.close(), GRACE_SECONDS)


def _discard_updates(updates: list[Any]) -> None:
    """Discard the updates before the first turn, such as a replayed history."""


def convert_client_error(error: ClientError) -> Failure:
    """Convert a client exception to a `Failure`."""
    if isinstance(error, AgentError):
        text = "\n".join((error.message, *_iterate_strings(error.data)))
        return Failure(text, code=error.code, retry_after=get_nested(error.data, "retryAfter"))
    status = error.exit_status if isinstance(error, AgentDiedError) else None
    return Failure(str(error), exit_status=status, gone=True)


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)


class _JunkLog:
    """Warns about the first non-JSON lines only: logging a flood would delay timers and signals."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, line: bytes) -> None:
        if not line.strip():
            return
        self._count += 1
        level = logging.WARNING if self._count <= _MAX_JUNK_WARNINGS else logging.DEBUG
        text = line[:_MAX_LOG_LINE_LENGTH].decode(errors="replace")
        log.log(level, "skipped a line that is no message: %s", text)
        if self._count == _MAX_JUNK_WARNINGS:
            log.warning("further stray lines are logged at the level DEBUG")


class _StderrLog:
    """Logs whole lines, so that a secret that spans two reads is still redacted."""

    def __init__(self) -> None:
        self._partial_line = ""

    def __call__(self, text: str) -> None:
        *lines, partial_line = (self._partial_line + text).split("\n")
        self._partial_line = partial_line[:_MAX_LOG_LINE_LENGTH]
        for line in lines:
            log.debug("stderr: %s", line)
