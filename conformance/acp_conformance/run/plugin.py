"""The pytest plugin under every suite: fixtures, markers, selection and the exceptions of a case.

`acp-harness check` loads it together with `result_channel`. A user's own run loads it with `-p`,
and also gets `cli.pytest_outcomes`, which converts the results into pytest's passes and failures.
"""

import traceback
from collections.abc import Generator

import pytest

from acp_conformance.peer.errors import CaseSkippedError, SubjectUnavailableError
from acp_conformance.peer.results import SkipReason
from acp_conformance.project.loader import load_plugins
from acp_conformance.run.cases import MARKERS, Case, get_case
from acp_conformance.run.config import RunConfig
from acp_conformance.run.result_collector import ResultCollector
from acp_conformance.run.selection import is_selected

CONFIG = pytest.StashKey[RunConfig]()
COLLECTOR = pytest.StashKey[ResultCollector]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("acp-check", "ACP conformance suites")
    group.addoption(
        "--acp-check",
        metavar="ARGS",
        help="The agent to check, as for `acp-harness check`: 'my-agent acp'",
    )
    group.addoption(
        "--acp-check-client",
        metavar="ARGS",
        help="The client to check, as for `acp-harness check-client`",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    if config_json := config.getoption("acp_run_config", None):
        config.stash[CONFIG] = RunConfig.from_json(config_json)
        load_plugins(config.stash[CONFIG].plugins)
        config.stash[COLLECTOR] = ResultCollector(config.stash[CONFIG])
    else:
        config.pluginmanager.import_plugin("acp_conformance.cli.pytest_outcomes")


@pytest.fixture(scope="session")
def run_config(pytestconfig: pytest.Config) -> RunConfig:
    """The subject of the ACP suite, and how to treat it."""
    return pytestconfig.stash[CONFIG]


@pytest.fixture(scope="session")
def result_collector(pytestconfig: pytest.Config, run_config: RunConfig) -> ResultCollector:
    """Receives what the running case observes about the subject."""
    return pytestconfig.stash[COLLECTOR]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def is_included(case: Case | None) -> bool:
        run_config = config.stash[CONFIG]
        return not case or (
            (case.selected_version or run_config.protocol_version) in case.versions
            and is_selected(run_config, case.name, case.rules)
        )

    if deselected := {item: None for item in items if not is_included(get_case(item))}:
        config.hook.pytest_deselected(items=list(deselected))
        items[:] = [item for item in items if item not in deselected]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _record_exception(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _record_exception(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    return (yield from _record_exception(item))


def _record_exception(item: pytest.Item) -> Generator[None, None, None]:
    if (case := get_case(item)) is None:
        return (yield)
    collector = item.config.stash[COLLECTOR]
    try:
        return (yield)
    except (CaseSkippedError, pytest.skip.Exception) as error:
        default = SkipReason(True, str(error))
        collector.mark_skipped(getattr(error, "skip_reason", default), *case.rules)
        pytest.skip(str(error))
    except SubjectUnavailableError as error:
        collector.current.fatal_error = collector.current.fatal_error or str(error)
        pytest.fail(str(error), pytrace=False)
    except (Exception, pytest.fail.Exception):
        collector.current.crash = collector.current.crash or traceback.format_exc()
        raise
