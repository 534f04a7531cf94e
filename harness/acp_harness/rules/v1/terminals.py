"""The client's terminals, and their release by the agent."""

from typing import Any, Final

from acp_harness.rules.assertions import describe_response
from acp_harness.rules.bounded_dict import BoundedDict
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.common.errors import ERROR_NOT_FOUND
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import (
    get_integer,
    get_nested,
    get_objects,
    get_string,
    get_text,
)
from acp_harness.wire.jsonrpc import NOT_FOUND
from acp_harness.wire.transcript import (
    AGENT,
    CLIENT,
    Message,
)

section = Section("Terminals", versions=(1,))

TERMINAL_RELEASE = section.add_rule(
    "terminal.release",
    "The agent releases each terminal that it created, even one that it killed. This is judged "
    "at a clean end of the connection.",
    ("agent", "tool"),
    Spec(
        "The Agent MUST release the terminal using `terminal/release` when it's no longer needed."
    ),
    page="terminals#executing-commands",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_LIVE_ID = section.add_rule(
    "terminal.live-id",
    "The agent uses and embeds a terminal's id only from its creation to its release.",
    ("agent", "tool"),
    Spec("The terminal MUST be added before calling `terminal/release`."),
    Inferred(
        "After release the terminal ID becomes invalid for all other `terminal/*` methods.",
        name="released",
        page="terminals#releasing-terminals",
    ),
    Inferred(
        "The ID of a terminal created with `terminal/create`",
        name="never-created",
        page="tool-calls#terminals",
    ),
    page="schema#terminal",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_CREATE = section.add_rule(
    "terminal.create",
    "`terminal/create` starts the command with the given args, env and cwd, and returns while it "
    "runs.",
    ("client", "probe"),
    Functional(
        "The Client returns a Terminal ID immediately without waiting for completion",
        summary="An advertised `terminal/create` runs the command and returns.",
    ),
    Inferred(
        "Array of command arguments … Environment variables for the command. … Working directory "
        "for the command.",
        name="parameters",
    ),
    page="terminals#executing-commands",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_OUTPUT = section.add_rule(
    "terminal.output",
    "`terminal/output` returns what there is without waiting, and has an `exitStatus` only once "
    "the command has ended.",
    ("client", "probe"),
    Functional(
        "The `terminal/output` method retrieves the current terminal output without waiting for "
        "the command to complete"
    ),
    Inferred("Present only if the command has exited.", name="exit-status"),
    page="terminals#getting-output",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_TRUNCATE = section.add_rule(
    "terminal.truncate",
    "Past `outputByteLimit` the client discards the earliest output, at a character boundary, "
    "and reports `truncated`.",
    ("client", "probe"),
    Spec(
        "The Client MUST ensure truncation happens at a character boundary to maintain valid "
        "string output"
    ),
    Inferred(
        "When the limit is exceeded, the Client truncates from the beginning of the output to "
        "stay within the limit.",
        name="limit",
    ),
    Inferred(
        "Whether the output was truncated due to byte limits",
        name="flag",
        page="terminals#getting-output",
    ),
    page="terminals#executing-commands",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_WAIT = section.add_rule(
    "terminal.wait",
    "`terminal/wait_for_exit` returns the exit code or signal when the command ends, and holds "
    "up no other request.",
    ("client", "probe"),
    Functional("The `terminal/wait_for_exit` method returns once the command completes"),
    Inferred("The process exit code (may be null if terminated by signal)", name="exit-status"),
    page="terminals#waiting-for-exit",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_KILL = section.add_rule(
    "terminal.kill",
    "`terminal/kill` stops the command but keeps the terminal, so that output and wait still work.",
    ("client", "probe"),
    Functional("After killing a command, the terminal remains valid"),
    page="terminals#killing-commands",
    required_capability="clientCapabilities.terminal",
)
TERMINAL_RELEASE_KILLS = section.add_rule(
    "terminal.release-kills",
    "`terminal/release` stops the command if it still runs, and the id is then invalid.",
    ("client", "probe"),
    Functional(
        "The `terminal/release` kills the command if still running and releases all resources"
    ),
    Inferred(
        "After release the terminal ID becomes invalid for all other `terminal/*` methods.",
        name="released-id",
    ),
    page="terminals#releasing-terminals",
    required_capability="clientCapabilities.terminal",
)


_TERMINAL_METHODS: Final = (
    "terminal/output",
    "terminal/wait_for_exit",
    "terminal/kill",
    "terminal/release",
)


class _Terminal:
    embedded = False
    released: int | None = None
    """The index of the `terminal/release` request."""
    release_confirmed: int | None = None
    """The index of its successful response."""
    killed: int | None = None
    exited: int | None = None

    def __init__(self, call: Call, created: int) -> None:
        self.created = call.index, created
        self.limit = get_integer(call.params, "outputByteLimit")


class _Terminals(BoundedDict[str, _Terminal]):
    """The terminals of all sessions by id, since a parent may embed its child's terminal."""

    may_be_incomplete = False
    """A malformed response may have created a terminal with an unknown id."""


def _find_terminal(conn: Connection, payload: Any) -> _Terminal | None:
    return conn.check_state.get_instance(_Terminals).get(get_text(payload, "terminalId"))


@section.on_response("terminal/create")
def _record_creation(conn: Connection, call: Call, response: Response) -> None:
    terminals = conn.check_state.get_instance(_Terminals)
    if (id := get_string(response.result, "terminalId")) is not None:
        terminals[id] = _Terminal(call, conn.index)
    elif response.ok:
        terminals.may_be_incomplete = True


def _check_terminal_live(conn: Connection, payload: Any, usage: str, released_clause: str) -> bool:
    terminal, terminals = _find_terminal(conn, payload), conn.check_state.get_instance(_Terminals)
    if terminal is None and (terminals.may_be_incomplete or terminals.has_evicted):
        return True
    conn.mark_exercised(TERMINAL_LIVE_ID, AGENT)
    if terminal and terminal.released is None:
        return True
    status = "released" if terminal else "never created"
    got = f"{format_value(get_nested(payload, 'terminalId'))}, {status}"
    conn.report_violation(
        TERMINAL_LIVE_ID,
        AGENT,
        f"a live terminal in {usage}",
        got,
        terminal.released if terminal else None,
        clause=released_clause if terminal else "never-created",
    )
    return False


@section.on_call(*_TERMINAL_METHODS)
def _check_terminal_request(conn: Connection, call: Call) -> None:
    terminal, is_release = _find_terminal(conn, call.params), call.method == "terminal/release"
    if conn.has_capability(CLIENT, "terminal") is False or _check_terminal_live(
        conn, call.params, call.method, "released"
    ):
        if terminal and is_release:
            terminal.released = call.index
        return
    # A second release may succeed, and a pending release may not have taken effect.
    is_certain = not is_release and (terminal is None or terminal.release_confirmed is not None)
    on_success = (TERMINAL_RELEASE_KILLS, "released-id") if terminal else None
    call.expect_error(
        ERROR_NOT_FOUND, NOT_FOUND, "a dead terminal", is_certain=is_certain, on_success=on_success
    )


@section.on_tool_field("content")
def _check_embedded_terminals(conn: Connection, session: Session, tool: Message) -> None:
    for content in get_objects(tool["content"]):
        if content.get("type") != "terminal" or session.is_replaying:
            continue
        terminal = _find_terminal(conn, content)
        # Content is replaced as a whole, so an update may repeat a released terminal.
        if terminal and terminal.embedded:
            continue
        # With this extension the agent runs the terminal and the client only displays it.
        if terminal or not conn.has_capability(CLIENT, "_meta.terminal_output"):
            _check_terminal_live(conn, content, "tool content", "")
        if terminal:
            terminal.embedded = True


@section.on_response(*_TERMINAL_METHODS)
def _check_terminal_response(conn: Connection, call: Call, response: Response) -> None:
    terminal = _find_terminal(conn, call.params)
    if terminal is None:
        return
    if call.method == "terminal/release":
        terminal.release_confirmed = conn.index if response.ok else terminal.release_confirmed
    elif response.ok and call.method == "terminal/kill":
        terminal.killed = conn.index
    elif response.ok and call.method == "terminal/wait_for_exit":
        terminal.exited = conn.index
    elif response.ok:
        _check_output(conn, terminal, call, response.result)
    elif (
        response.failed
        and terminal.killed
        and not terminal.released
        and call.method != "terminal/kill"
    ):
        expected = f"{call.method} to work after a kill"
        conn.report_violation(
            TERMINAL_KILL,
            CLIENT,
            expected,
            describe_response(response),
            terminal.killed,
            call.index,
        )


def _check_output(conn: Connection, terminal: _Terminal, call: Call, result: Message) -> None:
    size = len((get_text(result, "output")).encode(errors="replace"))
    if terminal.limit is not None and size > terminal.limit:
        expected = f"at most {terminal.limit} bytes"
        conn.report_violation(
            TERMINAL_TRUNCATE,
            CLIENT,
            expected,
            str(size),
            *terminal.created,
            call.index,
            clause="limit",
        )
    if terminal.exited and terminal.exited < call.index and result.get("exitStatus") is None:
        expected = "an exitStatus after the exit"
        conn.report_violation(
            TERMINAL_OUTPUT,
            CLIENT,
            expected,
            "none",
            terminal.exited,
            call.index,
            clause="exit-status",
        )


@section.on_response("terminal/wait_for_exit")
def _check_wait_result(conn: Connection, call: Call, response: Response) -> None:
    terminal = _find_terminal(conn, call.params)
    has_status = (
        response.result.get("exitCode") is not None or response.result.get("signal") is not None
    )
    if response.ok and not has_status and terminal and terminal.released is None:
        conn.report_violation(
            TERMINAL_WAIT,
            CLIENT,
            "an exit code or a signal",
            describe_response(response),
            call.index,
            clause="exit-status",
        )


@section.on_finish()
def _check_terminals_released(conn: Connection) -> None:
    for id, terminal in conn.check_state.get_instance(_Terminals).items():
        if terminal.released is not None:
            conn.mark_exercised(TERMINAL_RELEASE, AGENT)
        elif conn.ended_cleanly:
            request_index, response_index = terminal.created
            expected = f"terminal/release for {format_value(id)}"
            conn.report_violation(
                TERMINAL_RELEASE,
                AGENT,
                expected,
                "none by the end",
                response_index,
                offending_index=request_index,
            )
