"""`cursor-bridge serve`."""

import os
from pathlib import Path

import click

from acp_harness.bridge.errors import BridgeError
from acp_harness.printable import escape_text


class _InvalidSettingError(click.ClickException):
    exit_code = 2


@click.command("serve")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port; 0 takes any.  [default: 32124, or any if that is busy]",
)
@click.option(
    "--token-file",
    type=click.Path(path_type=Path),
    metavar="F",
    help="The token's file; created if missing.  [default: ~/.config/cursor-bridge/token]",
)
@click.option(
    "--reuse",
    is_flag=True,
    help="If a server for this workspace is on the port already, print its address and exit.",
)
@click.option("--attached", is_flag=True, help="Exit when stdin closes.")
@click.option("--worktree", hidden=True)  # OpenCode's plugin passes these two on.
@click.option("--directory", hidden=True)
def run_subcommand(
    port: int | None,
    token_file: Path | None,
    reuse: bool,
    attached: bool,
    worktree: str | None,
    directory: str | None,
) -> None:
    """Serve Cursor's models as an OpenAI-compatible provider on 127.0.0.1."""
    from acp_harness.bridge import address
    from acp_harness.bridge.executables import build_runner_commands
    from acp_harness.bridge.policy.workspace import find_workspace
    from acp_harness.bridge.token_file import ensure_token, get_token_path
    from acp_harness.settings.bridge import BridgeSettings

    settings = BridgeSettings()
    workspace = find_workspace(settings, _get_current_directory(), worktree, directory)
    try:
        build_runner_commands(settings)
        token = ensure_token(token_file or get_token_path(settings))
    except (ValueError, BridgeError) as error:
        raise _InvalidSettingError(escape_text(str(error))) from None
    preferred_port = address.DEFAULT_PORT if port is None else port
    if (
        reuse
        and settings.reuse_existing_proxy
        and address.is_reusable(preferred_port, workspace, token)
    ):
        address.print_address(preferred_port)
        return
    with address.create_listener(port) as listener:
        from acp_harness.bridge import daemon

        if attached:
            daemon.terminate_on_stdin_eof()
        daemon.run_server(settings, workspace, token, listener)


def _get_current_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep  # The root is never a workspace, so the next candidate is used.
