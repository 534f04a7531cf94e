"""The pytest plugin: options, hooks and fixtures. docs/replay.md is its manual.

It loads in every pytest run of our users, so it imports other modules only on demand.
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from acp_conformance.plugin.blocking import BlockingClient
    from acp_conformance.plugin.cassette import FunctionCassette, Verdict
    from acp_conformance.plugin.runtime import PluginRuntime
    from acp_conformance.plugin.scoped_cassette import ScopedCassette
    from acp_fake_agent.api import FakeAgent

_RUNTIME_KEY = pytest.StashKey["PluginRuntime"]()
_COLLECTED_KEY = pytest.StashKey[dict[Path, list[pytest.Item]]]()
_SUMMARIES = "acp_cassettes"  # An attribute of teardown reports, which xdist serializes.
_SCOPED_FIXTURES = frozenset({"acp_module_cassette", "acp_session_cassette"})
_SHIM_FIXTURES = _SCOPED_FIXTURES | {"acp_cassette", "fake_agent"}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("acp-harness")
    # Three flags, since an optional value would swallow the path in `--acp-record tests/x.py`.
    for flags, mode, help_text in (
        (("--acp-record", "--acp-record=missing"), "missing", "the cassettes that are missing"),
        (("--acp-record=all",), "all", "the cassette of every test that runs, again"),
    ):
        help_text = f"Start the real agent and record {help_text}."
        group.addoption(*flags, action="store_const", const=mode, dest="acp_record", help=help_text)
    group.addoption(
        "--acp-agent",
        action="append",
        default=[],
        metavar="CMD",
        help="An agent to record (default: agent acp). May be repeated.",
    )
    parser.addini(
        "acp_cassette_dir", "The cassette directory, relative to a test.", default="cassettes"
    )
    parser.addini("acp_agent", "The default of --acp-agent, one command per line.")
    parser.addini("acp_keep_personal_data", "Record account details too.", type="bool")
    parser.addini("acp_trusted", "Let clients run recorded terminal commands.", type="bool")
    for name, help_text in (
        ("acp_ignore", "Fields that replay does not compare."),
        ("acp_mask", "Patterns of text that replay does not compare."),
        ("acp_include", "Ignored paths that the recorder includes, in gitignore syntax."),
        ("acp_exclude", "Paths that the recorder leaves out, in gitignore syntax."),
        ("acp_before_record", "Functions, as module:function, that filter recorded entries."),
        ("acp_redact_env", "More variables whose values are secret."),
        ("acp_redact_patterns", "Patterns of more secrets."),
    ):
        parser.addini(name, help_text, type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_COLLECTED_KEY] = {}
    for marker in (
        "acp_cassette(name, agent, ignore, mask, redact, include, exclude, faults, pace, "
        "partial, patience, trusted, keep_personal_data, before_record): "
        "replay or record this test's ACP agent",
        "acp_agent(**options): options of the acp_agent fixture's Client",
    ):
        config.addinivalue_line("markers", marker)


def pytest_itemcollected(item: pytest.Item) -> None:
    item.config.stash[_COLLECTED_KEY].setdefault(item.path, []).append(item)
    if (names := getattr(item, "fixturenames", None)) is None:
        return
    implied = []
    if not _SCOPED_FIXTURES.isdisjoint(names):
        implied = ["_acp_segments"]
    elif "acp_cassette" not in names and item.get_closest_marker("acp_cassette"):
        implied = ["acp_cassette"]
    index = names.index("_acp_placeholder") if "_acp_placeholder" in names else len(names)
    item.fixturenames = [*names[:index], *implied, *names[index + 1 :]]  # type: ignore[attr-defined]


def _get_runtime(config: pytest.Config) -> "PluginRuntime":
    if _RUNTIME_KEY not in config.stash:
        from acp_conformance.plugin.runtime import PluginRuntime

        config.stash[_RUNTIME_KEY] = PluginRuntime(config.stash[_COLLECTED_KEY])
    return config.stash[_RUNTIME_KEY]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    uses_shims = not _SHIM_FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
    if uses_shims or _RUNTIME_KEY in item.config.stash:
        _get_runtime(item.config).start_test(item, blocks_agents=uses_shims)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    __tracebackhide__ = True
    if (runtime := request.config.stash.get(_RUNTIME_KEY, None)) is None:
        return (yield)
    with runtime.observe_fixture_setup(fixturedef.argname, fixturedef.argnames, fixturedef.scope):
        return (yield)


@pytest.fixture(autouse=True)
def _acp_placeholder() -> None:
    """Marks the index in `fixturenames` after wider scopes and before the user's fixtures.

    It never runs: collection removes it, or replaces it with the fixture that the test implies.
    """


@pytest.fixture
def acp_cassette(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> Iterator["FunctionCassette"]:
    """Puts shims for `agent` and other ACP agents first on PATH. They replay a cassette."""
    yield from _get_runtime(request.config).provide_cassette(request.node, monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def acp_module_cassette(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ScopedCassette"]:
    """Like `acp_cassette`, for an agent that a module-scoped fixture starts."""
    yield from _get_runtime(request.config).provide_scope(request, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def acp_session_cassette(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ScopedCassette"]:
    """Like `acp_cassette`, for an agent that a session-scoped fixture starts."""
    yield from _get_runtime(request.config).provide_scope(request, tmp_path_factory.getbasetemp())


@pytest.fixture
def _acp_segments(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[None]:
    """Attributes the traffic of shared agents to this test."""
    yield from _get_runtime(request.config).provide_segments(request.node, tmp_path)


@pytest.fixture
def acp_agent(
    request: pytest.FixtureRequest, acp_cassette: "FunctionCassette", tmp_path: Path
) -> Iterator["BlockingClient"]:
    """A connected synchronous client on the test's cassette, with `tmp_path` as its workspace."""
    from acp_conformance.plugin.blocking import BlockingClient

    options: dict[str, Any] = {"cwd": tmp_path, "transcript": True}
    for marker in reversed(list(request.node.iter_markers("acp_agent"))):
        options |= marker.kwargs
    with BlockingClient(acp_cassette.create_client(options)) as client:
        acp_cassette.verdict.closers.append(client.close)
        if not acp_cassette.verdict.setup_error:
            client.start()
        yield client


