"""Saves a recording, unless it would replace a complete cassette with an incomplete one."""

import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from acp_fake_agent.record import check_output_path
from acp_fake_agent.record.cassette_builder import build_cassette
from acp_fake_agent.replay.turn_state import TurnState
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.cassette.format import SUFFIX, Cassette, CassetteError, load, save
from acp_harness.cassette.normalize import Recording
from acp_harness.cassette.placeholders import Root
from acp_harness.cassette.render import describe_event
from acp_harness.cassette.stability import is_same_conversation
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.request_tracker import DuplexRequestTracker
from acp_harness.wire.transcript import CLIENT, Entry, Eof, Exit

FAILED_SUFFIX = ".failed" + SUFFIX


class CassetteNotReplacedError(Exception):
    """The new recording is incomplete and the existing cassette is not."""


def get_failed_path(path: str) -> str:
    """Return the path for a recording that must not replace the cassette at `path`."""
    return path.removesuffix(SUFFIX) + FAILED_SUFFIX


def store_cassette(
    path: str, cassette: Cassette, *, is_old_stale: bool = False
) -> Literal["recorded", "unchanged"]:
    """Save `cassette` if its conversation changed or `is_old_stale`.

    Raises `CassetteNotReplacedError`.
    """
    try:
        old = load(path, packed=True) if os.path.isfile(path) else None
    except CassetteError:
        old = None
        check_output_path(path)
    if old is not None:
        if (cause := find_abnormal_ending(cassette)) and not find_abnormal_ending(old):
            failed_path = get_failed_path(path)
            save(failed_path, cassette)
            raise CassetteNotReplacedError(
                f"Did not overwrite {path}: the new recording is incomplete ({cause}). "
                f"Saved it as {failed_path}; rename that file to use it."
            )
        if not is_old_stale and is_same_conversation(old, cassette):
            return "unchanged"
    save(path, cassette)
    return "recorded"


def store_standalone(
    path: str,
    recording: Recording,
    roots: Sequence[Root],
    secrets: Sequence[str | re.Pattern[str]],
    *,
    append: bool,
    keep_personal_data: bool,
) -> list[str]:
    """Save one process that was recorded without the plugin, and return warnings for the user."""
    if recording.failure:
        raise UsageError(recording.failure)
    # With `append`, a later process may load this session, so its id must not change.
    cassette, warnings = build_cassette(
        [recording],
        path,
        roots,
        secrets,
        stable_ids=not append,
        keep_personal_data=keep_personal_data,
    )
    try:
        if append:
            with _lock_directory(os.path.dirname(path)):
                has_content = os.path.exists(path) and os.path.getsize(path)
                save(path, [*(load(path, packed=True) if has_content else []), *cassette])
        else:
            store_cassette(path, cassette)
    except ValueError as error:
        raise UsageError(str(error)) from None
    except CassetteNotReplacedError as error:
        return [str(error)]
    return warnings


def find_abnormal_ending(cassette: Cassette) -> str | None:
    """Describe the first crash, unanswered request or open turn in `cassette`, if any."""
    return next(
        filter(None, (_describe_abnormal_ending(process.transcript) for process in cassette)), None
    )


def _describe_abnormal_ending(transcript: Sequence[Entry]) -> str | None:
    methods: DuplexRequestTracker[object] = DuplexRequestTracker()
    turns = TurnState()
    uses_acp = client_closed = False
    for sender, event, _, _ in transcript:
        if isinstance(event, dict):
            methods.track_message(sender, event, event.get("method"))
            turns.track_message(sender, event)
            uses_acp |= sender == CLIENT and get_message_kind(event) == "request"
        elif isinstance(event, Eof):
            client_closed |= sender == CLIENT and uses_acp
        elif isinstance(event, Exit) and event.status and not client_closed:
            return f"the agent {describe_event(event)}"
    unanswered = (f"{method} is never answered" for method in methods[CLIENT])
    return next(unanswered, "a turn never ends" if turns.get_open_turns() else None)


@contextmanager
def _lock_directory(directory: str) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
