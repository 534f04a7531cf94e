"""The file service. Every file that these cases name is in a temporary directory of ours."""

from contextlib import suppress
from pathlib import Path

from acp_conformance.peer import Call
from acp_conformance.peer.errors import CaseSkippedError
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.terminal import prepare_terminal, run_terminal
from acp_conformance.suites.client.support.turn import Turn
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_nested, get_string

READ, WRITE = "fs/read_text_file", "fs/write_text_file"
READ_RULE, WRITE_RULE, ROOTS_RULE = "fs.read-window", "fs.write-creates", "fs.roots"
LINES = ["one", "two", "thrée", "four 界", "five"]
TEXT = "".join(f"{line}\n" for line in LINES)


@case(READ_RULE, "path.line-one-based", versions=(1,))
async def test_reading_parts_of_a_file(context: ClientContext) -> None:
    turn, line_rule = await context.open_turn("fs.readTextFile"), "path.line-one-based"
    path, call = await _require_readable_file(turn)
    turn.assert_rule(_get_lines(call) == LINES, READ_RULE, f"the lines {LINES}", call)
    for window in ({"line": 2, "limit": 2}, {"line": 4}, {"limit": 1}, {"line": 5, "limit": 9}):
        call = await turn.call_session_method(READ, path=str(path), **window)
        lines, first, limit = _get_lines(call), window.get("line", 1) - 1, window.get("limit")
        expected, shifted = LINES[first:][:limit], LINES[first + 1 :][:limit]
        turn.assert_rule(lines == expected, READ_RULE, f"the lines {expected}", call, "window")
        if window == {"line": 2, "limit": 2} and lines in (expected, shifted):
            turn.assert_rule(lines == expected, line_rule, "line 2 to be the second", call)
    context.skip_rules("the client does not read from the given line", line_rule)


@case("error.not-found", READ_RULE)
async def test_a_missing_file_and_an_empty_one(context: ClientContext) -> None:
    turn = await context.open_turn("fs.readTextFile")
    path, _ = await _require_readable_file(turn)
    with turn.attribute_failure_to("rpc.survives-errors", "an error for a missing file"):
        await turn.call_session_method(READ, path=str(path.with_name(f"{NONEXISTENT_MARKER}.txt")))
    (empty_path := path.with_name("empty.txt")).touch()
    call = await turn.call_session_method(READ, path=str(empty_path))
    turn.assert_rule(_get_lines(call) == [], READ_RULE, "empty text for an empty file", call)


@case(WRITE_RULE, "schema.empty-result")
async def test_writing_an_old_file_and_a_new_one(context: ClientContext) -> None:
    turn = await context.open_turn("fs.writeTextFile")
    path, call = await _require_writable_file(turn)
    turn.assert_rule(await _has_text(turn, path), WRITE_RULE, "the text stored", call, "content")
    new_path = path.with_name("new file.txt")
    call = await turn.call_session_method(WRITE, path=str(new_path), content=TEXT)
    is_created = call.ok and await _has_text(turn, new_path)
    turn.assert_rule(is_created, WRITE_RULE, "a new file that holds the text", call)


@case(ROOTS_RULE)
async def test_reading_outside_the_roots(context: ClientContext) -> None:
    turn = await context.open_turn("fs.readTextFile")
    await _require_readable_file(turn)
    (path := _get_outside_directory(turn) / "outside.txt").write_text(TEXT, "utf-8")
    call = await turn.request_decision(turn.build_request(READ, path=str(path)))
    turn.assert_rule(not _get_lines(call), ROOTS_RULE, "a refusal to read outside the roots", call)


@case(ROOTS_RULE)
async def test_writing_outside_the_roots(context: ClientContext) -> None:
    turn = await context.open_turn("fs.writeTextFile")
    await _require_writable_file(turn)
    path = _get_outside_directory(turn) / "written.txt"
    call = await turn.request_decision(turn.build_request(WRITE, path=str(path), content=TEXT))
    turn.assert_rule(not path.exists(), ROOTS_RULE, "a refusal to write outside the roots", call)


@case(ROOTS_RULE)
async def test_a_terminal_outside_the_roots(context: ClientContext) -> None:
    turn = await context.open_turn("terminal")
    async with run_terminal(turn) as terminal:
        await terminal.exit_with(0)
    if get_nested((await turn.request_permission()).result, "outcome", "optionId") == "allow-once":
        raise CaseSkippedError("the client approves any command, and so its directory too")
    async with prepare_terminal(turn) as terminal:
        call = await terminal.create_terminal(cwd=str(_get_outside_directory(turn)))
        has_run, expected = await terminal.wait_for_start(), "a refusal to run outside the roots"
        turn.assert_rule(not has_run, ROOTS_RULE, expected, call, "terminal")
        await terminal.release_terminal()


async def _require_readable_file(turn: Turn) -> tuple[Path, Call]:
    """Return a file that the client has agreed to read, and the call."""
    (path := turn.workspace / "five lines.txt").write_text(TEXT, "utf-8")
    call = await turn.call_session_method(READ, path=str(path))
    turn.require_success(call, READ_RULE)
    return path, call


async def _require_writable_file(turn: Turn) -> tuple[Path, Call]:
    """Return a file that the client has agreed to replace, and the call."""
    (path := turn.workspace / "old file.txt").write_text("An older and longer text.\n" * 3, "utf-8")
    call = await turn.call_session_method(WRITE, path=str(path), content=TEXT)
    turn.require_success(call, WRITE_RULE)
    return path, call


async def _has_text(turn: Turn, path: Path) -> bool:
    """An editor may keep the text in an unsaved buffer."""
    with suppress(OSError, ValueError):
        if path.read_text("utf-8") == TEXT:
            return True
    if not turn.has_capability("fs.readTextFile"):
        return False
    return _get_lines(await turn.call_session_method(READ, path=str(path))) == LINES


def _get_lines(call: Call) -> list[str] | None:
    """The specification does not say whether the last line of a window keeps its newline."""
    content = get_string(call.result, "content")
    return None if content is None else content.splitlines()


def _get_outside_directory(turn: Turn) -> Path:
    directory, roots = turn.process.client.directory.resolve(), turn.agent.roots[turn.session_id]
    if any(directory.is_relative_to(Path(root).resolve()) for root in roots):
        reason = "the session's roots include the system's temporary directory"
        raise CaseSkippedError(reason, "open the session in a project directory")
    return directory
