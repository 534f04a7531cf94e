"""Runs tests against a private copy of the library, in forks of an already loaded process."""

import ctypes
import gc
import importlib
import json
import os
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from hypothesis.errors import HypothesisSideeffectWarning
from hypothesis.internal.conjecture import providers

ROOT = Path(__file__).parents[2]
SUITES = ("conformance/bridge", "conformance/loop")
PLUGINS = ("_hypothesis_pytestplugin", "pytest_asyncio.plugin", "pytest_timeout", "syrupy")
PR_SET_CHILD_SUBREAPER = 36
PYTEST_OPTIONS = [
    *("-qx", "--tb=no", "--assert=plain", "--timeout=60", "--hypothesis-profile=unshrunk"),
    *("--disable-plugin-autoload", "-pno:cacheprovider", "-pacp_conformance.plugin"),
    "--snapshot-warn-unused",
    *(f"-p{plugin}" for plugin in PLUGINS),
]


class RunResult(NamedTuple):
    status: int
    output: str
    outcomes: dict[str, str]
    """By node id, "passed", "failed" or "skipped" for each test whose body ran."""


class OutcomeRecorder:
    def __init__(self):
        self.outcomes = {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call":
            self.outcomes[report.nodeid] = report.outcome


def preload_constants():
    """Hypothesis draws constants from the source of each local module. Parse those only once."""
    parse_module = providers.constants_from_module
    constants = {
        name: parse_module(module)
        for name, module in sys.modules.copy().items()
        if (path := getattr(module, "__file__", None)) and providers.is_local_module_file(path)
    }
    providers.constants_from_module = lambda module: (
        constants[module.__name__] if module.__name__ in constants else parse_module(module)
    )


def preload_dependencies():
    """Import what the suites import, then unload our own modules, which each fork reads anew."""
    for path in (path for suite in SUITES for path in ROOT.glob(f"{suite}/test_*.py")):
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    for name in ("cursor_sdk", *PLUGINS):
        importlib.import_module(name)
    with warnings.catch_warnings(action="ignore", category=HypothesisSideeffectWarning):
        preload_constants()
    for name in list(sys.modules):
        if name.partition(".")[0] in (
            "acp_harness",
            "acp_fake_agent",
            "acp_conformance",
            "conformance",
        ):
            del sys.modules[name]
    gc.freeze()


class Worker:
    """One copy of `harness/` under `directory`, with at most one mutant applied at a time."""

    def __init__(self, directory):
        self.directory = Path(tempfile.mkdtemp(dir=directory))
        shutil.copytree(ROOT / "harness", self.directory / "harness")

    @contextmanager
    def apply_mutant(self, mutant):
        """Raise ValueError or SyntaxError if `mutant` does not fit the source."""
        path = self.directory / mutant.file
        original = path.read_text()
        if (count := original.count(mutant.old)) != 1:
            raise ValueError(f"its text occurs {count} times, expected 1")
        mutated = original.replace(mutant.old, mutant.new)
        if path.suffix == ".py":  # A mutant that cannot be imported would prove nothing.
            compile(mutated, mutant.file, "exec")
        try:
            write_source(path, mutated)
            yield
        finally:
            write_source(path, original)

    def run_tests(self, node_ids):
        """Run `node_ids` until one fails. No process outlives the run."""
        adopt_orphans()
        outcomes_path = self.directory / "outcomes.json"
        outcomes_path.write_text("{}")
        with tempfile.TemporaryFile("w+") as output:
            if (pid := os.fork()) == 0:
                self._run_in_child(node_ids, output, outcomes_path)
            try:
                status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                kill_descendants()
            output.seek(0)
            return RunResult(status, output.read(), json.loads(outcomes_path.read_text()))

    def _run_in_child(self, node_ids, output, outcomes_path):
        status = pytest.ExitCode.INTERNAL_ERROR
        try:
            os.setsid()
            os.chdir(ROOT)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            os.environ["PYTHONPATH"] = str(self.directory / "harness")
            sys.path.insert(0, os.environ["PYTHONPATH"])
            arguments = [*PYTEST_OPTIONS, f"--basetemp={self.directory}/tmp", *node_ids]
            status = pytest.main(arguments, plugins=[recorder := OutcomeRecorder()])
            outcomes_path.write_text(json.dumps(recorder.outcomes))
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)


def adopt_orphans():
    """On Linux, become the parent of each orphaned descendant, even one in its own session."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants():
    """Kill and reap this process's children, and then the orphans that it adopts from them."""
    while children := psutil.Process().children():
        for child in children:
            child.kill()
            os.waitpid(child.pid, 0)


def write_source(path, text):
    path.write_text(text)
    for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*"):
        bytecode.unlink()  # Python would reuse it if the size and mtime second are unchanged.
