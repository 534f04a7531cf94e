"""The equivalent JSON serializations of a message."""

import json
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from acp_harness.wire.framing import encode

Escapes: TypeAlias = Literal["needed", "non-ascii", "all"]

ESCAPES: Final[tuple[Escapes, ...]] = ("needed", "non-ascii", "all")
SPACINGS: Final = ("", " ", "\t", "  \t ")


class JsonFormat(NamedTuple):
    """How to write a message. The default is compact UTF-8."""

    escapes: Escapes = "needed"
    """Which characters of a string are written as `\\uXXXX`."""
    spacing: str = ""
    """The whitespace around every token."""
    reverse: bool = False
    """Whether the keys of every object come last to first."""

    def serialize_message(self, message: Any) -> bytes:
        """The JSON text, without a line ending."""
        if self.reverse:
            message = reverse_keys(message)
        if self.escapes == "needed" and not self.spacing:
            return encode(message)[:-1]
        return self._serialize_value(message).encode()

    def _serialize_value(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (
                f"{self._serialize_value(key)}:{self._serialize_value(item)}"
                for key, item in value.items()
            )
            text = f"{{{','.join(pairs)}}}"
        elif isinstance(value, list):
            text = f"[{','.join(map(self._serialize_value, value))}]"
        elif isinstance(value, str) and value and self.escapes == "all":
            text = '"\\u' + value.encode("utf-16-be").hex(" ", 2).upper().replace(" ", "\\u") + '"'
        else:
            text = json.dumps(value, ensure_ascii=self.escapes != "needed")
        return f"{self.spacing}{text}{self.spacing}"


JSON_FORMATS: Final = tuple(
    JsonFormat(escapes, spacing, reverse)
    for reverse in (False, True)
    for spacing in SPACINGS
    for escapes in ESCAPES
)


def reverse_keys(value: Any) -> Any:
    """`value` with the keys of every object in the opposite order."""
    if isinstance(value, dict):
        return {key: reverse_keys(item) for key, item in reversed(value.items())}
    return list(map(reverse_keys, value)) if isinstance(value, list) else value
