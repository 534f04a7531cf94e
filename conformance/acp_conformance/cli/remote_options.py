"""The options of `check` for a remote agent. `run.remote_config` validates them."""

import click

from acp_conformance.cli.options import combine_options

add_remote_options = combine_options(
    click.option(
        "--url", metavar="URL", help="Check the agent at this ws(s):// or http(s):// URL."
    ),
    click.option(
        "--header",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="With --url: send this header. May be repeated.",
    ),
    click.option(
        "--ca-file",
        type=click.Path(dir_okay=False),
        help="With --url: trust the certificate authorities in this PEM file.",
    ),
    click.option(
        "--shared-files",
        is_flag=True,
        help="With --url: the agent sees this machine's files at the same paths.",
    ),
    click.option(
        "--remote-cwd",
        metavar="DIR",
        help="With --url: the cwd of sessions on the agent's machine.  [default: /tmp]",
    ),
    click.option(
        "--scripted",
        "free_prompts",
        is_flag=True,
        help="With --url: the agent is the fake, or runs on the mock model.",
    ),
)
