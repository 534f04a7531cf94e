"""`make mutants`: applies one mutant at a time; a test marked with its id must fail.

Each test that kills a mutant must also pass in the same workers, or the kill would prove nothing.

python -m tests.mutants.run [ID...]
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

from tests.mutants.definitions import load_mutants
from tests.mutants.worker import ROOT, SUITES, Worker, preload_dependencies
from tests.support.processes import get_worker_count

PROOF_CACHE = ROOT / ".pytest_cache/proofs.json"
"""Written by `make test`: the passing tests of each id, with their durations."""

worker = None


def start_worker(directory):
    global worker
    worker = Worker(directory)


def is_cache_current():
    sources = (ROOT.glob(f"{root}/**/*") for root in ("harness", "fake_agent", "conformance"))
    files = (
        path for paths in sources for path in paths if path.is_file() and path.suffix != ".pyc"
    )
    last_edit = max(path.stat().st_mtime for path in files)
    return PROOF_CACHE.exists() and PROOF_CACHE.stat().st_mtime > last_edit


def load_passing_tests(selected_ids, directory):
    """Return, by id, the node ids of its passing tests, fastest first."""
    path = PROOF_CACHE
    if not is_cache_current():
        path = ROOT / directory / "proofs.json"
        selection = [f"--covers={id}" for id in selected_ids] or ["-mcovers", "-nauto"]
        command = [sys.executable, "-m", "pytest", "-q", f"--proof-json={path}", *selection]
        if subprocess.run([*command, "--snapshot-warn-unused", *SUITES], cwd=ROOT).returncode:
            sys.exit("The marked tests must pass before any mutant is applied.")
    return {id: sorted(tests, key=tests.get) for id, tests in json.loads(path.read_text()).items()}


def check_control(node_ids):
    """Return an error unless the tests pass unmutated, since any mutant would else seem killed."""
    status, output, _ = worker.run_tests(node_ids)
    return f"A test fails without a mutant:\n{output}" if status else None


def check_mutant(mutant, node_ids):
    """Return an error unless a test fails with `mutant` applied, and the outcome of each test."""
    if not node_ids:
        return f"{mutant}\n    no passing test is marked with its id", {}
    try:
        with worker.apply_mutant(mutant):
            status, output, outcomes = worker.run_tests(node_ids)
    except (ValueError, SyntaxError, FileNotFoundError) as error:
        return f"{mutant}\n    {error}", {}
    if status == 1 and "failed" in outcomes.values():
        return None, outcomes
    cause = "it survived" if status == 0 else f"pytest failed:\n{output}"
    return f"{mutant}\n    {cause}", outcomes


def select_controls(outcomes_by_mutant):
    """Return, grouped by file, each killing test that has not passed with any other mutant."""
    node_ids = defaultdict(set)
    for outcomes in outcomes_by_mutant:
        for node_id, outcome in outcomes.items():
            node_ids[outcome].add(node_id)
    controls = sorted(node_ids["failed"] - node_ids["passed"])
    return [list(group) for _, group in groupby(controls, lambda id: id.partition("::")[0])]


def print_errors(results):
    error_count = 0
    for error in filter(None, results):
        print(error, flush=True)
        error_count += 1
    return error_count


def main(selected_ids):
    mutants = [mutant for mutant in load_mutants() if not selected_ids or mutant.id in selected_ids]
    with tempfile.TemporaryDirectory() as directory:
        tests_by_id = load_passing_tests(selected_ids, directory)
        tests = [tests_by_id.get(mutant.id, []) for mutant in mutants]
        preload_dependencies()
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(get_worker_count(), context, start_worker, (directory,)) as pool:
            results = list(pool.map(check_mutant, mutants, tests))
            failed_count = print_errors(error for error, _ in results)
            controls = select_controls(outcomes for _, outcomes in results)
            if print_errors(pool.map(check_control, controls)):
                return 1
    print(f"mutants: {len(mutants) - failed_count} passed, {failed_count} failed")
    return 1 if failed_count or not mutants else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
