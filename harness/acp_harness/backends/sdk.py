"""Cursor's own SDK, an optional extra that is imported on first use.

The SDK does not speak ACP: it talks HTTP to a helper program that it starts, or to one that is
already running if `CURSOR_SDK_BRIDGE_URL` and `CURSOR_SDK_BRIDGE_TOKEN` name it.
"""

import asyncio
import dataclasses
import importlib.util
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acp_harness.backends.cleanup_tasks import GRACE_SECONDS, CleanupTasks
from acp_harness.backends.interface import (
    BackendError,
    Failure,
    Image,
    Listener,
    Outcome,
    PermissionHandler,
    Update,
)
from acp_harness.backends.stream_json import coerce_arguments
from acp_harness.protocol import V1
from acp_harness.protocol.builders import build_update
from acp_harness.settings.cursor import CursorSettings

if TYPE_CHECKING:
    from cursor_sdk import AsyncAgent, AsyncClient, AsyncRun, CursorAgentError

DEFAULT_MODEL = "composer-2.5"
MISSING_EXTRA = (
    "Cursor's SDK is not installed. Install acp-harness with its extra `cursor-sdk`, "
    "or run `pip install cursor-sdk` in its environment."
)


def is_installed() -> bool:
    """Return whether `cursor_sdk` is installed, without importing it."""
    return importlib.util.find_spec("cursor_sdk") is not None


class SdkBackend:
    """Local SDK agents in `cwd`. With `report_cost`, each turn ends with a `usage_update`.

    `tools` is the allowlist of built-in tools; None allows all.
    """

    def __init__(
        self,
        *,
        api_key: str,
        cwd: str | Path,
        env: Mapping[str, str] | None = None,
        report_cost: bool = True,
        tools: Sequence[str] | None = None,
    ) -> None:
        self._api_key, self._cwd, self._settings = api_key, str(cwd), CursorSettings(env)
        self.report_cost, self._tools = report_cost, tools
        self.open_conversations: set[SdkConversation] = set()
        self.cleanup = CleanupTasks()
        self._client: AsyncClient | None = None
        self._launch: asyncio.Task[object] | None = None

    async def open_conversation(
        self, *, model: str | None = None, resume: str | None = None
    ) -> "SdkConversation":
        """Create an agent. If `resume` is not found, a new agent is created."""
        client = await self._get_client()
        import cursor_sdk as sdk

        options = sdk.AgentOptions(
            model=model or DEFAULT_MODEL,
            api_key=self._api_key,
            local=sdk.LocalAgentOptions(cwd=self._cwd),
            tools=self._tools,
        )
        try:
            if resume:
                with suppress(sdk.NotFoundError):
                    agent = await client.resume_agent(resume, options)
                    return SdkConversation(self, agent, resumed=True)
            return SdkConversation(self, await client.create_agent(options), resumed=False)
        except sdk.CursorAgentError as error:
            raise BackendError(_convert_sdk_error(error)) from None

    async def list_models(self) -> list[tuple[str, str]]:
        """Return the id and name of each model that the key may use. Raises `BackendError`."""
        client = await self._get_client()
        import cursor_sdk as sdk

        try:
            models = await client.list_models(api_key=self._api_key)
        except sdk.CursorAgentError as error:
            raise BackendError(_convert_sdk_error(error)) from None
        return [(model.id, model.display_name or model.id) for model in models]

    async def close(self) -> None:
        """Close every agent, then the SDK's helper process."""
        for conversation in list(self.open_conversations):
            await conversation.close()
        await self.cleanup.wait_for_tasks()
        if client := self._client:
            self._client = None
            await client.aclose()

    async def _get_client(self) -> "AsyncClient":
        if not is_installed():
            raise BackendError(Failure(MISSING_EXTRA, gone=True))
        import cursor_sdk as sdk

        url, token = self._settings.sdk_bridge_url, self._settings.sdk_bridge_token
        try:
            if self._client is None and url and token:
                # Without the fallback, the SDK refuses to cancel a run.
                self._client = sdk.AsyncClient(
                    base_url=url, auth_token=token, allow_api_key_env_fallback=True
                )
            elif self._client is None:
                # The SDK leaves its helper running if the launch is cancelled.
                self._launch = self._launch or self.cleanup.start_task(self._start_helper())
                await asyncio.shield(self._launch)
        except (sdk.CursorAgentError, OSError) as error:
            text = f"Cursor's SDK could not start: {error}"
            raise BackendError(Failure(text, gone=True)) from None
        assert self._client is not None
        return self._client

    async def _start_helper(self) -> None:
        import cursor_sdk as sdk

        try:
            self._client = await sdk.AsyncClient.launch_bridge(workspace=self._cwd)
        finally:
            self._launch = None


