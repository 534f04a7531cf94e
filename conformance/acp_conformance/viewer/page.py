"""Serializes traces for the viewer, and renders the pages that contain it."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import islice
from typing import Any, NamedTuple

import jinja2

from acp_conformance.viewer.conversation import ConversationBuilder
from acp_conformance.viewer.exchanges import Exchanges
from acp_conformance.viewer.latency import build_latency_rows
from acp_conformance.viewer.rows import Row, build_row, truncate_text
from acp_harness.cassette.packed import list_unpacked_entries
from acp_harness.rules import Finding
from acp_harness.wire.json_access import get_object, get_text
from acp_harness.wire.transcript import Entry

_SCRIPTS = ("dom", "trace", "conversation", "sequence", "tables", "inspector", "viewer")
_BATCH_LENGTH = 200


class Trace(NamedTuple):
    """One process. The caller has redacted every field."""

    name: str
    transcript: Sequence[Entry]
    findings: Sequence[Finding] = ()
    note: str = ""
    """What the transcript lacks, or why it was not fully checked."""


def generate_viewer(title: str, traces: Sequence[Trace]) -> Iterator[bytes]:
    """Yield the pieces of a self-contained page that displays `traces`."""
    return _generate_page(__package__, "trace.html", traces, {"title": title})


def render_page(package: str, template: str, traces: Iterable[Trace], **variables: Any) -> bytes:
    """Render `template` of `package`. It may include the viewer's templates."""
    return b"".join(_generate_page(package, template, traces, variables))


def _generate_page(
    package: str, template: str, traces: Iterable[Trace], variables: dict[str, Any]
) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(list(map(jinja2.PackageLoader, (package, __package__)))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    directory = files(__package__) / "templates"
    script = "".join((directory / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    pieces = environment.get_template(template).generate(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        traces=[(trace.name, _serialize_trace(trace)) for trace in traces],
        **variables,
    )
    return (piece.encode(errors="backslashreplace") for piece in pieces)


def build_trace_data(trace: Trace) -> dict[str, Any]:
    """Return everything that the scripts display for `trace`.

    `rows` and `items` are iterators, because they are larger than the log. Consume `rows` first.
    """
    exchanges = Exchanges(trace.transcript)
    conversation = ConversationBuilder(exchanges)

    def generate_rows() -> Iterator[Row]:
        for index, entry in enumerate(trace.transcript):
            yield (row := build_row(exchanges, index, entry))
            if row.kind != "omitted":
                conversation.add_entry(index, row, entry.message)

    return {
        "participants": _find_participants(exchanges),
        "version": exchanges.version.number,
        "hasTimes": exchanges.has_times,
        "note": trace.note,
        "rows": generate_rows(),
        "items": (item.to_json() for item in conversation.items),
        "turns": [[turn.prompt, turn.first_chunk, turn.end] for turn in exchanges.turns],
        "latency": build_latency_rows(exchanges),
        "findings": list(map(_serialize_finding, trace.findings)),
    }


def _serialize_trace(trace: Trace) -> Iterator[str]:
    """Yield the pieces of one JSON object."""
    for number, (key, value) in enumerate(build_trace_data(trace).items()):
        yield f'{"," if number else "{"}"{key}":'
        if not isinstance(value, Iterator):
            yield _serialize_value(value)
            continue
        yield "["
        separator = ""
        while batch := list(islice(value, _BATCH_LENGTH)):
            yield separator + _serialize_value(batch)[1:-1]
            separator = ","
        yield "]"
    yield "}"


def _serialize_value(value: Any) -> str:
    """Return ASCII JSON without `<`, which therefore cannot end its `script` element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    names = ("rule", "side", "level", "basis", "requirement", "spec", "entries")
    texts = {"expected": truncate_text(finding.expected), "got": truncate_text(finding.got)}
    return {name: getattr(finding, name) for name in names} | texts


def _find_participants(exchanges: Exchanges) -> dict[str, str]:
    """Return the name and version that each side stated in the handshake."""
    participants: dict[str, str] = {}
    for sender, message, *_ in list_unpacked_entries(exchanges.transcript):
        body = get_object(message, "params") or get_object(message, "result")
        if "protocolVersion" in body:
            info = get_object(body, f"{sender}Info") or get_object(body, "info")
            participants[sender] = f"{get_text(info, 'name')} {get_text(info, 'version')}".strip()
    return participants
