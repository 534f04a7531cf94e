"""The error handling that `acp-harness`, `cursor-bridge` and `cursorloop` share."""

import errno
import signal

import click
import pytest

from acp_harness.command_line import run_command_line


class ExpectedError(Exception):
    exit_code = 3


@pytest.mark.parametrize(
    ("error", "exit_code", "last_line"),
    [
        (ExpectedError("bad secret\x1b"), 3, "tool: bad ***\\x1b"),
        (click.ClickException("no"), 2, "tool: no"),
        (OSError(errno.ENOSPC, "No space", "out.json"), 2, "tool: out.json: No space"),
        (KeyboardInterrupt(signal.SIGTERM), 143, "tool: interrupted"),
        (BrokenPipeError(), 141, ""),
        (ZeroDivisionError(), 2, "tool: internal error; please report the traceback above"),
    ],
)
def test_error_becomes_one_line_and_an_exit_code(error, exit_code, last_line, capsys, monkeypatch):
    @click.command()
    def raise_error():
        raise error

    def redact_text(text):
        return text.replace("secret", "***")

    monkeypatch.setattr("sys.argv", ["tool"])
    options = {"errors": (ExpectedError,), "error_exit_code": 2, "redact": redact_text}
    with pytest.raises(SystemExit) as exit_info:
        run_command_line(raise_error, "tool", **options)
    stderr = capsys.readouterr().err
    assert (exit_info.value.code, stderr.rstrip().rpartition("\n")[2]) == (exit_code, last_line)
    assert ("Traceback" in stderr) == isinstance(error, ZeroDivisionError)
