"""The `acp_agent` fixture on ACP v2."""


def test_marker_selects_version_2_for_record_and_replay(project):
    project.install_agent("dual", "Hello")
    project.write_module("""
        import pytest

        @pytest.mark.acp_agent(protocol_version=2)
        def test_a(acp_agent):
            assert acp_agent.protocol_version == 2
            assert acp_agent.prompt("One").text == "Hello"
            assert "".join(update.text for update in acp_agent.stream("Two")) == "Hello"
            assert acp_agent.findings == []
    """)
    project.run_pytest("--acp-record", "--acp-agent=dual acp", passed=1)
    assert '"state_update"' in project.cassettes[0].read_text()
    project.run_pytest("--acp-agent=dual acp", passed=1)
