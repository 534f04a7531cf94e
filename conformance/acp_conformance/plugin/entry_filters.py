"""Applies the user's `before_record` functions to a cassette before it is saved."""

import copy
import pkgutil
from collections.abc import Callable, Sequence
from typing import TypeAlias, cast

from acp_harness.cassette.format import Cassette, Process
from acp_harness.cassette.render import describe_event
from acp_harness.wire.jsonrpc import get_message_kind
from acp_harness.wire.transcript import CLIENT, Entry

EntryFilter: TypeAlias = Callable[[Entry], Entry | None]
"""Returns the entry to store, which may be changed, or None to omit it."""


def resolve_filter(value: object) -> EntryFilter:
    """Return the function `value`, or the one that it names as `module:function`."""
    try:
        function = pkgutil.resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"before_record: cannot import {value!r}: {error}") from None
    if not callable(function):
        raise ValueError(f"before_record takes a function or `module:function`, not {value!r}")
    return cast(EntryFilter, function)


def apply_filters(cassette: Cassette, filters: Sequence[EntryFilter]) -> Cassette:
    """Return the filtered `cassette`. Raises `ValueError` if it could no longer be replayed."""
    for function in filters:
        cassette = [
            Process(argv, [new for entry in entries if (new := _apply_filter(function, entry))])
            for argv, entries in cassette
        ]
    return cassette


def _apply_filter(function: EntryFilter, entry: Entry) -> Entry | None:
    result = function(copy.deepcopy(entry))
    if not isinstance(result, Entry | None):
        raise ValueError(f"before_record must return an Entry or None, not {type(result).__name__}")
    if result is None and _is_required(entry):
        description = describe_event(entry.message)
        raise ValueError(f"before_record removed a message that replay needs: {description}")
    return result


def _is_required(entry: Entry) -> bool:
    if not isinstance(entry.message, dict):
        return False
    return entry.sender == CLIENT or get_message_kind(entry.message) in ("request", "response")
