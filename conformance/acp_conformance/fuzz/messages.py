"""Every message that the fuzzer sends, to either side.

None logs out, names a path outside the workspace or starts a program, and only `build_prompt` can
reach a model. Session ids and the workspace are placeholders, which the executor fills in.
"""

import re
from typing import Any, Final

from acp_conformance.fuzz.case import Case, Line, get_params
from acp_fake_agent import cues
from acp_harness.protocol import ProtocolVersion
from acp_harness.protocol.builders import (
    build_permission_option,
    build_prompt_params,
    build_update_notification,
)
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire import jsonrpc
from acp_harness.wire.transcript import AGENT, Message, Side

EXTENSION_PREFIX: Final = "_acp-harness/"
PING: Final = f"{EXTENSION_PREFIX}ping"
CUSTOM: Final = f"{EXTENSION_PREFIX}custom"
NOTIFICATION: Final = f"{EXTENSION_PREFIX}note"
NEW_SESSION: Final = "session/new"
PROMPT: Final = "session/prompt"
PERMISSION: Final = "session/request_permission"
CANCEL_REQUEST: Final = "$/cancel_request"
TURN_ENDING_METHODS: Final = ("session/cancel", "session/close")

WORKSPACE: Final = "/~workspace~"
_SESSION: Final = re.compile(r"~session(\d+)~")
PLAIN_IDS: Final = range(1, 1_000_000)
"""Placeholder ids. The executor replaces each with an unused number."""


def get_session_placeholder(number: int = 0) -> str:
    """Return the placeholder for session `number`, counted in order of creation."""
    return f"~session{number}~"


def get_session_index(message: Message) -> int | None:
    """Return the index in the session placeholder of `message`, if it has one."""
    match = _SESSION.fullmatch(str(get_params(message).get("sessionId")))
    return int(match[1]) if match else None


def is_plain_id(id: Any) -> bool:
    """Return whether `id` is a small positive integer."""
    return type(id) is int and id in PLAIN_IDS


def build_request(method: str, **params: Any) -> Message:
    """A request with a plain id."""
    return jsonrpc.request(1, method, params)


def build_notification(method: str, **params: Any) -> Message:
    """A notification."""
    return jsonrpc.build_notification(method, params)


def build_ping(id: Any = 1, **params: Any) -> Message:
    """A request that costs nothing and changes nothing."""
    return jsonrpc.request(id, PING, params)


def build_session_request(method: str = NEW_SESSION, **params: Any) -> Message:
    """Return a `session/new` or `session/resume` request."""
    return build_request(method, cwd=WORKSPACE, mcpServers=[], **params)


def build_prompt(session_id: str, *steps: Message) -> Message:
    """Return a prompt whose cue makes a scripted model perform `steps` and end the turn."""
    return build_request(PROMPT, **build_prompt_params(session_id, cues.prompt(*steps)))


def build_session_update(update: Message) -> Message:
    """Return a `session/update` notification for the client's session."""
    return build_update_notification(get_session_placeholder(), update)


def build_chunk(protocol: ProtocolVersion, text: str) -> Message:
    """Return an `agent_message_chunk` update with `text`."""
    message_id = "fuzz" if protocol.has_upserts else None
    return build_session_update(protocol.build_chunk(text, message_id=message_id))


def build_permission_request(protocol: ProtocolVersion) -> Message:
    """Return a permission request for a tool call that has no effect."""
    tool_call = {"toolCallId": "fuzz", "title": "Do nothing", "kind": "think"}
    options = [
        build_permission_option("yes", "Allow", "allow_once"),
        build_permission_option("no", "Reject", "reject_once"),
    ]
    params = protocol.build_permission_params(get_session_placeholder(), tool_call, options)
    return build_request(PERMISSION, **params)


def build_load_request(protocol: ProtocolVersion, session_id: str) -> Message:
    """Return the request that restores a session and replays its history."""
    params = protocol.build_load_params(session_id, build_session_request()["params"])
    return build_request(protocol.load_method, **params)


def build_missing_file_read(name: str = "") -> Message:
    """Return a request to read a file that does not exist."""
    return build_request(
        "fs/read_text_file",
        sessionId=get_session_placeholder(),
        path=f"{WORKSPACE}/{NONEXISTENT_MARKER}{name}",
    )


def build_unknown_session_request(protocol: ProtocolVersion, text: str = "") -> Message:
    """Return a request that changes a setting of a session that does not exist."""
    session_id = f"{NONEXISTENT_MARKER}{text}"
    if "session/set_mode" in protocol.methods:
        return build_request("session/set_mode", sessionId=session_id, modeId=NONEXISTENT_MARKER)
    return _build_set_option_request(protocol, session_id)


def _build_set_option_request(protocol: ProtocolVersion, session_id: str) -> Message:
    params = protocol.build_set_config_params(session_id, NONEXISTENT_MARKER, NONEXISTENT_MARKER)
    return build_request("session/set_config_option", **params)


SAY_STEP: Final = {"say": "Hello"}
RUN_STEP: Final = {"run": "true"}
TURNS: Final = (
    (SAY_STEP,),
    (SAY_STEP, {"delay": 0.02}, SAY_STEP),
    (RUN_STEP,),
    (SAY_STEP, RUN_STEP, SAY_STEP),
)


def build_probes(side: Side, protocol: ProtocolVersion) -> list[Message]:
    """Return cheap requests. The first to which the subject responds replaces every ping."""
    if side == AGENT:
        return [build_ping(), build_unknown_session_request(protocol), build_session_request()]
    requests = [build_missing_file_read(), build_permission_request(protocol)]
    return [build_ping(), *select_defined(protocol, requests)]


def build_templates(side: Side, protocol: ProtocolVersion) -> list[Message]:
    """Return valid messages that stay harmless when any field is removed or changes type."""
    cancel_request = build_notification(CANCEL_REQUEST, requestId=NONEXISTENT_MARKER)
    if side == AGENT:
        return [
            build_unknown_session_request(protocol),
            build_session_request(),
            build_load_request(protocol, NONEXISTENT_MARKER),
            _build_set_option_request(protocol, NONEXISTENT_MARKER),
            build_request("session/close", sessionId=NONEXISTENT_MARKER),
            build_request("session/list", cwd=WORKSPACE),
            build_notification("session/cancel", sessionId=NONEXISTENT_MARKER),
            cancel_request,
        ]
    plan_entry = {"content": "Fuzz", "priority": "low", "status": "pending"}
    templates = [
        build_missing_file_read(),
        build_chunk(protocol, "Hello"),
        build_session_update(
            protocol.build_tool_call("fuzz", "Do nothing", kind="think", content=[])
        ),
        build_session_update(protocol.build_plan([plan_entry])),
        build_request(
            "terminal/output", sessionId=get_session_placeholder(), terminalId=NONEXISTENT_MARKER
        ),
        cancel_request,
    ]
    return select_defined(protocol, templates)


def select_defined(protocol: ProtocolVersion, candidates: list[Message]) -> list[Message]:
    """Return those of `candidates` whose method `protocol` defines."""
    return [message for message in candidates if message["method"] in protocol.methods]


def get_method_name(line: Line) -> str:
    """The line's method, without the free text that a custom one may end in."""
    return CUSTOM if line.method.startswith(CUSTOM) else line.method


def count_method(case: Case, method: str) -> int:
    """How many lines of `case` call `method`."""
    return sum(line.method == method for line in case)


def is_sequence(case: Case) -> bool:
    """Whether the case opens a session and goes on to use it."""
    return count_method(case, NEW_SESSION) > 0 and any(
        get_session_index(line.message) is not None for line in case
    )
