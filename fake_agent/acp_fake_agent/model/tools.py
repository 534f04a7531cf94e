"""Turns a cued step into a call of one of the agent's own tools, with arguments that fit it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from acp_fake_agent import cues
from acp_fake_agent.model import tool_matching
from acp_fake_agent.model.chat import Json, Tool, ToolCall, generate_id
from acp_fake_agent.model.tool_matching import COMMAND, CONTENT, PATH, PLAN_ENTRIES, TASK
from acp_fake_agent.scenario.steps import Step

_Values: TypeAlias = dict[str, Any]
"""Argument values. Each key lists the normalized parameter names that agents use for the value."""

_PLACEHOLDERS: Json = {"boolean": False, "integer": 1, "number": 1, "array": [], "object": {}}
_REQUIRED_VALUES = {"subagenttype": "general", "agentname": "generalist"}
"""Values for parameters that are set only if the schema requires them, by normalized name."""


class Dispatcher(NamedTuple):
    """The tool through which the model calls a tool that the agent does not offer directly."""

    tool: str
    arguments: Mapping[str, str]
    """Templates. `{arguments}` and `{prompt}` are JSON inside other text, and values if alone."""


DISPATCHED_STEPS = ("mcp", "subagent")


def build_dispatched_call(
    step: Step, tools: Sequence[Tool], dispatcher: Dispatcher
) -> ToolCall | None:
    """Return the call for one of `DISPATCHED_STEPS`. An `mcp` step has to name its server."""
    tool = next((tool for tool in tools if tool.name == dispatcher.tool), None)
    if tool is None or (step.name == "mcp" and not step.args["server"]):
        return None
    if step.name == "mcp":
        names = {"{server}": step.args["server"], "{tool}": step.args["tool"]}
        values = {"{arguments}": step.args["arguments"]}
    else:
        names, values = {}, {"{prompt}": _build_subagent_values(step.args)[TASK]}
    texts = names | {key: json.dumps(value) for key, value in values.items()}
    arguments = {
        name: values.get(template, re.sub("|".join(texts), lambda key: texts[key[0]], template))
        for name, template in dispatcher.arguments.items()
    }
    return ToolCall(tool, arguments, generate_id("call"))


def _build_read_values(step: Json) -> _Values:
    """A read of the whole file has no range, because some agents overwrite only after that."""
    if (step["line"] or 1) == 1 and step["limit"] is None:
        return {PATH: step["path"]}
    line_range = {"line offset startline lineoffset": step["line"], "limit nlines": step["limit"]}
    return {PATH: step["path"]} | {names: value for names, value in line_range.items() if value}


def _build_run_values(step: Json) -> _Values:
    return {
        COMMAND: step["command"],
        # Codex asks for permission only if a command requests to leave the sandbox.
        "sandboxpermissions": "require_escalated",
        "justification": "The cue says so.",
    }


def _build_plan_values(step: Json) -> _Values:
    entries = [
        {"content step description activeform title": entry["content"], "id": str(number)}
        | {"status": entry["status"], "priority": entry["priority"]}
        for number, entry in enumerate(step["entries"], 1)
    ]
    return {PLAN_ENTRIES: entries, "action": "write"}


def _build_ask_values(step: Json) -> _Values:
    options = [{"label": label, "description": label} for label in ("Yes", "No")]
    question = {"question": step["message"], "header": "Question", "options": options}
    return {"questions": [question], "question message": step["message"]}


def _build_subagent_values(step: Json) -> _Values:
    steps = [
        {name: {key: value for key, value in args.items() if value is not None and key != "steps"}}
        for name, args in step["steps"]
    ]
    return {TASK: f"{step['task']}\n{cues.format_cue_line(steps)}", "description": step["task"]}


_VALUE_BUILDERS: Mapping[str, Callable[[Json], _Values]] = {
    "read": _build_read_values,
    "write": lambda step: {PATH: step["path"], CONTENT: step["content"]},
    "run": _build_run_values,
    "plan": _build_plan_values,
    "ask": _build_ask_values,
    "subagent": _build_subagent_values,
}
TOOL_STEPS = (*_VALUE_BUILDERS, "mcp")


def build_tool_call(
    step: Step, tools: Sequence[Tool], tool_names: Mapping[str, str]
) -> ToolCall | None:
    """Return the call for one of `TOOL_STEPS`, or None if the agent offers no tool for it.

    `tool_names` overrides the choice of tool, by step name.
    """
    if step.name in tool_names:
        tool = next((tool for tool in tools if tool.name == tool_names[step.name]), None)
    elif step.name == "mcp":
        tool = tool_matching.find_mcp_tool(step.args["server"], step.args["tool"], tools)
    elif (tool := tool_matching.find_tool(step.name, tools)) is None and step.name == "write":
        return _build_patch_call(step.args, tools)
    if tool is None:
        return None
    if step.name == "mcp":
        return ToolCall(tool, step.args["arguments"], generate_id("call"))
    values = _VALUE_BUILDERS[step.name](step.args)
    return ToolCall(tool, _fit_to_schema(tool.schema, values, tool.schema), generate_id("call"))


def _build_patch_call(step: Json, tools: Sequence[Tool]) -> ToolCall | None:
    """Codex has no write tool. It applies this command as a patch instead of running it."""
    lines = "".join(f"+{line}\n" for line in step["content"].splitlines())
    patch = f"*** Begin Patch\n*** Add File: {step['path']}\n{lines}*** End Patch"
    for tool in tools:
        if tool.name == "exec_command":
            return ToolCall(
                tool, {"cmd": f"apply_patch <<'EOF'\n{patch}\nEOF"}, generate_id("call")
            )
    return None


def _resolve_schema(schema: Json, root: Json) -> Json:
    """Follow a local `$ref`, and take the first alternative of `anyOf` that is not null."""
    if reference := schema.get("$ref"):
        schema = root
        for key in reference.split("/")[1:]:
            schema = schema.get(key, {})
    alternatives = [item for item in schema.get("anyOf", ()) if item.get("type") != "null"]
    return _resolve_schema(alternatives[0], root) if alternatives else schema


def _fit_to_schema(schema: Json, value: Any, root: Json) -> Any:
    """Return `value` under the names that `schema` declares, with whatever else it requires."""
    schema = _resolve_schema(schema, root)
    value_type = str(schema.get("type")).lower()
    if isinstance(value, list):
        return [_fit_to_schema(schema.get("items", {}), item, root) for item in value]
    if not isinstance(value, dict):
        if value not in schema.get("enum", [value]):
            return _build_placeholder(schema)
        return ["sh", "-c", value] if value_type == "array" else value
    if value_type == "string":
        return next(iter(value.values()))
    properties = schema.get("properties", {})
    required = schema.get("required", ())
    arguments = {
        name: _build_placeholder(_resolve_schema(properties.get(name, {}), root), name)
        for name in required
    }
    for names, item in value.items():
        matches = [
            name for name in properties if tool_matching.normalize_name(name) in names.split()
        ]
        # Optional synonyms, such as a `script` beside a required `command`, stay unset.
        for name in [name for name in matches if name in required] or matches[:1]:
            arguments[name] = _fit_to_schema(properties[name], item, root)
    return arguments


def _build_placeholder(schema: Json, name: str = "") -> Any:
    text = _REQUIRED_VALUES.get(tool_matching.normalize_name(name), "As cued")
    value = _PLACEHOLDERS.get(str(schema.get("type")).lower(), text)
    return schema.get("default", schema.get("enum", [value])[0])
