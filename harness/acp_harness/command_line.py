"""Subcommand loading and error handling for `acp-harness`, `cursor-bridge` and `cursorloop`."""

import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, TextIO

import click

from acp_harness.printable import escape_text

HELP_OPTIONS = {"help_option_names": ["-h", "--help"]}
USAGE_EXIT_CODE = 2
BROKEN_PIPE_EXIT_CODE = 141
"""128 + SIGPIPE, a name that Windows lacks."""


class LazyGroup(click.Group):
    """Imports subcommand `a-b` from `PACKAGE.a_b:run_subcommand` lazily, so `--help` is fast.

    `summaries` maps each subcommand's name to its one-line help text.
    """

    def __init__(self, *args: Any, package: str, summaries: Mapping[str, str], **kwargs: Any):
        super().__init__(*args, **kwargs)
        self._package = package
        self._summaries = summaries

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._summaries:
            return None
        module = importlib.import_module(f"{self._package}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.run_subcommand
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self._summaries and not ctx.resilient_parsing:
            from difflib import get_close_matches

            matches = get_close_matches(args[0], self._summaries, n=1)
            hint = f"Did you mean {matches[0]}?" if matches else "--help lists the commands."
            ctx.fail(f"there is no command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries.items()))


def run_command_line(
    command: click.Command,
    program: str,
    *,
    errors: tuple[type[Exception], ...] = (),
    error_exit_code: int = 1,
    redact: Callable[[str], str] = str,
) -> NoReturn:
    """Run `command` with `sys.argv` and exit. An expected error is one line, `PROGRAM: message`.

    `errors`, `OSError` and click's errors exit with their `exit_code` attribute, but never with
    less than `error_exit_code`. `KeyboardInterrupt(signal_number)` and a broken pipe exit with
    128 plus the signal number. Any other exception prints its traceback. `redact` is applied to
    the message. `click.Command.main` is not used: it exits 1 on Ctrl-C and on a broken pipe.
    """
    _prepare_standard_streams()
    gc.set_threshold(20_000)  # Imports allocate many objects, and no garbage.
    expected_errors: tuple[type[Exception], ...] = (click.ClickException, OSError, *errors)
    message, exit_code = None, error_exit_code
    try:
        exit_code = _invoke_command(command, program)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        exit_code = USAGE_EXIT_CODE
    except BrokenPipeError:
        exit_code = BROKEN_PIPE_EXIT_CODE
    except (KeyboardInterrupt, click.Abort) as error:
        message, exit_code = "interrupted", 128 + next(iter(error.args), signal.SIGINT)
    except expected_errors as error:
        message = describe_error(error)
        exit_code = max(getattr(error, "exit_code", 0), error_exit_code)
    except Exception:
        sys.excepthook(*sys.exc_info())
        message, exit_code = "internal error; please report the traceback above", error_exit_code
    _flush_or_discard(sys.stdout)
    if message:
        with suppress(OSError):
            click.echo(f"{program}: {escape_text(redact(message))}", err=True)
    _flush_or_discard(sys.stderr)
    atexit.register(gc.freeze)  # The interpreter's final collections would only delay the exit.
    sys.exit(exit_code)


def describe_error(error: BaseException) -> str:
    """Return the message of `error`; for an `OSError`, `filename: strerror` without the errno."""
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def discard_output(stream: TextIO) -> None:
    """Point `stream` at the null device. Python would retry a failed flush and exit with 120."""
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def _invoke_command(command: click.Command, program: str) -> int:
    try:
        with command.make_context(program, sys.argv[1:]) as context:
            exit_code = command.invoke(context)
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    return exit_code if isinstance(exit_code, int) else 0


def _prepare_standard_streams() -> None:
    """Open the null device for each closed stream, and escape what the locale cannot encode.

    The streams are opened in descriptor order, so each takes the number that was closed. Otherwise
    the next file or pipe would take it, and receive the output.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        if mode == "w" and (reconfigure := getattr(getattr(sys, name), "reconfigure", None)):
            reconfigure(errors="backslashreplace")


def _flush_or_discard(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        discard_output(stream)
