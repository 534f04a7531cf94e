"""The options of the two fuzzers. Imports little, for `--help`."""

import click

from acp_conformance.cli.options import Seconds, combine_options

DEFAULT_SECONDS = 30.0

add_prompts_option = click.option(
    "--prompts",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Send at most N prompts to the agent's real model.  [default: 0]",
)

add_search_options = combine_options(
    click.option(
        "--seconds",
        type=Seconds(),
        default=DEFAULT_SECONDS,
        help=f"Total search time; the seed cases always run.  [default: {DEFAULT_SECONDS:g}]",
    ),
    click.option("--seed", type=int, metavar="N", help="Draw the same cases as an earlier run."),
    click.option(
        "--max-cases",
        type=click.IntRange(1),
        metavar="N",
        help="Stop each search after N cases or actions; the seed cases always run.",
    ),
    click.option(
        "--only",
        type=click.Choice(["framing", "sequences"]),
        help="Only fuzz the framing, or only explore sequences of actions.  [default: both]",
    ),
    click.option(
        "--sequence",
        metavar="ACTIONS",
        help="Only run these comma-separated actions, as a finding names them.",
    ),
    click.option(
        "--repeat",
        type=click.Path(dir_okay=False, readable=False),
        metavar="CASSETTE",
        help="Only send the case of a finding again, byte for byte.",
    ),
)
