"""The steps of a turn, each declared once with its keys and defaults.

A step is `{name: {key: value, ...}}`. `{name: value}` sets the first key, and the bare name takes
every default.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from acp_fake_agent.runtime.errors import format_suggestion
from acp_fake_agent.scenario.validators import (
    REQUIRED,
    Fields,
    ScenarioError,
    ValuePath,
    build_choice_validator,
    build_list_validator,
    build_number_validator,
    build_record_validator,
    build_type_error,
    normalize_key,
    validate_boolean,
    validate_count,
    validate_json,
    validate_mapping,
    validate_seconds,
    validate_text,
)

__all__ = ["STEPS", "ScenarioError", "Step", "iter_chunks", "read_steps"]

MAX_NESTING = 20
MAX_CHARACTERS = 2**30
STOP_REASONS = ("end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled")
TOOL_KINDS = (
    *("read", "edit", "delete", "move", "search"),
    *("execute", "think", "fetch", "switch_mode", "other"),
)


class Step(NamedTuple):
    """One validated step. `args` has every key of its kind."""

    name: str
    args: dict[str, Any]


def _validate_chunks(value: Any, value_path: ValuePath) -> Any:
    return (
        validate_count(value, value_path)
        if isinstance(value, int)
        else build_list_validator(validate_text)(value, value_path)
    )


_PLAN_ENTRY: Fields = {
    "content": (validate_text, REQUIRED),
    "status": (build_choice_validator("pending", "in_progress", "completed"), "pending"),
    "priority": (build_choice_validator("high", "medium", "low"), "medium"),
}
_OPTION: Fields = {
    "kind": (
        build_choice_validator("allow_once", "allow_always", "reject_once", "reject_always"),
        REQUIRED,
    ),
    "id": (validate_text, None),
    "name": (validate_text, None),
}
_INTEGER = build_number_validator(-(2**31), 2**31 - 1, whole=True)
_TOOL: Fields = {"permission": (validate_boolean, None), "direct": (validate_boolean, False)}

STEPS: Mapping[str, Fields] = {
    "say": {"text": (validate_text, REQUIRED), "repeat": (validate_count, 1)},
    "stream": {
        "chunks": (_validate_chunks, REQUIRED),
        "repeat": (validate_count, 1),
        "interval": (validate_seconds, 0),
    },
    "think": {"text": (validate_text, REQUIRED)},
    "read": {
        "path": (validate_text, REQUIRED),
        "line": (validate_count, None),
        "limit": (validate_count, None),
        **_TOOL,
    },
    "write": {"path": (validate_text, REQUIRED), "content": (validate_text, REQUIRED), **_TOOL},
    "patch": {
        "path": (validate_text, REQUIRED),
        "old": (validate_text, REQUIRED),
        "new": (validate_text, REQUIRED),
    },
    "edit": {
        "path": (validate_text, REQUIRED),
        "content": (validate_text, None),
        "append": (validate_boolean, False),
    },
    "run": {
        "command": (validate_text, REQUIRED),
        "output": (validate_text, None),
        "exit_code": (build_number_validator(0, 255, whole=True), 0),
        "timeout": (validate_seconds, None),
        "background": (validate_boolean, False),
        **_TOOL,
    },
    "tool": {
        "title": (validate_text, REQUIRED),
        "name": (validate_text, None),
        "kind": (build_choice_validator(*TOOL_KINDS), "other"),
        "input": (validate_json, None),
        "output": (validate_json, None),
        "background": (validate_boolean, False),
        "status": (
            build_choice_validator("completed", "failed", "in_progress", "pending"),
            "completed",
        ),
        "permission": (validate_boolean, None),
        "options": (build_list_validator(build_record_validator(_OPTION)), None),
    },
    "mcp": {
        "tool": (validate_text, REQUIRED),
        "server": (validate_text, None),
        "arguments": (validate_mapping, {}),
    },
    "plan": {"entries": (build_list_validator(build_record_validator(_PLAN_ENTRY)), REQUIRED)},
    "usage": {
        "used": (validate_count, None),
        "size": (validate_count, 200_000),
        "cost": (build_number_validator(0, 10**12), None),
        "currency": (validate_text, "USD"),
        "input_tokens": (validate_count, 0),
        "output_tokens": (validate_count, 0),
        "cache_read_tokens": (validate_count, 0),
        "cache_write_tokens": (validate_count, 0),
    },
    "ask": {
        "mode": (build_choice_validator("form", "url"), "form"),
        "message": (validate_text, "What is your name?"),
        "schema": (validate_mapping, None),
        "url": (validate_text, "https://example.invalid/connect"),
    },
    "subagent": {"task": (validate_text, "Look around."), "steps": (validate_json, ())},
    "compact": {"summary": (validate_text, "The conversation so far.")},
    "notice": {
        "title": (validate_text, REQUIRED),
        "severity": (validate_text, "info"),
        "description": (validate_text, None),
    },
    "mode": {"id": (validate_text, REQUIRED)},
    "delay": {"seconds": (validate_seconds, REQUIRED)},
    "stall": {},
    "hang": {},
    "stop": {"reason": (build_choice_validator(*STOP_REASONS), "end_turn")},
    "fail": {
        "message": (validate_text, "The model request failed."),
        "code": (_INTEGER, -32603),
        "data": (validate_json, None),
        "status": (build_number_validator(400, 599, whole=True), None),
    },
    "crash": {
        "status": (build_number_validator(-31, 255, whole=True), 1),
        "stderr": (validate_text, ""),
    },
    "stderr": {"text": (validate_text, REQUIRED), "repeat": (validate_count, 1)},
    "raw": {
        "text": (validate_text, ""),
        "hex": (validate_text, None),
        "newline": (validate_boolean, True),
    },
    "split": {"size": (validate_count, 1), "interval": (validate_seconds, 0.001)},
    "update": {"update": (validate_mapping, REQUIRED)},
    "request": {
        "method": (validate_text, REQUIRED),
        "params": (validate_json, None),
        "wait": (validate_boolean, True),
    },
    "notify": {"method": (validate_text, REQUIRED), "params": (validate_json, None)},
}


def read_steps(
    value: Any, value_path: ValuePath = (), *, allowed: Collection[str] = STEPS
) -> list[Step]:
    """Validate a list of steps and fill in their defaults."""
    if value_path.count("subagent") > MAX_NESTING:
        raise ScenarioError(
            f"subagents are nested deeper than the limit of {MAX_NESTING}", value_path
        )
    steps: list[Step] = build_list_validator(lambda step, at: _read_step(step, at, allowed))(
        value, value_path
    )
    return steps


def _read_step(step: Any, value_path: ValuePath, allowed: Collection[str]) -> Step:
    if isinstance(step, str):
        step = {step: None}
    if not isinstance(step, dict) or not step:
        raise build_type_error("a step, such as `say: Hello`", step, value_path)
    (key, value), *others = step.items()
    name = normalize_key(key)
    if name not in allowed:
        raise ScenarioError(
            f"unknown step {key!r}{format_suggestion(key, allowed)}", (*value_path, key)
        )
    if others:
        extra = others[0][0]
        hint = (
            "start it with a dash" if normalize_key(extra) in STEPS else f"indent it under {key!r}"
        )
        raise ScenarioError(
            f"{extra!r} stands beside the step {key!r}; {hint}", (*value_path, extra)
        )
    value_path = (*value_path, key)
    if name == "update":
        return Step(name, {"update": validate_mapping(value, value_path)})
    if name == "fail" and type(value) is int:
        value = {"status": value}
    args = build_record_validator(STEPS[name])(None if value is True else value, value_path)
    if name == "subagent":
        args["steps"] = read_steps(args["steps"], (*value_path, "steps"), allowed=allowed)
    _check_step_limits(name, args, value_path)
    return Step(name, args)


def _check_step_limits(name: str, args: dict[str, Any], value_path: ValuePath) -> None:
    if name in ("say", "stderr") and len(args["text"]) * args["repeat"] > MAX_CHARACTERS:
        raise ScenarioError(f"more than the limit of {MAX_CHARACTERS:,} characters", value_path)
    if name == "raw" and args["hex"] is not None:
        try:
            bytes.fromhex(args["hex"])
        except ValueError:
            raise build_type_error(
                "pairs of hexadecimal digits", args["hex"], (*value_path, "hex")
            ) from None


def iter_chunks(stream: Mapping[str, Any]) -> Iterator[str]:
    """Yield the chunks of a `stream` step. A number N stands for the N words `w0 `, `w1 `, ..."""
    for _ in range(stream["repeat"] if stream["chunks"] else 0):
        if isinstance(stream["chunks"], int):
            yield from map("w{} ".format, range(stream["chunks"]))
        else:
            yield from stream["chunks"]
