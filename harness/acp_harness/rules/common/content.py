"""File paths and content blocks, wherever they occur in a message."""

import re
from typing import Any, Final

from acp_harness.protocol import V1, V2
from acp_harness.rules.clauses import Inferred, Schema, Spec
from acp_harness.rules.common.errors import ERROR_INVALID_PARAMS
from acp_harness.rules.section import Section
from acp_harness.rules.state import (
    CHUNK_KINDS,
    PERMISSION_METHOD,
    SETUP_METHODS,
    Call,
    Connection,
    Response,
    Session,
)
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_integer,
    get_nested,
    get_objects,
    get_string,
)
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side, get_other_side

section = Section("Paths and content")

PATH_ABSOLUTE = section.add_rule(
    "path.absolute",
    "Paths are absolute, in POSIX, drive or UNC form, and are not URIs. That covers working "
    "directories, roots, MCP commands, file requests, diffs and locations.",
    ("both", "passive"),
    Spec("All file paths in the protocol MUST be absolute."),
    Spec(
        "All file paths in the protocol MUST be absolute, in the native syntax of "
        "the machine the Agent runs on (for example `/home/user/project`, "
        "`C:\\Users\\user\\project`, or `\\\\server\\share\\project`), and are not URIs.",
        page="overview#argument-requirements",
        versions=(2,),
    ),
    page="overview#argument-requirements",
)
ERROR_RELATIVE_PATH = section.add_rule(
    "error.relative-path",
    "A relative cwd, root, MCP command or list filter fails with -32602.",
    ("agent", "probe"),
    Spec(
        "If `cwd` is relative, the Agent MUST reject the request with `-32602` (Invalid params).",
        versions=(2,),
    ),
    Spec(
        "Agents that advertise the capability MUST reject a request with `-32602` if any entry "
        "is not an absolute path, and MAY reject entries that don't exist or aren't "
        "directories.",
        page="session-setup#additional-workspace-roots",
        name="root",
        versions=(2,),
    ),
    Spec(
        "If `command` is relative, the Agent MUST reject the request with `-32602` (Invalid "
        "params).",
        page="session-setup#stdio-transport",
        name="command",
        versions=(2,),
    ),
    Spec(
        "The Agent MUST reject a relative path with `-32602` (Invalid params).",
        page="session-list#listing-sessions",
        name="list",
        versions=(2,),
    ),
    page="session-setup#working-directory",
)
PATH_LINE_ONE_BASED = section.add_rule(
    "path.line-one-based",
    "The first line of a file is line 1, although the schema admits 0.",
    ("both", "passive"),
    Inferred("Line numbers are 1-based"),
    page="overview#argument-requirements",
)


CONTENT_BASE64 = section.add_rule(
    "content.base64",
    "The `data` of an image, audio block or terminal output and the `blob` of a resource are in "
    "base64.",
    ("both", "passive"),
    Inferred("Base64-encoded image data"),
    Schema("Base64-encoded image data", page="content#image-content", versions=(2,)),
    page="content#content-types",
)


ABSOLUTE_PATH: Final = re.compile(r"/|[A-Za-z]:[\\/]|\\\\")


_BASE64: Final = re.compile(r"[A-Za-z0-9+/\r\n]*+={0,2}[\r\n]*")  # MIME allows newlines.


_WITH_CONTENT: Final = (*CHUNK_KINDS, "compaction_summary_chunk", "session_message_chunk")


def check_paths(conn: Connection, side: Side, description: str, *paths: Any) -> bool:
    """Checks the strings among `paths`, and returns whether all are absolute."""
    are_absolute = True
    for path in paths:
        if not isinstance(path, str):
            continue
        conn.mark_exercised(PATH_ABSOLUTE, side)
        if path[:1] != "/" and not ABSOLUTE_PATH.match(path):
            are_absolute = False
            conn.report_violation(
                PATH_ABSOLUTE, side, f"an absolute path as {description}", format_value(path)
            )
    return are_absolute


def _check_directories(conn: Connection, side: Side, payload: Any) -> bool:
    is_absolute = check_paths(conn, side, "cwd", get_nested(payload, "cwd"))
    return (
        check_paths(conn, side, "root", *get_array(payload, "additionalDirectories"))
        and is_absolute
    )


def _check_location(conn: Connection, location: Any) -> bool:
    if not isinstance(location, dict):
        return True
    is_absolute = check_paths(conn, AGENT, "path", location.get("path"))
    if "line" in location and (line := get_integer(location, "line")) is not None:
        conn.mark_exercised(PATH_LINE_ONE_BASED, AGENT)
        if line < 1:
            conn.report_violation(PATH_LINE_ONE_BASED, AGENT, "a line number from 1", str(line))
    return is_absolute


