"""Runs a suite in a pytest subprocess that is isolated from the user's configuration.

The child reads no configuration file, no `conftest.py` but the suite's, no `PYTEST_*` variable and
no installed plugin. It writes only to a temporary directory.
"""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from acp_conformance.run.config import RunConfig, get_user_environment
from acp_conformance.run.result_collector import CaseResult

SHUTDOWN_TIMEOUT_SECONDS = 15


class Plan(NamedTuple):
    """The number of cases in a run, and the maximum number of prompts that they send."""

    cases: int
    prompts: int


def run_suite(
    config: RunConfig,
    *,
    jobs: int = 1,
    gateways: Sequence[str] = (),
    on_event: Callable[[Plan | CaseResult], None] = lambda event: None,
    package: str | None = None,
) -> list[CaseResult]:
    """Return the result of each case in `package`, by default the suite for the subject's side.

    `gateways` are xdist's `--tx` specifications, and replace `jobs` local workers. An aborted run
    ends with a result whose `fatal_error` or `crash` says why.
    """
    if not gateways and (cause := find_start_error(config)):
        return [CaseResult("start", fatal_error=cause, protocol_version=config.protocol_version)]
    package = package or f"acp_conformance.suites.{config.side}"
    workers = [*gateways] or (["popen"] * jobs if jobs > 1 else [])
    with tempfile.TemporaryDirectory(prefix="acp-check-", ignore_cleanup_errors=True) as directory:
        run_directory = Path(directory).resolve()
        arguments = _build_pytest_arguments(config, package, workers, run_directory)
        with _start_pytest(arguments, config, run_directory) as (child, channel):
            results, is_complete = _receive_results(channel, on_event)
            if is_complete:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(SHUTDOWN_TIMEOUT_SECONDS)
        if not shutil.disk_usage(
            run_directory
        ).free:  # Then neither the log nor a verdict is reliable.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(run_directory.parent))
        if not is_complete and not any(result.fatal_error or result.crash for result in results):
            log = (run_directory / "pytest.log").read_text("utf-8", errors="replace")
            results.append(CaseResult("pytest", crash=f"The run ended early.\n{log[-4000:]}"))
    for result in results:
        result.protocol_version = config.protocol_version
    return results


def find_start_error(config: RunConfig) -> str | None:
    """Return why the subject's program cannot be executed, or None."""
    program = config.command[0]
    path = os.path.join(config.cwd, program) if os.sep in program else program
    search_path = config.build_environment().get("PATH")
    if config.transport != "stdio" or shutil.which(path, path=search_path):
        return None
    if os.sep in program and os.path.exists(path):
        return f"cannot start {program}: it is not an executable file"
    hint = "; give the command without quotes around it" if " " in program.strip() else ""
    return f"cannot start {program}: no such program{'' if os.sep in program else ' on PATH'}{hint}"


def _build_pytest_arguments(
    config: RunConfig, package: str, workers: Sequence[str], run_directory: Path
) -> list[str]:
    plugins = [
        "acp_conformance.run.plugin",
        "acp_conformance.run.result_channel",
        f"{package}.conftest",
    ]
    plugins += ["no:cacheprovider", "no:warnings", "no:unraisableexception"]
    # Paths are joined to their options: xdist would copy a separate path argument to each gateway.
    arguments = [
        f"--config-file={os.devnull}",
        "--rootdir=.",
        f"--basetemp={run_directory / 'cases'}",
    ]
    arguments += [
        "--noconftest",
        "--disable-plugin-autoload",
        "--assert=plain",
        "--tb=native",
        "-q",
    ]
    arguments += [f"--acp-run-config={config.to_json()}", "--pyargs", package]
    if workers:
        plugins.append("xdist.plugin")
        arguments += ["--dist=loadfile", "--max-worker-restart=0"]
        arguments += [f"--tx={worker}" for worker in workers]
    return [*(f"-p{plugin}" for plugin in plugins), *arguments]


@contextmanager
def _start_pytest(
    arguments: Sequence[str], config: RunConfig, run_directory: Path
) -> Iterator[tuple["subprocess.Popen[bytes]", Connection]]:
    parent_end, child_end = Pipe()
    with parent_end, child_end, open(run_directory / "pytest.log", "wb") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", "pytest", f"--acp-channel={child_end.fileno()}", *arguments],
            cwd=run_directory,
            env=get_user_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[child_end.fileno()],
            start_new_session=True,  # Only this process gets Ctrl-C, and terminates the rest.
        )
        try:
            child_end.close()
            yield child, parent_end
        finally:
            if child.poll() is None:
                from acp_conformance.peer.processes import terminate_process_tree

                terminate_process_tree(child.pid)
            child.wait()


def _receive_results(
    channel: Connection, on_event: Callable[[Plan | CaseResult], None]
) -> tuple[list[CaseResult], bool]:
    """Return the results, and whether every planned case produced one."""
    results: list[CaseResult] = []
    planned_count = None
    while planned_count != len(results):
        try:
            event = channel.recv()
        except (EOFError, ConnectionError):
            return results, False
        on_event(event)
        if isinstance(event, Plan):
            planned_count = event.cases
            continue
        results.append(event)
        if (
            event.fatal_error or planned_count is None
        ):  # A result before the plan: collection failed.
            return results, False
    return results, True
