"""For each check, a transcript that violates its rule if `violate` is true, and else complies."""

from collections.abc import Callable
from typing import NamedTuple

from acp_harness.wire.transcript import AGENT, CLIENT
from tests.rules.transcript_builder import AGENT_CAPABILITIES, build_modes, build_select


class Violation(NamedTuple):
    rule: str
    side: str
    build_transcript: Callable
    clause: str = ""
    provoked: bool = False
    """The other side breaks a rule on purpose."""
    partial: bool = False
    """The compliant variant is not enough evidence to mark the rule as exercised."""
    is_recording: bool = False
    """Only `Checker.check_request_outcomes` reports it."""
    versions: tuple[int, ...] = (1, 2)
    """The versions in which the transcript can be built. It runs in those that have the clause."""


VIOLATIONS = []


def add_agent_case(rule, build_transcript, **options):
    VIOLATIONS.append(Violation(rule, AGENT, build_transcript, **options))


def add_client_case(rule, build_transcript, **options):
    VIOLATIONS.append(Violation(rule, CLIENT, build_transcript, **options))


def add_v2_case(name, build_transcript, side=AGENT, **options):
    """`name` is a rule id, or `id:clause`."""
    rule, _, clause = name.partition(":")
    VIOLATIONS.append(Violation(rule, side, build_transcript, clause, versions=(2,), **options))


def build_framing_case(change):
    return lambda t, violate: (
        t.send_initialize()
        .send_initialize_result()
        .rewrite_last_line(change if violate else bytes)
        .create_session()
        .send_prompt()
        .end_turn()
    )


def build_image(data):
    return {"type": "image", "mimeType": "image/png", "data": data}


def build_system_prompt(*blocks, mode="append"):
    return {"mode": mode, "content": list(blocks)}


def build_session_capabilities(**extra):
    return {"sessionCapabilities": AGENT_CAPABILITIES["sessionCapabilities"] | extra}


def select_if(violate, capability):
    return capability if violate else None


ONE_OK = {"ok": {"type": "boolean"}}
LOGIN = [{"id": "key", "name": "Key"}]
BY_TERMINAL = [{"id": "tty", "name": "TTY", "type": "terminal"}]
SWITCH = {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": False}
MODE_OPTION = build_select("mode", category="mode")
BOTH = {"modes": build_modes(), "configOptions": [MODE_OPTION]}
CANCELLABLE = {"capabilities": {"cancel": {}}, "state": {"state": "running"}}
DRAFTS = {"session": {"promptSuggestions": {}, "cursors": {}}}
ARCHIVE = build_session_capabilities(archive={}, options={}, fork={})
TRACE = "00-" + "1" * 32 + "-" + "2" * 16 + "-01"
LINK = {"type": "resource_link", "name": "a", "uri": "file:///a"}
