"""The stdio transport: one UTF-8 JSON object on each line, and nothing else."""

from collections.abc import Callable
from typing import Final

from acp_harness.printable import escape_text
from acp_harness.rules.clauses import Functional, Inferred, Schema, Spec
from acp_harness.rules.model import Rule
from acp_harness.rules.recovery import recover_messages
from acp_harness.rules.section import Section
from acp_harness.rules.state import Connection
from acp_harness.rules.values import format_value
from acp_harness.wire.json_access import get_string
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import AGENT, CLIENT, Junk, Message, Side

section = Section("Transports")

STDIO_UTF8 = section.add_rule(
    "stdio.utf8",
    "Each line decodes as UTF-8.",
    ("both", "passive"),
    Spec("JSON-RPC messages MUST be UTF-8 encoded."),
    page="transports",
)
STDIO_ONE_LINE = section.add_rule(
    "stdio.one-line",
    "A message takes exactly one line: it holds no raw newline and ends with one.",
    ("both", "passive"),
    Spec("Messages are delimited by newlines (`\\n`), and MUST NOT contain embedded newlines."),
    page="transports#stdio",
)
STDIO_STDOUT_CLEAN = section.add_rule(
    "stdio.stdout-clean",
    "The agent writes nothing but ACP messages to stdout; banners, logs and the output of child "
    "processes go elsewhere.",
    ("agent", "passive"),
    Spec("The agent MUST NOT write anything to its `stdout` that is not a valid ACP message."),
    Inferred(
        name="blank-line", summary="No blank line is sent, although every known reader skips one."
    ),
    Spec(
        "The Agent MUST NOT write anything to its `stdout` that is not a valid ACP message.",
        page="transports#stdio",
        versions=(2,),
    ),
    page="transports#stdio",
)
STDIO_STDIN_CLEAN = section.add_rule(
    "stdio.stdin-clean",
    "The client writes nothing but ACP messages to the agent's stdin.",
    ("client", "passive"),
    Spec(
        "The client MUST NOT write anything to the agent's `stdin` that is not a valid ACP message."
    ),
    Inferred(
        name="blank-line", summary="No blank line is sent, although every known reader skips one."
    ),
    Spec(
        "The Client MUST NOT write anything to the Agent's `stdin` that is not a valid ACP "
        "message.",
        page="transports#stdio",
        versions=(2,),
    ),
    page="transports#stdio",
)
STDIO_NO_BATCH = section.add_rule(
    "stdio.no-batch",
    "Messages are sent singly, not as JSON-RPC batch arrays.",
    ("both", "passive"),
    Schema("Messages are individual JSON-RPC requests, notifications, or responses."),
    Spec(
        "Senders MUST NOT send a JSON array of messages, and receivers reject one with a single "
        "`-32600` (Invalid request) response with `id: null`.",
        page="transports#no-batches",
        versions=(2,),
    ),
    page="transports#stdio",
)
STDIO_ANY_CHUNKING = section.add_rule(
    "stdio.any-chunking",
    "A reader ends a message at a newline and nowhere else, however the bytes were split or "
    "merged.",
    ("both", "probe"),
    Functional(summary="No valid line of up to 1 MiB is lost."),
    Inferred(name="long-line", summary="No valid line longer than 1 MiB is lost."),
    page="transports#stdio",
)
STDIO_STDERR_FREE = section.add_rule(
    "stdio.stderr-free",
    "No amount of UTF-8 logging on the agent's stderr blocks or breaks the client.",
    ("client", "probe"),
    Functional(
        "The agent MAY write UTF-8 strings to its standard error (`stderr`) for logging purposes."
    ),
    Functional(
        "The Agent MAY write UTF-8 strings to its standard error (`stderr`) for logging purposes.",
        page="transports#stdio",
        versions=(2,),
    ),
    page="transports#stdio",
)
STDIO_EXIT_ON_EOF = section.add_rule(
    "stdio.exit-on-eof",
    "The agent ends when its stdin closes. The protocol sets no deadline.",
    ("agent", "probe"),
    Inferred(level="INFO"),
    Spec(
        "The Agent treats end of input as the end of the connection: its sessions stop being "
        "active, and it SHOULD exit once it has finished or stopped its work.",
        page="transports#shutdown",
        versions=(2,),
    ),
    page="transports#stdio",
)
TRANSPORT_CHOICE = section.add_rule(
    "transport.choice",
    "Another transport leaves the messages and their lifecycle as they are. It SHOULD be "
    "documented, and stdio offered beside it.",
    ("both", "no"),
    Spec(
        "Implementers who choose to support custom transports MUST ensure they preserve the "
        "JSON-RPC message format and lifecycle requirements defined by ACP."
    ),
    Spec(
        "Implementers who choose to support custom transports MUST ensure they preserve the "
        "JSON-RPC message format, message order, and lifecycle requirements defined by ACP.",
        page="transports#custom-transports",
        versions=(2,),
    ),
    page="transports#custom-transports",
)


