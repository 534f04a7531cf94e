"""The options that `check`, `check-client` and the fuzzers share. Imports little, for `--help`.

Each decorator's values arrive as keyword arguments; `run.cli_mapping` turns them into settings.
Every option is also a key of the configuration file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from acp_conformance.cli.option_types import KeyValuePair, ModuleOrFile, NameOrFile
from acp_conformance.cli.option_types import Seconds as Seconds
from acp_conformance.cli.subject_command import SubjectCommand as SubjectCommand
from acp_harness.wire.transcript import AGENT, CLIENT, Side

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]

CHECK_TOOLS: dict[Side, str] = {AGENT: "check", CLIENT: "check-client"}

DEFAULT_TIMEOUT = 30.0
DEFAULT_STARTUP_TIMEOUT = 20.0

_FILE = click.Path(dir_okay=False, readable=False)


def combine_options(*decorators: Decorator[Any]) -> Decorator[Any]:
    def add_options(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return add_options


add_plugin_option = click.option(
    "--plugin",
    "plugins",
    type=ModuleOrFile(),
    multiple=True,
    metavar="MODULE",
    help="Load project rules and cases from a module or a .py file. May be repeated.",
)


def add_subject_options(side: Side) -> Decorator[Any]:
    """Add the subject's command and timeouts. Only an agent has a default command: the fake."""
    agent_options = [
        click.option("--auth-method", metavar="ID", help="Log in this way if the agent asks."),
        click.option(
            "--mock-model",
            is_flag=True,
            help="Point the agent at a model server on loopback: no key, no cost.",
        ),
        click.option(
            "--preset",
            type=NameOrFile(".toml"),
            metavar="NAME|FILE",
            help="Set up the agent for the mock model this way.  [default: by the command]",
        ),
        click.option(
            "--tool",
            "tools",
            type=KeyValuePair(),
            multiple=True,
            metavar="STEP=NAME",
            help="The tool that the mock model calls for a step: read=view. May be repeated.",
        ),
        click.option("--keep-home", is_flag=True, help="Use the real home with the mock model."),
        click.option("--model-log", type=_FILE, help="Append each mock model request to FILE."),
    ]
    return combine_options(
        click.argument(
            "command",
            nargs=-1,
            metavar="[-- AGENT...]" if side == AGENT else "-- CLIENT...",
        ),
        click.option(
            "--env",
            type=KeyValuePair(),
            multiple=True,
            metavar="NAME=VALUE",
            help=f"Set an environment variable for the {side}. May be repeated.",
        ),
        click.option(
            "--cwd",
            type=click.Path(exists=True, file_okay=False),
            metavar="DIR",
            help=f"Start the {side} in this directory.",
        ),
        add_plugin_option,
        click.option(
            "--protocol-version",
            type=click.IntRange(1, 2),
            metavar="1|2",
            help=f"Use only this ACP version.  [default: each that the {side} negotiates]",
        ),
        click.option(
            "--timeout",
            type=Seconds(),
            default=DEFAULT_TIMEOUT,
            help=f"How long to wait for a response.  [default: {DEFAULT_TIMEOUT:g}]",
        ),
        click.option(
            "--startup-timeout",
            type=Seconds(),
            default=DEFAULT_STARTUP_TIMEOUT,
            help=f"How long the {side} may take to start.  [default: {DEFAULT_STARTUP_TIMEOUT:g}]",
        ),
        *(agent_options if side == AGENT else []),
    )


add_logout_option = click.option(
    "--logout", is_flag=True, help="Also try `logout`. This ends the agent's real login."
)

add_selection_options = combine_options(
    click.option(
        "--rule",
        "rules",
        multiple=True,
        metavar="ID",
        help="Check only this rule, family (cancel) or glob ('*.succeeds'). May be repeated.",
    ),
    click.option(
        "--skip",
        "skipped_rules",
        multiple=True,
        metavar="RULE",
        help="Do not check this rule, family or glob. May be repeated.",
    ),
    click.option(
        "--case",
        "cases",
        multiple=True,
        metavar="NAME",
        help="Run only the cases with this name or glob. May be repeated.",
    ),
)

add_worker_options = combine_options(
    click.option(
        "-n",
        "--jobs",
        type=click.IntRange(1, 64),
        default=1,
        metavar="N",
        help="Spread the cases over N pytest-xdist workers.",
    ),
    click.option(
        "--tx",
        "gateways",
        multiple=True,
        metavar="SPEC",
        help="Run on this pytest-xdist gateway, such as ssh=HOST. May be repeated.",
    ),
)

add_traffic_option = click.option(
    "--save-traffic", type=_FILE, help="Write all traffic of the run as one cassette."
)

add_gate_options = combine_options(
    click.option("--strict", is_flag=True, help="Fail on SHOULD rules too."),
    click.option("--baseline", type=_FILE, help="Accept the known failures that this file lists."),
)

add_report_options = combine_options(
    add_gate_options,
    click.option("--update-baseline", is_flag=True, help="Write this run's results to --baseline."),
    click.option("--json", type=_FILE, help="Write the report as JSON; - is standard output."),
    click.option("--junit", type=_FILE, help="Write the report as JUnit XML."),
    click.option("--html", type=_FILE, help="Write the report as one web page."),
    click.option(
        "--github/--no-github",
        default=None,
        help="Write GitHub annotations and a step summary.  [default: on in GitHub Actions]",
    ),
    click.option(
        "--cassettes",
        type=click.Path(file_okay=False, readable=False),
        metavar="DIR",
        help="Directory for each failure's cassette.  [default: .acp-harness]",
    ),
    click.option("-v", "--verbose", is_flag=True, help="List the verdict of every rule."),
)
