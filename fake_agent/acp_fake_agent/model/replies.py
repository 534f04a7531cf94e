"""Computes the model's next reply. The request's history shows how much of a cue is done."""

from collections.abc import Mapping
from typing import NamedTuple

from acp_fake_agent import cues
from acp_fake_agent.model.chat import HistoryItem, ModelRequest, ToolCall
from acp_fake_agent.model.tools import (
    TOOL_STEPS,
    Dispatcher,
    build_dispatched_call,
    build_tool_call,
)
from acp_fake_agent.scenario.steps import Step, iter_chunks

DEFAULT_TEXT = "Done."


class Reply(NamedTuple):
    """Text deltas and pauses in seconds, then perhaps a tool call; or an HTTP error `status`."""

    items: list[str | float]
    call: ToolCall | None = None
    status: int | None = None
    skipped_steps: tuple[str, ...] = ()
    """The steps for which the agent offered no tool."""
    call_step: str = ""
    """The name of the step that `call` executes."""


def build_reply(
    request: ModelRequest,
    tool_names: Mapping[str, str],
    dispatchers: Mapping[str, Dispatcher] | None = None,
) -> Reply:
    """Return the steps after the last tool call in the history, up to and with the next call."""
    steps, call_count = _find_active_cue(request.history)
    reply = Reply([])
    for step in steps:
        is_tool_step = step.name in TOOL_STEPS
        call = build_tool_call(step, request.tools, tool_names) if is_tool_step else None
        if not call and dispatchers and step.name in dispatchers:
            call = build_dispatched_call(step, request.tools, dispatchers[step.name])
        if call_count:
            call_count -= call is not None
        elif call:
            return reply._replace(call=call, call_step=step.name)
        elif is_tool_step:
            reply = reply._replace(skipped_steps=(*reply.skipped_steps, step.name))
        elif step.name == "fail":
            return reply._replace(items=[step.args["message"]], status=step.args["status"] or 400)
        elif step.name == "stop":
            break
        else:
            reply.items.extend(_build_items(step))
    if not any(isinstance(item, str) for item in reply.items):
        reply.items.append(DEFAULT_TEXT)  # Agents treat a reply without text as an error and retry.
    return reply


def _build_items(step: Step) -> list[str | float]:
    match step.name:
        case "say":
            return [step.args["text"]] * int(step.args["repeat"])
        case "stream":
            pause = float(step.args["interval"])
            pairs: list[list[str | float]] = [[chunk, pause] for chunk in iter_chunks(step.args)]
            return [item for pair in pairs for item in pair if item]
        case "delay":
            return [float(step.args["seconds"])]
        case "stall":
            return [float("inf")]
    return []


def _find_active_cue(history: list[HistoryItem]) -> tuple[list[Step], int]:
    """Return the cue of the current turn, and the number of tool calls that followed it."""
    call_count, next_kind = 0, None
    for item in reversed(history):
        if item.kind == "user" and (steps := cues.parse_cue(item.text)) is not None:
            return steps, call_count
        if item.kind == "assistant" and next_kind == "user":
            break  # An earlier turn ended here.
        call_count += item.kind == "call"
        next_kind = item.kind
    return [], 0
