from tests.mutants.run import select_controls


def test_each_killing_test_needs_a_control_unless_it_passed_with_another_mutant():
    outcomes_by_mutant = [
        {"a.py::first": "passed", "a.py::second": "failed"},
        {"a.py::first": "failed"},
        {"a.py::third": "skipped", "b.py::first": "failed"},
        {"a.py::third": "failed"},
    ]
    assert select_controls(outcomes_by_mutant) == [
        ["a.py::second", "a.py::third"],
        ["b.py::first"],
    ]
