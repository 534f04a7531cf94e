"""What a failing test shows, and what becomes of its recording."""

from tests.plugin.test_plugin import MY_APP


def test_own_exception_comes_before_drift(project, monkeypatch):
    project.write_module(MY_APP, "myapp")
    project.write_module("""
        import asyncio, contextlib, os, pytest
        from acp_harness import Client
        from myapp import review
        BUG = os.environ.get("BUG")

        def test_between_prompts(acp_cassette, tmp_path):
            async def run_app():
                async with Client(["agent", "acp"], cwd=tmp_path) as client:
                    session = await client.new_session()
                    await session.prompt("one")
                    BUG and {}["first bug"]
                    await session.prompt("two")
            asyncio.run(run_app())

        def test_skipped_between_prompts(acp_agent):
            acp_agent.prompt("one")
            BUG and pytest.skip()
            acp_agent.prompt("two")

        def test_after_swallowed_drift(acp_cassette, tmp_path):
            with contextlib.suppress(Exception):
                review(tmp_path, "New" if BUG else "Old")
            BUG and {}["second bug"]
    """)
    project.run_pytest("--acp-record", passed=3)
    monkeypatch.setenv("BUG", "1")

    output = project.run_pytest("--tb=short", failed=2, skipped=1)

    first, second = output.split("test_after_swallowed_drift ___")
    assert "KeyError: 'first bug'" in first
    assert "Drift" not in first
    assert second.index("KeyError: 'second bug'") < second.index("- Old")


def test_failed_recording_replays_once_the_test_is_fixed(project):
    def list_names():
        return [path.name for path in project.cassettes]

    source = "def test_a(acp_agent): assert acp_agent.prompt('Hi').text == {!r}"
    project.set_agent_steps({"say": "Hello"})
    project.write_module(source.format("typo"))
    assert "its recording is in cassettes/" in project.run_pytest("--acp-record", failed=1)
    assert "unused" not in project.run_pytest(failed=1)
    assert list_names() == ["test_a.failed.jsonl"]

    project.write_module(source.format("Hello"))
    assert "1 recorded" in project.run_pytest(passed=1)
    assert list_names() == ["test_a.jsonl"]

    project.set_agent_steps({"say": "Other"})
    assert "`mv cassettes/" in project.run_pytest("--acp-record=all", failed=1)
    project.run_pytest(passed=1)
    assert list_names() == ["test_a.failed.jsonl", "test_a.jsonl"]


def test_failure_before_a_redact_call_leaves_no_recording(project):
    project.write_module("""
        def hide_secret(cassette):
            cassette.redact("sesame")

        def test_late(acp_agent, acp_cassette):
            acp_cassette.redact("first")
            assert not acp_agent.prompt("sesame")
            hide_secret(acp_cassette)

        def test_early(acp_agent, acp_cassette):
            hide_secret(acp_cassette)
            assert not acp_agent.prompt("sesame")
    """)
    assert "failed before a call of redact()" in project.run_pytest("--acp-record", failed=2)
    assert [path.name for path in project.cassettes] == ["test_early.failed.jsonl"]
    assert "sesame" not in project.cassettes[0].read_text()


def test_failed_recording_is_deleted_if_the_fixed_test_redacts_a_value_in_it(project):
    source = "def test_a(acp_agent, acp_cassette): acp_agent.prompt('Hi'); {}"
    project.set_agent_steps({"stream": ["ses", "ame"]})
    project.write_module(source.format("assert False"))
    project.run_pytest("--acp-record", failed=1)
    project.write_module(source.format("acp_cassette.redact('sesame')"))
    assert "passes to redact()" in project.run_pytest(passed=1, errors=1)
    assert project.cassettes == []


def test_new_filter_replaces_an_otherwise_equivalent_cassette(project):
    source = """
        import pytest
        @pytest.mark.acp_cassette(before_record=lambda e: None if {!r} in str(e.message) else e)
        def test_a(acp_agent): acp_agent.prompt("Hi")
    """
    project.set_agent_steps(
        {"update": {"sessionUpdate": "session_info_update", "title": "My title"}}
    )
    for omitted in ("nothing", "session_info_update"):
        project.write_module(source.format(omitted))
        assert "1 recorded" in project.run_pytest("--acp-record=all", passed=1)
    assert "My title" not in project.cassettes[0].read_text()


def test_before_record_filters_entries_and_may_not_break_the_replay(project):
    project.write_module("""
        import pytest

        def drop_commands(entry):
            return None if "available_commands_update" in str(entry.message) else entry

        @pytest.mark.acp_cassette(before_record=drop_commands)
        def test_filtered(acp_agent): acp_agent.prompt("Hi")

        @pytest.mark.acp_cassette(before_record=lambda entry: None)
        def test_emptied(acp_agent): pass

        @pytest.mark.acp_cassette(before_record="no_such:function")
        def test_misnamed(acp_agent): pass
    """)
    output = project.run_pytest("--acp-record", passed=2, failed=1, errors=1)
    assert "removed a message that replay needs: initialize" in output
    assert "cannot import 'no_such:function'" in output
    (cassette,) = project.cassettes
    assert "available_commands_update" not in cassette.read_text()
    project.run_pytest("-k", "filtered", passed=1)
