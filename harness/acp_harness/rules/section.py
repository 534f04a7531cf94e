"""`Section`, through which a module declares its rules and registers its checks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Generic, Literal

from acp_harness.rules.clauses import Clause
from acp_harness.rules.dispatch import CHECKS, Check, CheckTable, SchemaErrorMapping
from acp_harness.rules.model import CHECKED_VERSIONS, Observability, Rule, register_rule
from acp_harness.rules.state import SETUP_METHODS, Connection, Session
from acp_harness.wire.transcript import AGENT, CLIENT, Message, Side


class CheckDecorator(Generic[Check]):
    """Registers a check in `tables`. Call it with the keys, or with none for every key."""

    def __init__(self, tables: Iterable[CheckTable[Check]]) -> None:
        self._tables = list(tables)

    def __call__(self, *keys: str) -> Callable[[Check], Check]:
        def register_check(check: Check) -> Check:
            for table in self._tables:
                table.add_check(check, keys)
            return check

        return register_check


class Section:
    """A part of the specification. Its rules and checks apply to the protocol `versions`."""

    def __init__(self, title: str, versions: tuple[int, ...] = CHECKED_VERSIONS) -> None:
        self._title = title
        self._versions = versions
        self._checks = checks = [CHECKS[version] for version in versions]
        self.on_call = CheckDecorator(tables.call for tables in checks)
        """By method, for requests and for notifications other than `session/update`."""
        self.on_response = CheckDecorator(tables.response for tables in checks)
        """By the request's method. Findings are suppressed if the request was invalid."""
        self.on_session_call = CheckDecorator(tables.session_call for tables in checks)
        """Like `on_call`, if the params name a session."""
        self.on_session_response = CheckDecorator(tables.session_response for tables in checks)
        """Like `on_response`, if the request names a session or its result creates one."""
        self.on_update = CheckDecorator(
            table for tables in checks for table in (tables.update, tables.update_in_turn)
        )
        """By update kind. The `content.text` of the agent's own text chunks is passed as ""."""
        self.on_update_outside_turn = CheckDecorator(tables.update for tables in checks)
        """Like `on_update`, for a check that has no effect on an active top-level session with an
        open turn and no pending restore. It is skipped there, after the session's first update."""
        self.on_tool_field = CheckDecorator(tables.tool_field for tables in checks)
        """By a field that has a value in a tool call's update or permission request. `content`
        that is one plain text block counts as no value."""
        self.on_turn_end = CheckDecorator(tables.turn_end for tables in checks)
        """When the version's `TurnTracker` ends a turn. The call is the turn's prompt."""
        self.on_finish = CheckDecorator(tables.finish for tables in checks)
        """At the end of the transcript."""
        self.on_recording_end = CheckDecorator(tables.recording_end for tables in checks)
        """In `Checker.check_request_outcomes`."""

    def add_rule(
        self,
        id: str,
        summary: str,
        scope: tuple[Side | Literal["both"], Observability],
        *clauses: Clause,
        page: str,
        required_capability: str = "",
        recent: bool = False,
    ) -> Rule:
        """Registers a rule. `page` is the default `page#anchor` of its `clauses`."""
        overridden = {(clause.name, version) for clause in clauses for version in clause.versions}
        clauses = tuple(
            replace(
                clause,
                page=clause.page or page,
                versions=clause.versions
                or tuple(
                    number for number in self._versions if (clause.name, number) not in overridden
                ),
            )
            for clause in sorted(clauses, key=lambda clause: bool(clause.name))
        )
        side, observability = scope
        sides: tuple[Side, ...] = (AGENT, CLIENT) if side == "both" else (side,)
        rule = Rule(
            id, sides, observability, summary, clauses, required_capability, recent, self._title
        )
        register_rule(rule)
        return rule

    def map_schema_errors(self, rule: Rule, path_pattern: str, *type_names: str) -> None:
        """Reports under `rule` the errors in `type_names` whose path matches `path_pattern`."""
        for tables in self._checks:
            tables.schema_error_mappings += [
                SchemaErrorMapping(type_name, path_pattern, rule) for type_name in type_names
            ]

    def on_config_options(self, check: Callable[[Connection, Session, list[Any]], None]) -> None:
        """Registers `check` for each list of config options in a session's result or update."""

        def check_payload(conn: Connection, session: Session, payload: Message) -> None:
            if isinstance(options := payload.get("configOptions"), list):
                check(conn, session, options)

        self.on_update("config_option_update")(check_payload)
        self.on_session_response(*SETUP_METHODS, "session/set_config_option")(
            lambda conn, session, call, response: check_payload(conn, session, response.result)
        )