MAX_BUFFERED_LINES: Final = 2000
MAX_BUFFERED_LINE_BYTES: Final = 8192

_CLEAN: Final[dict[Side, Rule]] = {AGENT: STDIO_STDOUT_CLEAN, CLIENT: STDIO_STDIN_CLEAN}
_FRAMING: Final[dict[Side, frozenset[tuple[str, Side]]]] = {
    side: frozenset((rule.id, side) for rule in (STDIO_UTF8, STDIO_ONE_LINE, STDIO_NO_BATCH, clean))
    for side, clean in _CLEAN.items()
}


def is_message(conn: Connection, sender: Side, message: Message) -> bool:
    """Whether `message` is meant as JSON-RPC. Reports it otherwise, as for a JSON log line."""
    conn.exercised.update(_FRAMING[sender])
    if "jsonrpc" in message or get_string(message, "method") in conn.protocol.methods:
        return True
    if get_message_kind(message) == "response":
        return True
    conn.unreadable_counts[sender] += 1
    conn.report_violation(_CLEAN[sender], sender, "an ACP message", format_value(message))
    return False


class JunkLineChecker:
    """Checks lines that are not a JSON object, and passes on the messages recovered from them."""

    def __init__(self, conn: Connection, check_message: Callable[[Side, Message], None]) -> None:
        self._conn = conn
        self._check_message = check_message
        self.buffered_lines: dict[Side, list[tuple[int, bytes]]] = {}
        """The index and bytes of lines that may together form one message, by sender."""

    def check_junk(self, sender: Side, junk: Junk) -> None:
        """Checks one line, or buffers it if it may be part of a multi-line message."""
        conn = self._conn
        recovered = recover_messages(junk.data)
        conn.unreadable_counts[sender] += max(
            1, junk.data.count(b",") + 1 if junk.reason == "batch" else 1
        )
        starts_object = junk.data.lstrip().startswith(b"{")
        if (
            not recovered
            and junk.reason != "not-utf8"
            and self._buffer_line(sender, junk, starts_object)
        ):
            return
        self.flush(sender)
        got = _format_bytes(junk.data)
        if junk.reason == "not-utf8":
            conn.report_violation(STDIO_UTF8, sender, "UTF-8", got)
        elif junk.reason == "batch" and recovered:
            conn.report_violation(STDIO_NO_BATCH, sender, "one message on the line", got)
        elif junk.reason == "blank":  # Every known reader skips it.
            conn.report_violation(
                _CLEAN[sender], sender, "an ACP message", "a blank line", clause="blank-line"
            )
        elif recovered and starts_object and (len(recovered) > 1 or junk.reason == "unended"):
            conn.report_violation(STDIO_ONE_LINE, sender, "a newline after each message", got)
        elif not (junk.reason == "unended" and starts_object):  # A kill can truncate a message.
            conn.report_violation(_CLEAN[sender], sender, "an ACP message", got)
        for message in recovered:
            self._check_message(sender, message)

    def flush(self, sender: Side) -> None:
        """Checks and clears the buffered lines of `sender`."""
        conn, buffered_lines = self._conn, self.buffered_lines.pop(sender, None)
        if not buffered_lines:
            return
        (first, start), (last, _) = buffered_lines[0], buffered_lines[-1]
        recovered = recover_messages(b"\n".join(data for _, data in buffered_lines))
        if recovered:
            got = f"a message spread over lines, from {_format_bytes(start)}"
            conn.report_violation(
                STDIO_ONE_LINE, sender, "one line", got, first, offending_index=last
            )
        else:
            conn.report_violation(
                _CLEAN[sender],
                sender,
                "an ACP message",
                _format_bytes(start),
                offending_index=first,
            )
        for message in recovered:
            self._check_message(sender, message)
        conn.checks_suppressed = conn.is_entry_invalid = False

    def _buffer_line(self, sender: Side, junk: Junk, starts_object: bool) -> bool:
        if sender not in self.buffered_lines and not (starts_object and junk.reason == "not-json"):
            return False
        buffered_lines = self.buffered_lines.setdefault(sender, [])
        buffered_lines.append((self._conn.index, junk.data))
        # An unindented line that ends in a brace closes a multi-line object.
        ends_object = junk.data.rstrip().endswith(b"}") and not junk.data[:1].isspace()
        if (
            ends_object
            or len(buffered_lines) >= MAX_BUFFERED_LINES
            or len(junk.data) > MAX_BUFFERED_LINE_BYTES
        ):
            self.flush(sender)
        return True


def _format_bytes(data: bytes) -> str:
    return escape_text(data[:400].decode(errors="backslashreplace"), limit=120)
