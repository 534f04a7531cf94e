"""Formats drift reports. Secrets in the client's live messages are redacted."""

import difflib
import json
import os
import shlex
from collections.abc import Iterator
from typing import Any

from acp_fake_agent.replay.file_system import TRUST_ADVICE
from acp_fake_agent.replay.recording_selector import RecordingSelector
from acp_fake_agent.replay.replay_session import ReplaySession
from acp_harness.cassette.match import ABSENT, Difference
from acp_harness.cassette.placeholders import Bindings
from acp_harness.cassette.redact import Redactor
from acp_harness.cassette.render import describe_event
from acp_harness.cassette.rewrite import map_event, map_strings
from acp_harness.printable import escape_text
from acp_harness.wire.transcript import Effect, Eof, Event, Junk, Message

STDERR_PREFIX = "acp-fake-agent: drift from"
_WIDTH = 160
_MAX_LINES = 40
_MAX_COMPARED = 200


def format_mismatch(
    selector: RecordingSelector, session: ReplaySession, item: Message | Junk
) -> str:
    """Report that `item` matches no step, with a diff against the nearest remaining step."""
    redactor = Redactor(selector.environ, selector.arguments)
    if isinstance(item, dict):
        redacted = redactor.redact_json(item)
    else:
        redacted = map_event(item, lambda text, _: redactor.redact_text(text))
    lines = [
        "The client sent a message that the recording does not have:",
        f"  {describe_event(redacted)}",
    ]
    steps = [
        s for s in session.queue.list_remaining() if s.is_awaited and not isinstance(s.event, Eof)
    ]
    if not steps:
        return "\n".join([*lines, "The recording has no more messages from the client."])
    live, displayed = session.to_recorded_message(item), session.to_recorded_message(redacted)
    method = live.get("method") if isinstance(live, dict) else None
    same_method = [step for step in steps if _get_method(step.event) == method][:_MAX_COMPARED]
    nearest = min(
        same_method or steps[:1],
        key=lambda step: _measure_distance(session.find_differences(step, live, {})),
    )
    fields = {difference.field for difference in session.find_differences(nearest, live, {})}
    if not (same_method and fields):
        expected = describe_event(_fill_placeholders(steps[0].event, session.bindings))
        return "\n".join([*lines, "The recording goes on with:", f"  {expected}"])
    # Fields are compared by their real values and displayed by their redacted values.
    differences = [
        difference
        for difference in session.find_differences(nearest, displayed, {})
        if difference.field in fields
    ]
    lines.append(f"The nearest recorded one (-) is entry {nearest.entry_index + 1}; it differs in:")
    lines += _format_differences(differences, session.bindings)
    if nearest.method.startswith("terminal/") and not selector.is_trusted:
        lines.append(f"Replay sent a stub in place of the terminal's command. {TRUST_ADVICE}")
    return "\n".join(lines)


def format_mcp_mismatch(call: Message, differences: list[Difference], bindings: Bindings) -> str:
    """Report that the live outcome of the MCP `call` differs from the recorded one."""
    redactor = Redactor(os.environ)
    redacted = [item._replace(live=redactor.redact_json(item.live)) for item in differences]
    lines = [
        "An MCP server gave another result than in the recording (-):",
        f"  {describe_event(Effect('mcp', redactor.redact_json(call)))}",
    ]
    return "\n".join([*lines, *_format_differences(redacted, bindings)])


def format_failed_effect(effect: Effect, cause: str) -> str:
    """Report that the recorded `effect` could not be reproduced."""
    cause = escape_text(Redactor(os.environ).redact_text(cause), limit=_WIDTH * 2)
    return f"This recorded effect cannot be reproduced:\n  {describe_event(effect)}\n  {cause}"


def format_missing_message(bindings: Bindings | None, event: Event, *, closed: bool) -> str:
    """Report that the client did not send the recorded `event`."""
    if isinstance(event, Eof):
        return "The client waits for a response that the agent never sent in the recording."
    verb = "never sent" if closed else "waits for the agent, but has not sent"
    displayed = describe_event(
        _fill_placeholders(event, bindings) if bindings else event, width=_WIDTH * 2
    )
    return f"The client {verb} this recorded message:\n  {displayed}"


def format_missing_process(argv: list[str]) -> str:
    return f"The test never started this recorded process:\n  {_format_command(argv)}"


def format_unknown_command(selector: RecordingSelector) -> str:
    live = Redactor(selector.environ, selector.arguments).redact_argv(
        [selector.program, *selector.arguments]
    )
    if any(selector.iter_sessions()):
        return (
            f"This command was started more often than in the recording:\n  {_format_command(live)}"
        )
    recorded = [shlex.join(argv) for argv in selector.iter_commands()]
    lines = ["The recording does not have this command (+):"]
    for nearest in difflib.get_close_matches(shlex.join(live), recorded, n=1, cutoff=0):
        lines = ["The recording does not have this command (+). The nearest is (-):"]
        return "\n".join([*lines, *_format_text_diff(nearest, shlex.join(live))])
    return "\n".join([*lines, f"  + {_format_command(live)}"])


def format_for_stderr(report: str, selector: RecordingSelector) -> str:
    """Return `report` with the cassette path and the command that records it again."""
    command = f"acp-fake-agent --record {shlex.quote(selector.path)} -- AGENT..."
    return (
        f"{STDERR_PREFIX} {escape_text(selector.path)}\n{report}\n"
        f"Record it again with `pytest --acp-record=all`, or: {escape_text(command)}\n"
    )


def _get_method(event: Event) -> Any:
    return event.get("method") if isinstance(event, dict) else None


def _measure_distance(differences: list[Difference]) -> float:
    texts = (
        (str(difference.recorded)[:2000], str(difference.live)[:2000]) for difference in differences
    )
    return sum(2 - difflib.SequenceMatcher(None, *pair).quick_ratio() for pair in texts)


def _fill_placeholders(event: Event, bindings: Bindings) -> Event:
    return map_event(event, lambda text, _: bindings.fill_placeholders(text, secrets=False))


def _format_differences(differences: list[Difference], bindings: Bindings) -> list[str]:
    lines = []
    for field, recorded, live in differences:
        old = map_strings(recorded, lambda text, _: bindings.fill_placeholders(text, secrets=False))
        lines.append(f"  {escape_text(field, limit=_WIDTH)}")
        if isinstance(old, str) and isinstance(live, str):
            lines += _format_text_diff(old, live)
        else:
            lines += [
                _format_diff_line("-", _format_value(old)),
                _format_diff_line("+", _format_value(live)),
            ]
    return lines if len(lines) <= _MAX_LINES else [*lines[:_MAX_LINES], "  ..."]


def _format_text_diff(old: str, new: str) -> Iterator[str]:
    """Yield a line diff. A long line is truncated to just before the first difference."""
    prefix_length = len(os.path.commonprefix([old, new]))  # noqa: RUF071 (these are no paths)
    if prefix_length - (old.rfind("\n", 0, prefix_length) + 1) > _WIDTH // 2:
        old, new = "…" + old[prefix_length - 30 :], "…" + new[prefix_length - 30 :]
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=1))
    return (_format_diff_line(line[0], line[1:]) for line in lines[3:] if not line.startswith("@@"))


def _format_diff_line(sign: str, text: str) -> str:
    return f"  {sign} {escape_text(text, limit=_WIDTH)}"


def _format_value(value: Any) -> str:
    return "(absent)" if value is ABSENT else json.dumps(value, ensure_ascii=False)


def _format_command(argv: list[str]) -> str:
    return escape_text(shlex.join(argv), limit=_WIDTH * 2)