@pytest.fixture
def fake_agent(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator["FakeAgent"]:
    """Puts `agent` and `cursor-agent` first on PATH. They run the test's scenario."""
    from acp_conformance.path_setup import prepend_shims
    from acp_fake_agent.api import FakeAgent

    if "acp_cassette" in request.fixturenames:
        pytest.fail("A test can use fake_agent or a cassette, not both.", pytrace=False)
    _get_runtime(request.config).unblock_agents()
    with FakeAgent() as fake:
        prepend_shims(fake.bin, monkeypatch)
        yield fake


@pytest.fixture
def acp_snapshot(snapshot: Any) -> Any:
    """Syrupy's `snapshot` for transcripts, without secrets, paths, times and random ids."""
    from acp_conformance.plugin.snapshot import TranscriptExtension

    return snapshot.use_extension(TranscriptExtension)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True

    def list_verdicts() -> "list[Verdict]":  # The test may also request a fixture while it runs.
        runtime = item.config.stash.get(_RUNTIME_KEY, None)
        return runtime.list_verdicts() if runtime else []

    for verdict in list_verdicts():
        verdict.check_setup()
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        for verdict in list_verdicts():
            verdict.explain_exception(error)
        raise
    for verdict in list_verdicts():
        verdict.check_after_call()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if runtime := item.config.stash.get(_RUNTIME_KEY, None):
        runtime.unblock_agents()  # Also after teardown, which may have restored a blocking PATH.
        if report.when == "call" and not report.skipped:
            for verdict in runtime.verdicts:
                verdict.has_passed = report.passed
        elif report.when == "teardown":
            setattr(report, _SUMMARIES, runtime.finish_test())
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    if summaries := [summary for report in reports for summary in getattr(report, _SUMMARIES, ())]:
        from acp_conformance.plugin.summary import write_summary

        write_summary(terminalreporter, summaries)