class SdkConversation:
    """One SDK agent."""

    def __init__(self, backend: SdkBackend, agent: "AsyncAgent", *, resumed: bool) -> None:
        self.resumed = resumed
        self.may_report_cost = backend.report_cost
        self._backend, self._agent = backend, agent
        self._run: AsyncRun | None = None
        self._deadline: asyncio.Timeout | None = None
        self._cancelled = False
        self._force = False
        backend.open_conversations.add(self)

    @property
    def session_id(self) -> str:
        """The agent's id."""
        return self._agent.agent_id

    async def send_prompt(
        self,
        prompt: str,
        listener: Listener,
        handle_permission: PermissionHandler,
        *,
        images: Sequence[Image] = (),
    ) -> Outcome:
        """Run one turn. After `AgentBusyError`, the next turn cancels the blocking run."""
        import cursor_sdk as sdk

        self._cancelled = False
        try:
            async with asyncio.timeout(None) as self._deadline:
                outcome = await self._run_turn(prompt, images, listener)
                await self._report_cost(listener)
                return outcome
        except TimeoutError:
            if not self._cancelled:
                raise
            return Outcome("cancelled")
        except sdk.CursorAgentError as error:
            self._force = isinstance(error, sdk.AgentBusyError)
            return (
                Outcome("cancelled")
                if self._cancelled
                else Outcome(failure=_convert_sdk_error(error))
            )
        finally:
            self._deadline = None
            self._cancel_run()

    def cancel_turn(self) -> None:
        """Cancel the run, and stop waiting for it after the grace period."""
        if self._deadline and not self._cancelled:
            self._cancelled = True
            self._deadline.reschedule(asyncio.get_running_loop().time() + GRACE_SECONDS)
            self._cancel_run()

    async def close(self) -> None:
        """Cancel an open turn and close the agent in the background."""
        self.cancel_turn()
        if self in self._backend.open_conversations:
            self._backend.open_conversations.remove(self)
            self._backend.cleanup.start_task(_call_ignoring_errors(self._agent.close()))

    async def _run_turn(self, prompt: str, images: Sequence[Image], listener: Listener) -> Outcome:
        import cursor_sdk as sdk

        options = sdk.SendOptions(local=sdk.LocalSendOptions(force=True)) if self._force else None
        self._force = False
        attachments = [sdk.SDKImage.from_data(image.data, image.mime_type) for image in images]
        run = self._run = await self._agent.send(sdk.UserMessage(prompt, attachments), options)
        if self._cancelled:
            self._cancel_run()
        status_errors = []
        async for message in run.messages():
            if isinstance(message, sdk.SDKStatusMessage) and message.status == "ERROR":
                status_errors.append(message.message)
            await listener(_translate_message(message))
        result = await run.wait()
        self._run = None
        usage = dataclasses.asdict(result.usage) if result.usage else None
        if result.status in ("finished", "cancelled"):
            return Outcome("end_turn" if result.status == "finished" else "cancelled", usage)
        details = (result.error_message, *status_errors, result.result, result.error_code)
        text = (
            "\n".join(dict.fromkeys(filter(None, details))) or f"The run ended as {result.status}."
        )
        return Outcome(usage=usage, failure=Failure(text, code=result.status))

    async def _report_cost(self, listener: Listener) -> None:
        """Report the agent's cumulative cost. An unavailable cost is not reported as zero."""
        usage = (
            await _call_ignoring_errors(self._agent.get_usage())
            if self._backend.report_cost
            else None
        )
        if usage and usage.cost:
            cost = {"amount": round(usage.cost.charged_cents / 100, 10), "currency": "USD"}
            await listener([build_update("usage_update", used=0, size=0, cost=cost)])

    def _cancel_run(self) -> None:
        if run := self._run:
            self._run = None
            self._backend.cleanup.start_task(_call_ignoring_errors(run.cancel()))


async def _call_ignoring_errors(call: Any) -> Any:
    import cursor_sdk as sdk

    with suppress(sdk.CursorAgentError, TimeoutError):
        return await asyncio.wait_for(call, GRACE_SECONDS)


def _translate_message(message: Any) -> list[Update]:
    kind = getattr(message, "type", None)  # A type that the SDK does not know is a plain dict.
    if kind == "assistant":
        texts = (getattr(block, "text", "") for block in message.message.content)
        return [V1.build_chunk(text) for text in texts if text]
    if kind == "thinking" and message.text:
        return [V1.build_chunk(message.text, "agent_thought_chunk")]
    if kind != "tool_call":
        return []
    call = {"toolCallId": message.call_id, "title": message.name, "name": message.name}
    if message.args is not None:
        call["rawInput"] = coerce_arguments(message.args)
    if message.status == "running":
        return [build_update("tool_call", status="pending", **call)]
    status = "completed" if message.status == "completed" else "failed"
    return [build_update("tool_call_update", status=status, rawOutput=message.result or {}, **call)]


def _convert_sdk_error(error: "CursorAgentError") -> Failure:
    code = (error.proto_error_code or "").removeprefix("SDK_ERROR_CODE_") or error.code
    codes = ", ".join(dict.fromkeys(filter(None, (error.code, code))))
    return Failure(
        f"{error.message} ({codes})" if codes else error.message,
        code=code,
        exceptions=tuple(base.__name__ for base in type(error).__mro__),
        http_status=error.status_code,
        retry_after=error.retry_after,
    )
