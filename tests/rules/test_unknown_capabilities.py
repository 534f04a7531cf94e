"""One fault in the handshake or in a method's name gives no finding under another rule."""

from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.transcript import AGENT
from tests.rules.v2_builder import V2TranscriptBuilder


def get_agent_rules(builder):
    return [finding.rule for finding in builder.run_checker().findings if finding.side == AGENT]


def start_with_v1_result():
    builder = V2TranscriptBuilder().send_initialize()
    return builder.send_bare_result(protocolVersion=2, agentCapabilities={}, authMethods=[{}])


def test_version_2_in_a_v1_result_is_one_finding():
    assert get_agent_rules(start_with_v1_result()) == ["init.version-fallback"]


def test_an_optional_method_may_be_absent_while_the_capabilities_are_unknown():
    builder = start_with_v1_result()
    builder.send_in_session("session/set_title", NONEXISTENT_MARKER, title="a").send_error(-32601)
    assert get_agent_rules(builder) == ["init.version-fallback"]


def test_session_load_in_v2_expects_no_session_error():
    builder = V2TranscriptBuilder().add_handshake()
    builder.send_in_session("session/load", NONEXISTENT_MARKER).send_error(-32002)
    assert "error.unknown-session" not in get_agent_rules(builder)
