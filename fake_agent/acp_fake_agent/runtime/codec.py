"""The fake's framing: fast to import, and reports an exceeded limit without a traceback."""

from typing import TYPE_CHECKING

from acp_fake_agent.runtime.errors import UsageError
from acp_harness.wire import lazy_codec
from acp_harness.wire.lazy_codec import encode, load_framing
from acp_harness.wire.transcript import Junk, Message

if TYPE_CHECKING:
    from acp_harness.wire.framing import LineSplitter

__all__ = ["LazyLineSplitter", "decode", "encode"]


def decode(line: bytes) -> Message | Junk:
    """Decode one line. Nesting beyond the depth limit is treated as invalid JSON."""
    try:
        return lazy_codec.decode(line)
    except load_framing().LimitError:
        return Junk(line, "not-json")


class LazyLineSplitter:
    """Splits a byte stream into lines. Their length is limited only if `limited` is set."""

    def __init__(self, *, limited: bool = True) -> None:
        self._limit = () if limited else (2**62,)
        self._splitter: LineSplitter | None = None

    def feed(self, data: bytes) -> list[bytes]:
        if self._splitter is None:
            if not data or data.endswith(b"\n"):
                return data.split(b"\n")[:-1]
            self._splitter = load_framing().LineSplitter(*self._limit)
        try:
            return self._splitter.feed(data)
        except load_framing().LimitError as error:
            raise UsageError(str(error)) from None

    def close(self) -> list[Junk]:
        """Return the unterminated last line, if there is one."""
        rest = self._splitter.close() if self._splitter else b""
        return [Junk(rest, "unended")] if rest else []
