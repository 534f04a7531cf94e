"""The pytest plugin that sends results to `run_suite`, the parent process.

A worker attaches each case's result to the case's last report, xdist carries it to the controller,
and the controller forwards it. Without xdist, one process has both roles.
"""

import gc
import os
import pickle
import threading
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import pytest

from acp_conformance.run.cases import get_case
from acp_conformance.run.plugin import COLLECTOR, CONFIG
from acp_conformance.run.redaction import ReportRedactor
from acp_conformance.run.result_collector import CaseResult
from acp_conformance.run.selection import describe_unknown_case
from acp_conformance.run.suite import Plan


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--acp-run-config", help="The run's settings, as JSON")
    parser.addoption("--acp-channel", type=int, help="The controller's socket to its parent")


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ResultForwarder(Connection(config.getoption("acp_channel"))))


def pytest_collection_finish() -> None:
    """Exclude the imported modules from garbage collection, above all from that at exit."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "teardown" and (case := get_case(item)):
        result = item.config.stash[COLLECTOR].drain_result(case.name, case.rules)
        if hasattr(item.config, "workerinput"):
            result = ReportRedactor(item.config.stash[CONFIG]).redact_result(result)
        vars(report)["acp_result"] = pickle.dumps(result)
    return report


class ResultForwarder:
    """Sends the plan, and then each result, to the parent."""

    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._exit_lock = threading.Lock()
        threading.Thread(target=self._exit_with_parent, daemon=True).start()

    def _exit_with_parent(self) -> None:
        """The parent never writes, so the read returns only if the parent was killed."""
        with suppress(EOFError, OSError):
            self._channel.recv_bytes()
        from acp_conformance.peer.processes import terminate_process_tree

        with self._exit_lock:
            terminate_process_tree(os.getpid())
            os._exit(1)

    def pytest_unconfigure(self) -> None:
        """pytest exits when its workers die, which must not interrupt `_exit_with_parent`."""
        self._exit_lock.acquire()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # xdist's controller does not collect, but the plan must be known before any case runs.
        if session.config.pluginmanager.has_plugin("dsession"):
            session.perform_collect()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """Validate `--case` before deselection: a case of another version is not a typo."""
        names = [case.name for item in items if (case := get_case(item))]
        if message := describe_unknown_case(config.stash[CONFIG].cases, names):
            self._send_fatal_error(message)
            items.clear()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        cases = [case for item in session.items if (case := get_case(item))]
        self._channel.send(Plan(len(cases), sum(case.prompts for case in cases)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._channel.send(CaseResult(report.nodeid, crash=report.longreprtext))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None, None, None]:
        try:
            return (yield)
        except Exception as error:  # Here xdist opens its gateways.
            self._send_fatal_error(f"cannot start the workers: {type(error).__name__}: {error}")
            raise

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            last_line = str(error).strip().rpartition("\n")[2]
            self._send_fatal_error(f"lost the worker {node.gateway.id}: {last_line}")

    def _send_fatal_error(self, message: str) -> None:
        self._channel.send(CaseResult("workers", fatal_error=message))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := vars(report).get("acp_result"):
            self._channel.send_bytes(result)
