"""Cursor's print mode: one process for each turn, the prompt on stdin, events on stdout."""

import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acp_harness.backends.cleanup_tasks import GRACE_SECONDS, CleanupTasks
from acp_harness.backends.interface import (
    IMAGES_UNSUPPORTED,
    Failure,
    Image,
    Listener,
    Outcome,
    PermissionHandler,
)
from acp_harness.backends.stream_json import Translator
from acp_harness.transport.errors import SpawnError
from acp_harness.transport.process import Process
from acp_harness.wire.framing import LimitError

_CHAT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


def build_arguments(
    workspace: str, model: str | None, resume: str | None, *, force: bool
) -> list[str]:
    """Return the arguments of one turn. A `resume` id that could parse as an option is omitted."""
    argv = ["--print", "--output-format", "stream-json", "--stream-partial-output"]
    argv += ["--workspace", workspace, "--model", model or "auto"]
    if resume and _CHAT_ID.fullmatch(resume):
        argv += ["--resume", resume]
    return [*argv, "--force" if force else "--trust"]  # Without either, Cursor refuses to start.


class PrintBackend:
    """Runs `command` in print mode. With `force`, Cursor runs any tool that is not denied."""

    def __init__(
        self, command: Sequence[str], *, cwd: str | Path, env: Mapping[str, str], force: bool
    ) -> None:
        self.command, self.cwd, self.env, self.force = command, str(cwd), env, force
        self.running: set[PrintConversation] = set()
        self.cleanup = CleanupTasks()

    async def open_conversation(
        self, *, model: str | None = None, resume: str | None = None
    ) -> "PrintConversation":
        """Return a conversation. `send_prompt` starts the process and reports a spawn error."""
        return PrintConversation(self, model, resume)

    async def close(self) -> None:
        """Cancel every turn and wait for its process to exit."""
        for conversation in list(self.running):
            conversation.cancel_turn()
        await self.cleanup.wait_for_tasks()


class PrintConversation:
    """A chat that Cursor keeps on disk between the processes of its turns."""

    def __init__(self, backend: PrintBackend, model: str | None, resume: str | None) -> None:
        self._backend, self._model, self._resume = backend, model, resume
        self.resumed = bool(resume)
        self.may_report_cost = False
        self._translator = Translator()
        self._process: Process | None = None
        self._cancelled = False

    @property
    def session_id(self) -> str | None:
        """The last session id in an event, if it is safe on a command line."""
        session_id = self._translator.session_id
        return session_id if session_id and _CHAT_ID.fullmatch(session_id) else None

    async def send_prompt(
        self,
        prompt: str,
        listener: Listener,
        handle_permission: PermissionHandler,
        *,
        images: Sequence[Image] = (),
    ) -> Outcome:
        """Run one process until it exits. Print mode never calls `handle_permission`."""
        if images:
            return Outcome(failure=IMAGES_UNSUPPORTED)
        backend = self._backend
        self._resume = self.session_id or self._resume
        self._translator, self._cancelled = Translator(), False
        argv = build_arguments(backend.cwd, self._model, self._resume, force=backend.force)
        backend.running.add(self)
        try:
            process = self._process = await Process.start_process(
                [*backend.command, *argv], cwd=backend.cwd, env=backend.env
            )
            return await self._run_turn(process, prompt, listener)
        except (SpawnError, LimitError) as error:
            return Outcome(failure=Failure(str(error), gone=True))
        finally:
            backend.running.discard(self)
            self._terminate_process()

    def cancel_turn(self) -> None:
        """Send SIGTERM before returning, so that the agent starts no further tool."""
        self._cancelled = True
        self._terminate_process()

    async def close(self) -> None:
        """Cancel an open turn without waiting for its process."""
        self.cancel_turn()

    async def _run_turn(self, process: Process, prompt: str, listener: Listener) -> Outcome:
        process.write(prompt.encode(errors="replace"))
        process.close_stdin()
        while not self._cancelled:
            data = await process.read()
            updates = self._translator.feed(data)
            if not self._cancelled and (data or updates):
                await listener(updates)
            if not data:
                break
        status = None if self._cancelled else await process.wait()
        if self._cancelled:
            return Outcome("cancelled")
        return _build_outcome(self._translator.result, status, process.stderr_tail)

    def _terminate_process(self) -> None:
        if process := self._process:
            self._process = None
            process.signal(signal.SIGTERM)
            self._backend.cleanup.start_task(process.close(eof_grace=0, term_grace=GRACE_SECONDS))


def _build_outcome(result: dict[str, Any] | None, status: int | None, stderr: str) -> Outcome:
    """Build the outcome. A failure with `end_turn` is a successful `result` and a non-zero exit."""
    event = result or {}
    usage = event["usage"] if type(event.get("usage")) is dict else None
    reported = event.get("is_error") is True or event.get("subtype") == "error"
    if not reported and not status:
        return Outcome("end_turn", usage)
    error = event.get("error")
    texts = [error.get("message") if type(error) is dict else None, event.get("result")]
    texts = [*(texts if reported else ()), stderr, f"The agent failed with exit code {status}."]
    text = next(text.strip() for text in texts if type(text) is str and text.strip())
    failure = Failure(text, exit_status=status or None)
    return Outcome("end_turn" if result and not reported else None, usage, failure)
