"""The `cursor-bridge` command. Subcommands are imported when they run, to keep `--help` quick."""

import click

from acp_harness.bridge.errors import BridgeError
from acp_harness.command_line import HELP_OPTIONS, LazyGroup, run_command_line
from acp_harness.platform_support import require_posix

_COMMANDS = {
    "serve": "Serve Cursor's models as an OpenAI-compatible provider.",
    "install": "Add the provider and its plugin to OpenCode.",
    "uninstall": "Take the provider and its plugin out of OpenCode.",
    "sync-models": "Write Cursor's models into OpenCode's configuration.",
    "models": "List Cursor's models.",
    "doctor": "Show each setting and its source, and check the set-up.",
}


@click.group(
    cls=LazyGroup,
    package="acp_harness.bridge.commands",
    summaries=_COMMANDS,
    context_settings=HELP_OPTIONS,
)
@click.version_option(package_name="acp-harness")
def command_group() -> None:
    """Use Cursor's models in OpenCode."""


def main() -> None:
    """Run `cursor-bridge` with `sys.argv`, and exit."""
    require_posix("cursor-bridge")
    run_command_line(command_group, "cursor-bridge", errors=(BridgeError,))
