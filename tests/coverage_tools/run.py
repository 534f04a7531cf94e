"""Runs a command and writes the branch coverage of all its Python processes to `.coverage`.

python -m tests.coverage_tools.run COMMAND...
"""

import marshal
import os
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from itertools import compress
from pathlib import Path

import coverage

from acp_harness.atomic import write_atomically
from tests.coverage_tools.instrumentation import Instrumenter, convert_to_arcs

PACKAGES = ("acp_harness", "acp_fake_agent", "acp_conformance")
# `site` can process a `.pth` file twice in a virtual environment.
STARTUP_HOOK = (
    "import os, sys; (directory := os.environ.get('COVERAGE_PROBES_DIRECTORY'))"
    " and 'acp_coverage_hook' not in sys.modules"
    " and __import__('acp_coverage_hook').install_import_hook(directory)\n"
)


def install_startup_hook():
    """Make each Python process of this environment install the hook if the variable is set."""
    site_packages = Path(sysconfig.get_path("purelib"))
    source = Path(__file__).with_name("import_hook.py").read_bytes()
    write_atomically(site_packages / "acp_coverage_hook.py", source)
    write_atomically(site_packages / "acp_coverage_hook.pth", STARTUP_HOOK.encode())


def write_instrumented_modules(source_paths, probes_directory):
    """Write the bytecode and the probe file, and return the instrumenter of each module."""
    modules, probe_count = [], 0
    for path in source_paths:
        modules.append(module := Instrumenter(path, probe_count))
        bytecode_path = probes_directory / "bytecode" / path.relative_to(path.anchor)
        bytecode_path.parent.mkdir(parents=True, exist_ok=True)
        bytecode_path.write_bytes(marshal.dumps(module.compile_module()))
        probe_count += len(module.probes)
    (probes_directory / "probes").write_bytes(bytes(probe_count))
    return modules


def measure_command(command, source_paths, data_path):
    """Run `command`, write the coverage of `source_paths`, and return the exit status."""
    install_startup_hook()
    with tempfile.TemporaryDirectory() as directory:
        modules = write_instrumented_modules(source_paths, Path(directory))
        environment = os.environ | {"COVERAGE_PROBES_DIRECTORY": directory}
        status = subprocess.run(command, env=environment).returncode
        flags = memoryview(Path(directory, "probes").read_bytes())
    arcs = {}
    for module in modules:
        executed_probes = list(compress(module.probes, flags[module.first_index :]))
        arcs[str(module.path)] = convert_to_arcs(module.path, executed_probes)
    data = coverage.CoverageData(data_path)
    data.erase()
    data.add_arcs(arcs)
    data.touch_files(arcs)  # A file that no process imported counts as uncovered.
    return status


def main(command):
    roots = [Path(find_spec(package).origin).parent for package in PACKAGES]
    source_paths = [path for root in roots for path in root.rglob("*.py")]
    return measure_command(command, source_paths, os.environ.get("COVERAGE_FILE"))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
