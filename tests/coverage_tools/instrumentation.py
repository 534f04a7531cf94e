"""Compiles a module with a probe before each statement and on each branch.

A trace function slows down all code, the dependencies' included, by half or more. A probe costs one
store, and only in our own code. coverage.py still decides which lines and branches exist.
"""

import ast
from typing import NamedTuple

from coverage.parser import PythonParser

CONDITIONAL_STATEMENTS = (ast.If, ast.While, ast.For, ast.AsyncFor)
NODES_WITH_DOCSTRING = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class Branch(NamedTuple):
    """One outcome of the condition in `line`, whose body ends in `body_end_line`."""

    line: int
    body_end_line: int
    is_taken: bool


class Probe(NamedTuple):
    """The lines and branches that have been executed once the probe has."""

    lines: list[int]
    branches: list[Branch]


class Instrumenter:
    """Instruments one module. Its probes have consecutive indexes from `first_index`."""

    def __init__(self, path, first_index):
        self.path = path
        self.first_index = first_index
        self.probes = []

    def compile_module(self):
        tree = ast.parse(self.path.read_bytes(), self.path)
        self.instrument_node(tree)
        return compile(tree, self.path, "exec", dont_inherit=True)

    def build_probe(self, node, lines=(), branches=()):
        """Return the statement `__probes__[index] = 1`, at the position of `node`."""
        position = {"lineno": node.lineno, "col_offset": node.col_offset}
        array = ast.Name("__probes__", ast.Load(), **position)
        index = ast.Constant(self.first_index + len(self.probes), **position)
        self.probes.append(Probe([*lines], [*branches]))
        target = ast.Subscript(array, index, ast.Store(), **position)
        return ast.Assign([target], ast.Constant(1, **position), **position)

    def instrument_node(self, node):
        for child in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            self.instrument_node(child)
        for field in ("body", "orelse", "finalbody"):
            if statements := getattr(node, field, None):
                setattr(node, field, self.instrument_block(statements, count_preamble(node)))
        if isinstance(node, CONDITIONAL_STATEMENTS):
            body_end_line = node.body[-1].end_lineno
            for block, is_taken in ((node.body, True), (node.orelse, False)):
                branch = Branch(node.lineno, body_end_line, is_taken)
                block.insert(0, self.build_probe(node, branches=[branch]))
        elif isinstance(node, ast.Match):
            self.instrument_cases(node)
        for handler in getattr(node, "handlers", ()):
            tested_lines = [
                other.lineno for other in node.handlers if other.lineno <= handler.lineno
            ]
            handler.body.insert(0, self.build_probe(handler, tested_lines))

    def instrument_block(self, statements, preamble_length):
        block = statements[:preamble_length]
        block += [self.build_probe(statement, [statement.lineno]) for statement in block]
        for statement in statements[preamble_length:]:
            nodes = (statement, *getattr(statement, "decorator_list", ()))
            block += self.build_probe(statement, [node.lineno for node in nodes]), statement
            self.instrument_node(statement)
        return block

    def instrument_cases(self, match):
        rejected = []
        for case in match.cases:
            taken = Branch(case.pattern.lineno, case.body[-1].end_lineno, True)
            case.body.insert(0, self.build_probe(case.pattern, [taken.line], [*rejected, taken]))
            rejected.append(taken._replace(is_taken=False))
        if case.guard or not is_irrefutable(case.pattern):
            wildcard = ast.copy_location(ast.MatchAs(), match)
            probe = self.build_probe(match, branches=rejected)
            match.cases.append(ast.match_case(wildcard, None, [probe]))


def count_preamble(node):
    """Count the statements that must stay first: a docstring and `__future__` imports."""
    if not isinstance(node, NODES_WITH_DOCSTRING):
        return 0
    future_count = sum(getattr(child, "module", None) == "__future__" for child in node.body)
    return (ast.get_docstring(node, clean=False) is not None) + future_count


def is_irrefutable(pattern):
    if isinstance(pattern, ast.MatchOr):
        return is_irrefutable(pattern.patterns[-1])
    is_capture = isinstance(pattern, ast.MatchAs)
    return is_capture and (pattern.pattern is None or is_irrefutable(pattern.pattern))


def convert_to_arcs(path, executed_probes):
    """Return the arcs, in coverage.py's terms, that `executed_probes` of module `path` prove."""
    arcs = {(line, line) for probe in executed_probes for line in probe.lines}
    if branches := {branch for probe in executed_probes for branch in probe.branches}:
        parser = PythonParser(filename=str(path))
        parser.parse_source()
        for line, body_end_line, is_taken in branches:
            start = parser.first_line(line)
            ends = [end for other_start, end in parser.arcs() if other_start == start]
            ends = [end for end in ends if (start < end <= body_end_line) == is_taken]
            if len(ends) == 1:  # A probe cannot tell several apart, as after `if a: return`.
                arcs.add((start, *ends))
    return arcs
