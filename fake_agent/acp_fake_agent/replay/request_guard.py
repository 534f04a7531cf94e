"""Verifies the recorded requests with which the client would write a file or run a command."""

import json
import os
from typing import TYPE_CHECKING

from acp_fake_agent.replay.entry_queue import Step
from acp_fake_agent.replay.file_editor import FileDriftError, FileEditor, describe_unresolved
from acp_fake_agent.replay.file_system import (
    TRUST_ADVICE,
    WRITE_METHOD,
    is_inside_workspaces,
    read_current_text,
)
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_nested, get_object, get_text
from acp_harness.wire.jsonrpc import METHOD_NOT_FOUND
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.replay.terminals import TerminalStubs


class RequestGuard:
    """Makes the `EFFECT_METHODS` requests of one replay safe to send. Always `close` it.

    Stubs are written below `state_directory`, if there is one, so that a killed replay leaves none.
    """

    def __init__(self, state_directory: str | None) -> None:
        self._state_directory = state_directory
        self._stubs: TerminalStubs | None = None

    def verify_request(
        self,
        step: Step,
        request: Message,
        session: ReplaySession,
        editor: FileEditor,
        trusted: bool,
    ) -> Message:
        """Return what to send for the live `request` of `step`. Raises `FileDriftError`."""
        response = session.queue.find_response(step)
        was_rejected = response is not None and "error" in response.event
        if request["method"] != WRITE_METHOD and not trusted:
            return self._replace_command(request, response, session)
        try:
            if placeholders := session.bindings.find_unresolved(json.dumps(step.event)):
                reason = describe_unresolved(placeholders)
                method = request["method"]
                raise FileDriftError(f"The recorded {method} request is refused: {reason}.")
            if request["method"] == WRITE_METHOD:
                path, content = (get_text(request, "params", key) for key in ("path", "content"))
                editor.verify_client_write(path, content)
        except FileDriftError as error:
            if not was_rejected:
                raise
            if request["method"] == WRITE_METHOD:
                return _neutralize_write(request, session.workspaces, trusted, str(error))
        return request

    def close(self) -> None:
        if self._stubs:
            self._stubs.close()

    def _replace_command(
        self, request: Message, response: Step | None, session: ReplaySession
    ) -> Message:
        from acp_fake_agent.replay.terminals import TerminalStubs

        error = get_nested(response.event, "error") if response else None
        if error is not None and get_nested(error, "code") != METHOD_NOT_FOUND:
            command = escape_text(get_text(request, "params", "command"), limit=200)
            raise FileDriftError(
                f"The recorded terminal/create of {command} is refused: the client rejected it in "
                f"the recording, and would run it if it no longer does. {TRUST_ADVICE}"
            )
        self._stubs = self._stubs or TerminalStubs(self._state_directory)
        return self._stubs.replace_command(request, response, session)


def _neutralize_write(
    request: Message, workspaces: list[str], trusted: bool, report: str
) -> Message:
    """Return a write that was rejected in the recording, so that accepting it loses no data.

    Raises `FileDriftError` with `report`, the reason why the write is unsafe, if there is none.
    """
    path = get_text(request, "params", "path")
    if not (trusted or is_inside_workspaces(path, workspaces)):
        raise FileDriftError(f"{report} {TRUST_ADVICE}")
    if (content := read_current_text(path)) is not None:
        return request | {"params": get_object(request, "params") | {"content": content}}
    if not trusted:
        raise FileDriftError(f"{report} {TRUST_ADVICE}")
    if os.path.lexists(path):
        raise FileDriftError(f"{report} A rejected write may not name an existing non-UTF-8 file.")
    return request
