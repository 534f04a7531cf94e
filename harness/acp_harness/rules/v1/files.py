"""The client's file service."""

from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import Call, Connection, Response
from acp_harness.wire.json_access import (
    get_integer,
    get_string,
)
from acp_harness.wire.transcript import (
    CLIENT,
)

section = Section("Files", versions=(1,))

FS_READ_WINDOW = section.add_rule(
    "fs.read-window",
    "A read returns the file's text, with unsaved edits, starting at `line` (the first is 1) and "
    "no longer than `limit` lines.",
    ("client", "probe"),
    Functional(summary="An advertised `fs/read_text_file` returns the text of the file."),
    Inferred(
        "Optional line number to start reading from (1-based) … Optional maximum number of lines "
        "to read",
        name="window",
    ),
    page="file-system#reading-files",
    required_capability="clientCapabilities.fs.readTextFile",
)
FS_WRITE_CREATES = section.add_rule(
    "fs.write-creates",
    "A write stores the content, and creates the file if need be.",
    ("client", "probe"),
    Spec("The Client MUST create the file if it doesn't exist."),
    Functional(name="content", summary="An advertised `fs/write_text_file` stores the content."),
    page="file-system#writing-files",
    required_capability="clientCapabilities.fs.writeTextFile",
)
FS_ROOTS = section.add_rule(
    "fs.roots",
    "The client refuses a file or terminal directory outside the session's roots, or asks its "
    "user first.",
    ("client", "probe"),
    Spec(
        "Clients SHOULD check requested paths against the session's root set at the time of use, "
        "and deny the request or ask the user outside them."
    ),
    Spec(
        "Clients SHOULD require `cwd` to be inside the session's root set",
        name="terminal",
        page="terminals#security",
    ),
    page="file-system#security",
    required_capability="clientCapabilities.fs, clientCapabilities.terminal",
    recent=True,
)


@section.on_response("fs/read_text_file")
def _check_line_limit(conn: Connection, call: Call, response: Response) -> None:
    """Checks only the line count: the transcript does not show the file's content."""
    limit, content = get_integer(call.params, "limit"), get_string(response.result, "content")
    if limit and content and (line_count := content.removesuffix("\n").count("\n") + 1) > limit:
        conn.report_violation(
            FS_READ_WINDOW,
            CLIENT,
            f"at most {limit} lines",
            str(line_count),
            call.index,
            clause="window",
        )