def check_blocks(conn: Connection, side: Side, *blocks: Any) -> None:
    for block in blocks:
        if not isinstance(block, dict) or ("data" not in block and "resource" not in block):
            continue
        kind = block.get("type")
        data = (
            get_string(block, "data")
            if kind in ("image", "audio")
            else get_string(block, "resource", "blob")
        )
        if data is None or conn.has_violated(CONTENT_BASE64, get_other_side(side)):
            continue
        conn.mark_exercised(CONTENT_BASE64, side)
        if not _BASE64.fullmatch(data):
            conn.report_violation(
                CONTENT_BASE64, side, f"base64 in {format_value(kind)} content", format_value(data)
            )


@section.on_call(*SETUP_METHODS, "session/list", "session/options")
def _check_setup_paths(conn: Connection, call: Call) -> None:
    roots = get_array(call.params, "additionalDirectories")
    commands = collect_strings(get_array(call.params, "mcpServers"), "command")
    for description, paths, clause, feature in (
        ("cwd", [call.params.get("cwd")], "list" * (call.method == "session/list"), call.method),
        ("root", roots, "root", "session.additionalDirectories"),
        ("MCP command", commands, "command", "mcp.stdio"),
    ):
        if not check_paths(conn, CLIENT, description, *paths):
            rule = ERROR_INVALID_PARAMS if conn.protocol is V1 else ERROR_RELATIVE_PATH
            is_certain = conn.protocol is V2 and conn.supports_feature(AGENT, feature)
            clause = clause if conn.protocol is V2 else ""
            call.expect_error(
                rule,
                INVALID_PARAMS,
                f"a relative {description}",
                is_certain=is_certain,
                clause=clause,
            )


@section.on_session_response(*SETUP_METHODS)
def _record_relative_cwd(
    conn: Connection, session: Session, call: Call, response: Response
) -> None:
    if response.ok and not ABSOLUTE_PATH.match(get_string(call.params, "cwd") or "/"):
        session.state_unknown = True  # The agent may derive relative paths from this cwd.


@section.on_response("session/list")
def _check_listed_paths(conn: Connection, call: Call, response: Response) -> None:
    if not conn.has_violated(PATH_ABSOLUTE, CLIENT):
        for session_info in get_array(response.result, "sessions"):
            _check_directories(conn, AGENT, session_info)


@section.on_call("fs/read_text_file", "fs/write_text_file", "terminal/create")
def _check_request_paths(conn: Connection, call: Call) -> None:
    if not all([_check_location(conn, call.params), _check_directories(conn, AGENT, call.params)]):
        call.expect_error(ERROR_INVALID_PARAMS, INVALID_PARAMS, "a relative path", is_certain=False)


@section.on_tool_field("locations")
def _check_tool_locations(conn: Connection, session: Session, tool: Message) -> None:
    if isinstance(locations := tool["locations"], list):
        for location in locations:
            _check_location(conn, location)


@section.on_tool_field("content")
def _check_tool_content(conn: Connection, session: Session, tool: Message) -> None:
    for content in get_objects(tool["content"]):
        if content.get("type") != "diff":
            check_blocks(conn, AGENT, content.get("content"))
        elif "changes" not in content:
            check_paths(conn, AGENT, "a diff's path", content.get("path"), content.get("oldPath"))
        else:
            changes = [content, *get_array(content, "changes")]
            paths = collect_strings(changes, "path") + collect_strings(changes, "oldPath")
            check_paths(conn, AGENT, "a diff's path", *paths)


@section.on_update("plan_update", "subagent_update", "terminal_update")
def _check_update_paths(conn: Connection, session: Session, update: Message) -> None:
    check_paths(conn, AGENT, "a plan's path", get_nested(update, "plan", "path"))
    _check_directories(conn, AGENT, update)


@section.on_call(PERMISSION_METHOD)
def _check_command_subject(conn: Connection, call: Call) -> None:
    _check_directories(conn, AGENT, call.params.get("subject"))


@section.on_update("terminal_update", "terminal_output_chunk")
def _check_terminal_output(conn: Connection, session: Session, update: Message) -> None:
    if (data := get_string(update.get("output", update), "data")) is not None:
        conn.mark_exercised(CONTENT_BASE64, AGENT)
        if not _BASE64.fullmatch(data):
            conn.report_violation(
                CONTENT_BASE64, AGENT, "base64 terminal output", format_value(data)
            )


@section.on_call("session/prompt")
def _check_prompt_content(conn: Connection, call: Call) -> None:
    check_blocks(conn, CLIENT, *get_array(call.params, "prompt"))


@section.on_update(*_WITH_CONTENT)
def _check_chunk_content(conn: Connection, session: Session, update: Message) -> None:
    if isinstance(content := update.get("content"), dict) and content.get("type") != "text":
        check_blocks(conn, AGENT, content)


@section.on_update(
    "session_message", "compaction_update", "user_message", "agent_message", "agent_thought"
)
def _check_content_arrays(conn: Connection, session: Session, update: Message) -> None:
    check_blocks(conn, AGENT, *get_array(update, "content"), *get_array(update, "summary"))
