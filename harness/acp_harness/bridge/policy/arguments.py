"""Converting a call's arguments from Cursor's spelling to the tool's schema.

Every function returns new arguments and leaves its input unchanged.
"""

import re
from typing import Any

from acp_harness.bridge.policy.questions import repair_questions
from acp_harness.bridge.policy.tools import Tool, build_alias_table, is_edit, is_write
from acp_harness.bridge.policy.values import (
    Json,
    convert_to_text,
    is_nonblank,
    normalize_name,
    omit_keys,
)
from acp_harness.settings.bridge import BridgeSettings

_KEY_ALIASES = build_alias_table(
    {
        "path": "filepath filename file targetpath targetfile directorypath directory "
        "targetdirectory dir folder",
        "pattern": "globpattern filepattern searchpattern",
        "include": "includepattern",
        "cwd": "workingdirectory workdir currentdirectory",
        "command": "cmd script shellcommand terminalcommand",
        "content": "contents text body data payload streamcontent filetext",
        "force": "recursive",
        "old_string": "oldstring",
        "new_string": "newstring",
    }
)
_STATUS_ALIASES = build_alias_table(
    {
        "pending": "todo pending",
        "in_progress": "inprogress in_progress",
        "completed": "done complete completed",
    }
)
_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_SCHEMA_KEYS = {"path": "filePath", "cwd": "workdir", "subagent_type": "agent"}
EDIT_KEYS = {"path": "filePath", "old_string": "oldString", "new_string": "newString"}


def repair_arguments(tool: Tool, arguments: Json, settings: BridgeSettings) -> Json:
    """Return `arguments` adapted to the schema of `tool`, as far as that is safe."""
    arguments = _repair_for_tool(tool, _normalize_keys(tool, arguments), settings)
    if not is_edit(tool.name):
        arguments = _rename_to_schema_keys(tool, arguments)
    if (tool.schema or {}).get("additionalProperties") is False and not is_schemaless_edit(tool):
        arguments = {key: value for key, value in arguments.items() if key in tool.declared}
    return arguments


def is_schemaless_edit(tool: Tool) -> bool:
    """Return whether `tool` is an edit that declares no parameters; OpenCode's are assumed."""
    return is_edit(tool.name) and not tool.declared


def _normalize_keys(tool: Tool, arguments: Json) -> Json:
    renamed: Json = {}
    for key, value in arguments.items():
        name = key if key in tool.declared else _KEY_ALIASES.get(normalize_name(key), key)
        if name == key or (name not in arguments and name not in renamed):
            renamed[name] = value
    return renamed


def _repair_for_tool(tool: Tool, arguments: Json, settings: BridgeSettings) -> Json:
    if is_edit(tool.name) and settings.edit_compat_repair:
        return (
            _repair_edit(tool, arguments) if tool.declared else _repair_schemaless_edit(arguments)
        )
    if is_write(tool.name):
        return _repair_write(arguments)
    match tool.name.lower():
        case "bash" | "shell" | "oc_bash":
            return _repair_shell(arguments)
        case "grep" | "oc_grep":
            return _repair_grep(tool, arguments)
        case "rm" | "oc_rm":
            return _repair_remove(arguments)
        case "todowrite" if isinstance(arguments.get("todos"), list):
            return arguments | {"todos": [_repair_todo(todo) for todo in arguments["todos"]]}
        case "question" if settings.question_compat_repair:
            return repair_questions(arguments)
    return arguments


def _repair_shell(arguments: Json) -> Json:
    argv = arguments.get("command")
    if isinstance(argv, dict) and "command" in argv:
        rest = argv.get("args")
        argv = [argv["command"], *(rest if isinstance(rest, list) else [rest])]
    if isinstance(argv, list) and (line := " ".join(filter(None, map(convert_to_text, argv)))):
        arguments = arguments | {"command": line}
    if is_nonblank(arguments.get("path")) and arguments.keys().isdisjoint(("cwd", "workdir")):
        arguments = arguments | {"cwd": arguments["path"]}
    return arguments


def _repair_grep(tool: Tool, arguments: Json) -> Json:
    if "glob" not in tool.declared:
        arguments = _rename_key(arguments, "glob", "include")
    if "caseInsensitive" in tool.declared:
        return arguments
    ignores_case = arguments.get("caseInsensitive") is True
    arguments = omit_keys(arguments, "caseInsensitive")
    if ignores_case and "caseSensitive" in tool.declared:
        return arguments | {"caseSensitive": False}
    if ignores_case and isinstance(arguments.get("pattern"), str):
        return arguments | {"pattern": f"(?i){arguments['pattern']}"}
    return arguments


def _repair_remove(arguments: Json) -> Json:
    if isinstance(force := arguments.get("force"), str):
        return arguments | {"force": _BOOLEANS.get(force.strip().lower(), force)}
    return arguments


def _repair_todo(todo: Any) -> Any:
    if not isinstance(todo, dict):
        return todo
    if isinstance(status := todo.get("status"), str):
        normalized = re.sub(r"[\s-]+", "_", status.strip().lower()).removeprefix("todo_status_")
        todo = todo | {"status": _STATUS_ALIASES.get(normalized, status)}
    priority = todo.get("priority")
    if priority is None or (isinstance(priority, str) and not is_nonblank(priority)):
        todo = todo | {"priority": "medium"}
    return todo


def _repair_write(arguments: Json) -> Json:
    return _convert_content_to_text(_rename_key(arguments, "new_string", "content"))


def _repair_edit(tool: Tool, arguments: Json) -> Json:
    # Some OpenCode versions replace the whole file if the old text is empty.
    empty_keys = [key for key in ("old_string", "oldString") if arguments.get(key) == ""]
    arguments = _convert_content_to_text(omit_keys(arguments, *empty_keys))
    for old, new in EDIT_KEYS.items():
        if isinstance(arguments.get(old), str) and new in tool.declared:
            arguments = _rename_key(arguments, old, new)
    new_key = "newString" if "newString" in tool.declared else "new_string"
    if isinstance(arguments.get("content"), str) and not isinstance(arguments.get(new_key), str):
        arguments = arguments | {new_key: arguments["content"]}
    return arguments


def _repair_schemaless_edit(arguments: Json) -> Json:
    for old, new in EDIT_KEYS.items():
        arguments = _rename_key(arguments, old, new)
    text = convert_to_text(arguments.get("content"))
    return ({} if text is None else {"newString": text}) | omit_keys(arguments, "content")


def _rename_to_schema_keys(tool: Tool, arguments: Json) -> Json:
    for old, new in _SCHEMA_KEYS.items():
        if new in tool.declared and old not in tool.declared:
            arguments = _rename_key(arguments, old, new)
    return arguments


def _convert_content_to_text(arguments: Json) -> Json:
    text = convert_to_text(arguments.get("content"))
    return arguments if text is None else arguments | {"content": text}


def _rename_key(arguments: Json, old: str, new: str) -> Json:
    """Return `arguments` with the key `old` renamed to `new`, unless `new` exists."""
    if new in arguments:
        return arguments
    return {new if key == old else key: value for key, value in arguments.items()}
