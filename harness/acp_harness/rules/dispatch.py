"""The checks of each protocol version, indexed by the messages that they apply to.

A check also runs on a message that violates its schema, with findings suppressed, so that its state
stays accurate for later messages. It must therefore read through `json_access` and assume no shape.
"""

from collections.abc import Callable
from typing import Any, Final, Generic, NamedTuple, TypeAlias, TypeVar

from acp_harness.protocol import Turn
from acp_harness.rules.model import CHECKED_VERSIONS, Rule
from acp_harness.rules.state import Call, Connection, Response, Session
from acp_harness.wire.transcript import Message

Check = TypeVar("Check")

CallCheck: TypeAlias = Callable[[Connection, Call], None]
ResponseCheck: TypeAlias = Callable[[Connection, Call, Response], None]
SessionCallCheck: TypeAlias = Callable[[Connection, Session, Call], None]
SessionResponseCheck: TypeAlias = Callable[[Connection, Session, Call, Response], None]
UpdateCheck: TypeAlias = Callable[[Connection, Session, Message], None]
TurnEndCheck: TypeAlias = Callable[[Connection, Session, Call, Turn], None]
ConnectionCheck: TypeAlias = Callable[[Connection], None]


class CheckTable(Generic[Check]):
    """Checks by key, in the order of their registration."""

    def __init__(self) -> None:
        self.by_key: dict[str, list[Check]] = {}
        self.for_every_key: list[Check] = []

    def add_check(self, check: Check, keys: tuple[str, ...]) -> None:
        """Registers `check` for `keys`, or for every key if `keys` is empty."""
        for key in keys:
            self.by_key.setdefault(key, self.for_every_key.copy()).append(check)
        for checks in () if keys else (self.for_every_key, *self.by_key.values()):
            checks.append(check)

    def get_checks(self, key: str) -> list[Check]:
        return self.by_key.get(key, self.for_every_key)


class SchemaErrorMapping(NamedTuple):
    """Schema errors that are reported under `rule` instead of `schema.valid`."""

    type_name: str
    path_pattern: str
    rule: Rule


class VersionChecks:
    """The check tables of one protocol version. `Section` documents each."""

    def __init__(self) -> None:
        self.call: CheckTable[CallCheck] = CheckTable()
        self.response: CheckTable[ResponseCheck] = CheckTable()
        self.session_call: CheckTable[SessionCallCheck] = CheckTable()
        self.session_response: CheckTable[SessionResponseCheck] = CheckTable()
        self.update: CheckTable[UpdateCheck] = CheckTable()
        self.update_in_turn: CheckTable[UpdateCheck] = CheckTable()
        """`update` without the checks of `Section.on_update_outside_turn`."""
        self.tool_field: CheckTable[UpdateCheck] = CheckTable()
        self.turn_end: CheckTable[TurnEndCheck] = CheckTable()
        self.finish: CheckTable[ConnectionCheck] = CheckTable()
        self.recording_end: CheckTable[ConnectionCheck] = CheckTable()
        self.schema_error_mappings: list[SchemaErrorMapping] = []

    def check_tool_fields(self, conn: Connection, session: Session, tool: Message) -> None:
        """Runs the `tool_field` checks of each field that has a value in `tool`."""
        for field, checks in self.tool_field.by_key.items():
            if field in tool and (value := tool[field]):
                if field == "content" and _is_plain_text_content(value):
                    continue
                for check in checks:
                    check(conn, session, tool)


def _is_plain_text_content(content: Any) -> bool:
    """Whether the tool call `content` is a single text block without optional members."""
    try:
        (item,) = content
        block = item["content"]
        has_text_type = item["type"] == "content" and block["type"] == "text"
        return has_text_type and len(item) == len(block) == 2 and "text" in block
    except (KeyError, TypeError, ValueError):
        return False


CHECKS: Final = {version: VersionChecks() for version in CHECKED_VERSIONS}
