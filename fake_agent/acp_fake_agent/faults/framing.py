"""Faults in parsing that only the fuzzer's input reveals."""

import os
import re
import select
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from acp_fake_agent.faults.hooks import FAULTS, InterceptedMessage, on_request, register_overlay
from acp_fake_agent.faults.overlay import Overlay
from acp_fake_agent.runtime.codec import LazyLineSplitter
from acp_fake_agent.runtime.stdio import STDOUT
from acp_harness.wire.transcript import Junk, Message

_BEFORE = set(FAULTS)
IO_TIMEOUT_SECONDS = 0.1
"""The timeout of `ReadTimeoutFault` and `WriteTimeoutFault`."""


def _exit_with_error(fault: Overlay, cause: str) -> tuple[()]:
    fault.link.queue_stderr(f"{cause}\n")
    fault.link.queue_exit(1)
    return ()


@register_overlay("stdio.any-chunking/read-is-a-line")
class UnbufferedReadFault(Overlay):
    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return (data.removesuffix(b"\n") + b"\n",)


@register_overlay("stdio.any-chunking/first-line-of-a-read")
class FirstLineOnlyFault(Overlay):
    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return (b"".join(data.partition(b"\n")[:2]),)


@register_overlay("stdio.any-chunking/pause-ends-a-line")
class ReadTimeoutFault(Overlay):
    _unfinished: object = None

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        self._unfinished = mark = None if data.endswith(b"\n") else object()
        if mark:
            self.link.call_later(
                IO_TIMEOUT_SECONDS,
                lambda: self._unfinished is mark and _exit_with_error(self, "timeout"),
            )
        return (data,)


@register_overlay("stdio.any-chunking/slow-reader")
class WriteTimeoutFault(Overlay):
    def handle_output_bytes(self, data: bytes) -> Iterable[bytes]:
        while data:
            if not select.select([], [STDOUT], [], IO_TIMEOUT_SECONDS)[1]:
                return _exit_with_error(self, "BlockingIOError: stdout is full")
            with suppress(BlockingIOError):
                data = data[os.write(STDOUT, data) :]
        return ()


class _LineRewriteFault(Overlay):
    """Changes each whole line before it is parsed."""

    def __init__(self, change: Callable[[bytes], bytes]) -> None:
        super().__init__()
        self._change = change
        self._lines = LazyLineSplitter()

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        return [self._change(line) + b"\n" for line in self._lines.feed(data)]


def _add_line_rewrite_fault(variant: str, change: Callable[[bytes], bytes]) -> None:
    FAULTS[f"stdio.any-chunking/{variant}"] = lambda: _LineRewriteFault(change)


_add_line_rewrite_fault("drops-over-1-mib", lambda line: line if len(line) <= 1 << 20 else b"")
_add_line_rewrite_fault("cuts-at-10-mib", lambda line: line[: 10 << 20])
_add_line_rewrite_fault("latin-1", lambda line: line.decode("latin-1").encode())
_add_line_rewrite_fault(
    "surrogate-pairs", lambda line: re.sub(rb"(?i)\\ud[89a-f]..", rb"\\ufffd", line)
)
_add_line_rewrite_fault(
    "counts-braces", lambda line: line if line.count(b"{") == line.count(b"}") else b""
)
_add_line_rewrite_fault(
    "key-order", lambda line: line if re.match(rb'\s*\{\s*"(jsonrpc|\\u006A)', line) else b""
)
_add_line_rewrite_fault("spacing", lambda line: line if line.startswith(b"{") else b"")


def _add_id_conversion_fault(variant: str, change: Callable[[int], Any]) -> None:
    """Declares a fault that converts integer ids. None makes the request a notification."""

    @on_request(f"rpc.id-echo/{variant}")
    def _convert_id(intercepted: InterceptedMessage) -> None:
        if type(id := intercepted.message.get("id")) is int:
            intercepted.message["id"] = change(id)
            if intercepted.message["id"] is None:
                del intercepted.message["id"]


_add_id_conversion_fault("falsy", lambda id: id or None)
_add_id_conversion_fault("unsigned", lambda id: id if id >= 0 else None)
_add_id_conversion_fault("32-bit", lambda id: (id + 2**31) % 2**32 - 2**31)
_add_id_conversion_fault("float", float)


@on_request("ext.meta-opaque/only-strings")
def _crash_on_non_string_meta(intercepted: InterceptedMessage) -> None:
    meta = intercepted.params.get("_meta")
    if isinstance(meta, dict) and not all(isinstance(value, str) for value in meta.values()):
        intercepted.crash_process()


@register_overlay("rpc.one-response/cancel-race")
class EarlyCancelCrashFault(Overlay):
    """Crashes if a cancel arrives in the same read as its prompt."""

    _starting = False

    def incoming(self, message: Message, request: Message | None) -> Iterable[Message]:
        if self._starting and message.get("method") == "session/cancel":
            return _exit_with_error(
                self, "AttributeError: 'NoneType' object has no attribute 'cancel'"
            )
        self._starting |= message.get("method") == "session/prompt"
        return (message,)

    def handle_input_bytes(self, data: bytes) -> Iterable[bytes]:
        self._starting = False
        return (data,)


@on_request("rpc.survives-errors/no-params", "session/new")
def _crash_on_missing_params(intercepted: InterceptedMessage) -> None:
    if "params" not in intercepted.message:
        intercepted.crash_process()


class _JunkCrashFault(Overlay):
    def __init__(self, is_fatal: Callable[[Junk], bool]) -> None:
        super().__init__()
        self._is_fatal = is_fatal

    def handle_invalid_line(self, junk: Junk) -> Iterable[Junk]:
        return (
            _exit_with_error(self, f"cannot parse a line: {junk.reason}")
            if self._is_fatal(junk)
            else (junk,)
        )


def _add_junk_crash_fault(variant: str, is_fatal: Callable[[Junk], bool]) -> None:
    FAULTS[f"rpc.bad-input/dies-on-{variant}"] = lambda: _JunkCrashFault(is_fatal)


_add_junk_crash_fault("bad-utf8", lambda junk: junk.reason == "not-utf8")
_add_junk_crash_fault("blank-line", lambda junk: junk.reason == "blank")
_add_junk_crash_fault("batch", lambda junk: junk.reason == "batch")
_add_junk_crash_fault("deep-nesting", lambda junk: b"[" * 1000 in junk.data)

FUZZER_ONLY_FAULTS = frozenset(FAULTS.keys() - _BEFORE)
"""The names of this module's faults, which `check` need not catch."""
