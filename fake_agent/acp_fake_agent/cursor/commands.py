"""Cursor's subcommands. Each runs on the stdio loop, so that the journal records it."""

import os
import sys
from collections.abc import Callable

from acp_fake_agent.cursor.arguments import COMMANDS, Arguments, CliError
from acp_fake_agent.cursor.permissions import DenyRules
from acp_fake_agent.cursor.profiles import (
    EMAIL,
    LOGIN_REQUIRED_MESSAGE,
    CursorInstallation,
    generate_login_url,
)
from acp_fake_agent.launch import serve_stdio
from acp_fake_agent.options import Options
from acp_fake_agent.runtime.codec import encode
from acp_fake_agent.runtime.errors import UsageError, format_suggestion
from acp_fake_agent.runtime.stdio import Behavior, StdioConnection
from acp_fake_agent.runtime.tasks import YIELD_CONTROL, TaskGenerator, Wait
from acp_fake_agent.scenario_context import ScenarioContext
from acp_fake_agent.state import LOGIN, generate_uuid


def main(script: ScenarioContext, options: Options) -> int:
    """Run the command line in `options.rest` and return the exit status."""
    try:
        installation = CursorInstallation(script, Arguments(options.rest))
        name, model = _get_command_name(installation.arguments), installation.model
        workspace = os.path.abspath(installation.arguments.get("--workspace"))
        DenyRules(installation.arguments, workspace)  # An invalid file fails at start-up.
    except CliError as error:
        text = f"{error}\n"
        return serve_stdio(
            Command(lambda link: _write_fixed_output(link, stderr=text, status=1)),
            options,
            read=False,
        )
    if name != "acp":
        return serve_stdio(
            Command(lambda link: _run_command(name, link, installation)), options, read=False
        )
    if script.profile is None:
        from acp_fake_agent.agent.default import DefaultAgent

        return serve_stdio(DefaultAgent(script), options)
    from acp_fake_agent.cursor.agent import CursorAgent

    return serve_stdio(CursorAgent(installation, model), options)


class Command(Behavior):
    """A process that runs one operation and exits with its status."""

    def __init__(self, operation: Callable[[StdioConnection], TaskGenerator[int]]) -> None:
        self._operation = operation

    def handle_start(self) -> None:
        self.link.start_task(self._run_command())

    def _run_command(self) -> TaskGenerator[None]:
        try:
            status = yield from self._operation(self.link)
        except CliError as error:
            status = yield from _write_fixed_output(self.link, stderr=f"{error}\n", status=1)
        self.link.queue_exit(status)


def _get_command_name(arguments: Arguments) -> str:
    for flag, name in (("--version", "version"), ("--list-models", "models"), ("--login", "login")):
        if flag in arguments:
            return name
    if arguments.command in ("mcp", "ls", "resume", "update"):
        raise UsageError(f"Cursor's command {arguments.command!r} is not faked")
    if arguments.command:
        return "status" if arguments.command == "whoami" else arguments.command.replace("-", "_")
    if "--print" in arguments:
        return "print"
    if arguments.operands:
        operand = arguments.operands[0]
        raise UsageError(
            f"there is no command {operand[:60]!r}{format_suggestion(operand, COMMANDS[:8])}"
        )
    raise UsageError("name a command, such as `acp`, or pass -p for print mode; see --help")


def _run_command(
    name: str, link: StdioConnection, installation: CursorInstallation
) -> TaskGenerator[int]:
    if fixed := installation.script.scenario.commands.get(name):
        return (yield from _write_fixed_output(link, **fixed))
    if name == "print":
        from acp_fake_agent.cursor.print_mode import PrintTurn

        return (yield from PrintTurn(link, installation).run_turn())
    if name == "login":
        yield from _wait_for_browser_login(link)
    link.write(f"{_COMMAND_HANDLERS[name](installation)}\n".encode())
    return 0


def _write_fixed_output(
    link: StdioConnection, stdout: str = "", stderr: str = "", status: int = 0, delay: float = 0
) -> TaskGenerator[int]:
    link.write(stdout.encode())
    link.queue_stderr(stderr)
    yield Wait(seconds=delay)
    return status


def _wait_for_browser_login(link: StdioConnection) -> TaskGenerator[None]:
    """Print the login URL. On a terminal, wait for Enter in place of the browser login."""
    link.write(
        b"Starting login process...\nWaiting for browser authentication...\n"
        b"Open a browser and navigate to this link: %s\n" % generate_login_url().encode()
    )
    if os.isatty(0):
        link.write(b"(fake: press Enter to finish logging in)\n")
        yield YIELD_CONTROL
        if not sys.stdin.buffer.readline():
            raise CliError("Login cancelled.")


def _log_in(installation: CursorInstallation) -> str:
    installation.script.state.set_value(LOGIN, True)
    return f"✓ Logged in as {EMAIL}"


def _log_out(installation: CursorInstallation) -> str:
    installation.script.state.set_value(LOGIN, False)
    return "✓ Logged out"


def _format_status(installation: CursorInstallation) -> str:
    logged_in = installation.script.logged_in  # The real command also ignores an API key.
    if installation.arguments.get("--format") != "json":
        return f"✓ Logged in as {EMAIL}" if logged_in else "Not logged in"
    user = {"email": EMAIL, "userId": 1, "createdAt": "2026-01-01T00:00:00.000Z"}
    return _format_json(
        status="authenticated" if logged_in else "unauthenticated",
        **dict.fromkeys(("isAuthenticated", "hasAccessToken", "hasRefreshToken"), logged_in),
        **({"userInfo": user} if logged_in else {"message": "Not logged in"}),
    )


def _format_about(installation: CursorInstallation) -> str:
    logged_in = installation.script.logged_in
    fields = {
        "cliVersion": installation.profile.build,
        "model": installation.models.get(installation.model),
        "subscriptionTier": "Pro" if logged_in else None,
        "osPlatform": sys.platform,
        "osArch": os.uname().machine,
        "userEmail": EMAIL if logged_in else None,
    }
    if installation.arguments.get("--format") == "json":
        return _format_json(**fields)
    return "\n".join(f"{name:18}{value or '-'}" for name, value in fields.items())


def _format_models(installation: CursorInstallation) -> str:
    if not installation.is_authenticated or installation.is_key_invalid:
        return LOGIN_REQUIRED_MESSAGE  # With exit status 0, as the real command was seen to do.
    rows = []
    for index, (model, label) in enumerate(installation.models.items()):
        marks = ["current"] * (model == installation.model) + ["default"] * (index == 0)
        rows.append(f"{model} - {label}" + (f" ({', '.join(marks)})" if marks else ""))
    tip = "Tip: use --model <id> (or /model <id> in interactive mode) to switch."
    return "\n".join(["Available models", "", *rows, "", tip])


def _format_json(**fields: object) -> str:
    return encode(fields).decode().rstrip()


_COMMAND_HANDLERS: dict[str, Callable[[CursorInstallation], str]] = {
    "version": lambda installation: installation.profile.build,
    "create_chat": lambda installation: generate_uuid(),
    "login": _log_in,
    "logout": _log_out,
    "status": _format_status,
    "about": _format_about,
    "models": _format_models,
}
