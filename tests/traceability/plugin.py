"""`pytest --proof`: every documented id has a passing property or snapshot test, and no other."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from tests.traceability import matrix


def pytest_addoption(parser):
    parser.addoption(
        "--proof",
        choices=["check", "write"],
        help=f"after a whole run, check the ids of the manual, and check or write {matrix.PAGE}",
    )
    parser.addoption(
        "--proof-json", type=Path, help="write each id's passing tests and their times"
    )
    parser.addoption("--covers", action="append", metavar="ID", help="run only this id's tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "covers(*ids): the ids of the manual that a test exercises")
    config.pluginmanager.register(ProofCollector(config))


def get_covered_ids(item):
    return [id for mark in item.iter_markers("covers") for id in mark.args]


def pytest_collection_modifyitems(config, items):
    if selected_ids := set(config.option.covers or ()):
        deselected = {item for item in items if selected_ids.isdisjoint(get_covered_ids(item))}
        config.hook.pytest_deselected(items=list(deselected))
        items[:] = [item for item in items if item not in deselected]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Plain attributes of a report also reach the controller under xdist."""
    report = yield
    report.covers = get_covered_ids(item)
    is_property = getattr(getattr(item, "obj", None), "is_hypothesis_test", False)
    is_stateful = hasattr(getattr(item, "obj", None), "_hypothesis_state_machine_class")
    snapshot = getattr(item, "funcargs", None) and item.funcargs.get("snapshot")
    report.is_proof = bool(is_property or is_stateful or (snapshot and snapshot.num_executions))
    return report


class ProofCollector:
    def __init__(self, config):
        self.config = config
        self.marked_ids = {}
        self.proofs = defaultdict(dict)
        self.problems = []

    def pytest_runtest_logreport(self, report):
        for id in getattr(report, "covers", ()):
            self.marked_ids.setdefault(id, report.nodeid)
            passed = report.when == "call" and report.passed and "xfail" not in report.keywords
            if passed and report.is_proof:
                self.proofs[id][report.nodeid] = report.duration

    def pytest_sessionfinish(self, session):
        if hasattr(self.config, "workerinput"):
            return
        if path := self.config.option.proof_json:
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(self.proofs))
        if self.config.option.proof:
            self.problems = list(self.find_problems(self.config.rootpath))
            session.exitstatus = session.exitstatus or int(bool(self.problems))

    def find_problems(self, root):
        ids = matrix.find_documented_ids(root)
        if not ids:
            yield "the manual documents no id"
        for id in ids:
            if id not in self.proofs:
                yield f"{id} ({ids[id]}) has no passing property or snapshot test"
        for id in sorted(self.marked_ids.keys() - ids.keys()):
            yield f"{id} is not documented, but {self.marked_ids[id]} names it"
        path, page = root / matrix.PAGE, matrix.render_page(ids, self.proofs)
        if self.config.option.proof == "write":
            path.write_text(page)
        elif not path.exists() or path.read_text() != page:
            yield f"{matrix.PAGE} is out of date: run pytest --proof=write"

    def pytest_terminal_summary(self, terminalreporter):
        if self.config.option.proof:
            terminalreporter.section("proof")
            for line in self.problems or [f"all {len(self.proofs)} documented ids are exercised"]:
                terminalreporter.line(line, red=bool(self.problems))
