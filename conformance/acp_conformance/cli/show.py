"""`acp-harness show`: a cassette or a log as a conversation."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

import click

from acp_harness.cassette.format import CassetteError, StrPath
from acp_harness.cassette.importers import make_rereadable, scan_traffic
from acp_harness.cassette.parser import Start
from acp_harness.cassette.render import render_entry
from acp_harness.printable import escape_text
from acp_harness.wire.json_access import get_nested, get_object, get_string, get_text
from acp_harness.wire.transcript import Entry

_MAX_JOINED_CHUNKS = 10_000
"""Bounds the memory for one line. A longer run of chunks continues on the next line."""


@click.command("show")
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--chunks", is_flag=True, help="Give each streamed chunk its own line.")
@click.option("--full", is_flag=True, help="Do not truncate long lines.")
@click.option("--times", is_flag=True, help="Show the seconds since the process started.")
@click.option(
    "--html",
    metavar="PAGE",
    type=click.Path(dir_okay=False),
    help="Write a redacted, interactive page with findings and latency instead. - is stdout.",
)
def run_subcommand(file: str, chunks: bool, full: bool, times: bool, html: str | None) -> None:
    """Print a cassette or a log as a conversation.

    Entries have the numbers that lint and drift reports use. The text output is not redacted.
    """
    try:
        with make_rereadable(file) as path:
            if html is not None:
                from acp_conformance.cli.show_html import write_viewer

                write_viewer(file, path, html)
                return
            processes = _count_entries(path)
            lines = scan_traffic(path, with_times=times)
            entries = (line for line in lines if isinstance(line, Entry))
            for number, (argv, entry_count) in enumerate(processes, 1):
                title = f"Process {number} of {len(processes)}"
                title += f": {escape_text(shlex.join(argv))}" if argv else ""
                click.echo("\n" * (number > 1) + title)
                indexed = enumerate(islice(entries, entry_count))
                _print_entries(indexed, len(str(entry_count)), chunks, full, times)
    except CassetteError as error:
        raise click.ClickException(str(error)) from None
    if not processes:
        click.echo("The cassette holds no process.")


def _count_entries(path: StrPath) -> list[tuple[list[str], int]]:
    """Return each process's command line and entry count. This validates the whole file."""
    commands, counts = [], []
    for line in scan_traffic(path):
        if isinstance(line, Start):
            commands.append(line.argv)
            counts.append(0)
        else:
            counts[-1] += 1
    return list(zip(commands, counts, strict=True))


def _print_entries(
    entries: Iterable[tuple[int, Entry]], digits: int, chunks: bool, full: bool, times: bool
) -> None:
    width = max(shutil.get_terminal_size((132, 0)).columns - digits - 11 - 9 * times, 40)
    for index, entry in entries if chunks else _join_chunks(entries):
        time = f"{entry.at:8.3f} " if times else ""
        is_untruncated = full or (not chunks and _get_stream_key(entry) is not None)
        line = render_entry(entry, width=None if is_untruncated else width)
        sys.stdout.write(f"  {index + 1:>{digits}} {time}{line}\n")
        if entry.writes is not None:
            writes = escape_text(_describe_writes(entry.writes), limit=None if full else width - 8)
            sys.stdout.write(" " * (digits + len(time) + 11) + writes + "\n")


def _describe_writes(writes: tuple[bytes, ...]) -> str:
    if not writes:
        return "in the same write"
    return f"in {len(writes)} write{'s' * (len(writes) > 1)}: {' | '.join(map(repr, writes))}"


def _join_chunks(entries: Iterable[tuple[int, Entry]]) -> Iterator[tuple[int, Entry]]:
    """Yield the indexed `entries`, with each run of text chunks as one entry."""
    for key, run in groupby(entries, lambda indexed: _get_stream_key(indexed[1])):
        if key is None:
            yield from run
            continue
        while batch := list(islice(run, _MAX_JOINED_CHUNKS)):
            text = "".join(_get_chunk_text(entry) or "" for _, entry in batch)
            update = {"sessionUpdate": key[-1], "content": {"type": "text", "text": text}}
            index, first = batch[0]
            yield (
                index,
                first._replace(message=get_object(first.message) | {"params": {"update": update}}),
            )


def _get_chunk_text(entry: Entry) -> str | None:
    return get_string(entry.message, "params", "update", "content", "text")


def _get_stream_key(entry: Entry) -> tuple[Any, str] | None:
    """Return the session id and the update kind of a text chunk, or None for another entry."""
    kind = get_text(entry.message, "params", "update", "sessionUpdate")
    if kind.endswith("_chunk") and entry.writes is None and _get_chunk_text(entry) is not None:
        return get_nested(entry.message, "params", "sessionId"), kind
    return None
