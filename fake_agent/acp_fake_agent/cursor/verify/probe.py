"""The requests that `--verify` sends to one program. It never logs in or changes a setting."""

import asyncio
import os
import re
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

from acp_fake_agent import cues
from acp_fake_agent.cursor.verify import signatures
from acp_fake_agent.cursor.verify.signatures import Signature, Signatures, build_signature
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.client.client import Client
from acp_harness.client.errors import AgentError
from acp_harness.redaction.redactor import TextRedactor
from acp_harness.wire.json_access import get_nested
from acp_harness.wire.transcript import AGENT, Message

PROMPT_COUNT = 6
TIMEOUT_SECONDS = 180.0

_COMMAND = "expr 6 + 1"
_NO_SESSION = "00000000-0000-4000-8000-000000000000"
_READ = {"read": "notes.txt"}


class Probe:
    """Collects the signatures of `command`, with `directory` as its workspace."""

    def __init__(self, command: Sequence[str], directory: Path, environ: Mapping[str, str]) -> None:
        self._command = command
        self._directory = directory.resolve()
        self._environ = {"PATH": os.defpath, **environ, "NO_OPEN_BROWSER": "1"}
        self._signatures: Signatures = {}
        self._client: Client
        self._session: dict[str, Any] = {}
        self._cancels = False
        self._directory.mkdir()
        (self._directory / "notes.txt").write_text("alpha\nbeta\n")

    async def collect_signatures(self) -> Signatures:
        """Return every signature by name, with secrets redacted."""
        async with self._connect_client():
            await self._probe_session_setup()
            await self._probe_errors()
            await self._probe_turns()
        async with self._connect_client():
            await self._probe_session_load()
        await self._probe_command_line()
        redact = TextRedactor(self._environ, self._command).redact_text
        return {name: set(map(redact, signature)) for name, signature in self._signatures.items()}

    async def capture_output(self, *arguments: str) -> str:
        """Return the combined stdout and stderr of the program run with `arguments`."""
        child = await asyncio.create_subprocess_exec(
            *self._command,
            *arguments,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            cwd=self._directory,
            env=self._environ,
            start_new_session=True,
        )
        try:
            printed, _ = await asyncio.wait_for(child.communicate(), TIMEOUT_SECONDS)
        except TimeoutError:
            raise UsageError(f"could not verify: `{arguments[0]}` did not end") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.wait()
        return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", printed.decode(errors="replace"))

    @asynccontextmanager
    async def _connect_client(self) -> AsyncIterator[None]:
        self._client = Client(
            [*self._command, "acp"],
            cwd=self._directory,
            env=self._environ,
            auth=False,
            transcript=True,
            on_request=self._handle_request,
        )
        async with self._client:
            yield

    async def _probe_session_setup(self) -> None:
        self._signatures["initialize"] = build_signature(dict(self._client.agent), exact=True)
        new = await self._client.request(
            "session/new", self._build_session_params(), timeout=TIMEOUT_SECONDS
        )
        self._signatures["session/new"] = build_signature(new)
        self._session = {"sessionId": get_nested(new, "sessionId")}
        messages = await self._send_request("session/set_mode", self._session | {"modeId": "agent"})
        self._signatures["session/set_mode"] = signatures.collect_kinds(messages) | build_signature(
            messages[-1]
        )

    async def _probe_errors(self) -> None:
        unknown = {"sessionId": _NO_SESSION}
        for name, method, params in (
            ("an unknown method", "session/frobnicate", {}),
            ("loading an unknown session", "session/load", unknown | self._build_session_params()),
            ("prompting an unknown session", "session/prompt", unknown | _build_prompt("Hello")),
            ("an unknown mode", "session/set_mode", self._session | {"modeId": "none"}),
            ("an unknown model", "session/set_model", self._session | {"modelId": "none"}),
            ("missing params", "session/new", {}),
        ):
            error = (await self._send_request(method, params))[-1].get("error")
            self._signatures[f"the error for {name}"] = build_signature(
                error, exact=name != "missing params"
            )

    async def _probe_turns(self) -> None:
        messages = await self._run_turn({"say": "Hello"})
        self._signatures["a first turn"] = signatures.collect_kinds(messages) | build_signature(
            messages[-1]
        )
        for name, kind, step in (
            ("reading a file", "read", _READ),
            ("writing a file", "edit", {"write": {"path": "new.txt", "content": "gamma"}}),
            ("running a command", "execute", {"run": _COMMAND}),
        ):
            messages = await self._run_turn(step)
            self._signatures[name] = signatures.summarize_tool_call(
                messages, kind, str(self._directory)
            )
        self._signatures["a request for permission"] = signatures.summarize_permission_request(
            messages
        )
        self._cancels = True
        messages = await self._run_turn({"run": "expr 6 + 2"})
        self._signatures["a cancel"] = (
            build_signature(messages[-1])
            if signatures.summarize_permission_request(messages)
            else set()
        )

    async def _probe_session_load(self) -> None:
        messages = await self._send_request(
            "session/load", self._session | self._build_session_params()
        )
        self._signatures["session/load in a new process"] = signatures.collect_kinds(
            messages
        ) | build_signature(messages[-1])
        messages = await self._send_request("session/list", {"cwd": str(self._directory)})
        self._signatures["session/list"] = build_signature(messages[-1])

    async def _probe_command_line(self) -> None:
        self._signatures["an unknown option"] = _get_first_line(
            await self.capture_output("--no-such-option")
        )
        self._signatures["models"] = signatures.summarize_model_list(
            await self.capture_output("models")
        )
        prompt = cues.prompt(_READ, {"say": "Done"})
        printed = await self.capture_output(
            "-p", "--trust", "--output-format", "stream-json", prompt
        )
        self._signatures["print mode"] = signatures.summarize_print_events(printed)

    async def _run_turn(self, step: Mapping[str, Any]) -> list[Message]:
        return await self._send_request(
            "session/prompt", self._session | _build_prompt(cues.prompt(step))
        )

    async def _send_request(self, method: str, params: Message) -> list[Message]:
        """Send a request and return the agent's messages up to and including the response."""
        before = len(self._client.transcript)
        with suppress(AgentError):
            await self._client.request(method, params, timeout=TIMEOUT_SECONDS)
        entries = self._client.transcript[before:]
        messages = [e.message for e in entries if e.sender == AGENT and isinstance(e.message, dict)]
        return messages[
            : 1 + max(index for index, item in enumerate(messages) if "method" not in item)
        ]

    async def _handle_request(self, request: Message) -> Message:
        """Allow the probe's own command once, and reject every other request."""
        if self._cancels:
            self._client.notify("session/cancel", self._session)
        if self._cancels or request["method"] != "session/request_permission":
            return {"outcome": {"outcome": "cancelled"}}
        is_ours = get_nested(request, "params", "toolCall", "title") == f"`{_COMMAND}`"
        option = "allow-once" if is_ours else "reject-once"
        return {"outcome": {"outcome": "selected", "optionId": option}}

    def _build_session_params(self) -> Message:
        return {"cwd": str(self._directory), "mcpServers": []}


def _build_prompt(text: str) -> Message:
    return {"prompt": [{"type": "text", "text": text}]}


def _get_first_line(text: str) -> Signature:
    return {text.strip().partition("\n")[0] or "no output"}
