"""Resolves a lookup's key to variable names, through constants, loops and helper functions.

A name counts only if a string literal holds all of it. A computed name is reported as a
`DynamicRead`.
"""

from collections.abc import Iterator, Sequence

from tree_sitter import Node

from acp_conformance.docs_check.model import DynamicRead, VariableRead
from acp_conformance.docs_check.syntax import (
    BINDINGS,
    LOOPS,
    MEMBERS,
    PARAMETERS,
    SourceFile,
    find_argument,
    get_ancestors,
    get_call_arguments,
    get_children,
    get_operands,
    get_qualified_name,
    get_text,
    parse_literal,
)

MAX_DEPTH = 12
"""How many constants and calls a key is followed through."""

_WRAPPERS = {
    *("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression"),
    *("reference_expression", "expression_list", "literal_element"),
}
_COLLECTIONS = {"tuple", "list", "set", "array", "array_expression", "literal_value"}
_FUNCTIONS = {
    *("function_definition", "lambda", "function_item", "closure_expression", "func_literal"),
    *("function_declaration", "function_expression", "arrow_function"),
    *("method_definition", "method_declaration"),
}


class KeyResolver:
    """Resolves keys across the files of one source tree."""

    def __init__(self, files: Sequence[SourceFile]) -> None:
        self._files = files
        self._seen: set[tuple[int, int]] = set()

    def resolve_key(self, file: SourceFile, key: Node) -> list[VariableRead | DynamicRead]:
        """Return a read for each value of `key`, and a `DynamicRead` for each unresolved one."""
        self._seen.clear()
        return list(self._resolve_values(file, key, 0, is_iterated=False))

    def _resolve_values(
        self, file: SourceFile, node: Node, depth: int, *, is_iterated: bool
    ) -> Iterator[VariableRead | DynamicRead]:
        """With `is_iterated`, `node` is a collection that a loop runs over."""
        if (id(file), node.id) in self._seen:
            return
        self._seen.add((id(file), node.id))
        if (name := parse_literal(node)) is not None:
            yield VariableRead(name, file.get_location(node))
            return
        sources = list(self._find_sources(file, node, is_iterated)) if depth < MAX_DEPTH else []
        if not sources:
            yield DynamicRead(get_text(node), file.get_location(node))
        for source_file, value, is_collection in sources:
            yield from self._resolve_values(
                source_file, value, depth + 1, is_iterated=is_collection
            )

    def _find_sources(
        self, file: SourceFile, node: Node, is_iterated: bool
    ) -> Iterator[tuple[SourceFile, Node, bool]]:
        if node.type in _WRAPPERS:
            yield file, get_children(node)[0], is_iterated
        elif is_iterated and node.type == "composite_literal":
            yield file, get_children(node)[-1], is_iterated
        elif is_iterated and node.type in _COLLECTIONS:
            yield from ((file, item, False) for item in get_children(node))
        elif node.type == "identifier":
            for scope in (
                *(candidate for candidate in get_ancestors(node) if candidate.type in _FUNCTIONS),
                file.root,
            ):
                local = list(self._find_bindings(file, get_text(node), scope, is_iterated))
                if parameter := _find_parameter(scope, get_text(node)):
                    local += self._find_passed_arguments(file, scope, *parameter, is_iterated)
                if local or parameter:
                    yield from local
                    return
            yield from self._find_constants(file, get_text(node), is_iterated)
        elif (member := get_operands(node, MEMBERS)[1]) and not get_text(member).islower():
            yield from self._find_constants(file, get_text(member), is_iterated)

    def _find_bindings(
        self, file: SourceFile, name: str, scope: Node, is_iterated: bool
    ) -> Iterator[tuple[SourceFile, Node, bool]]:
        """Yield each value that is assigned to `name` directly in `scope`."""
        for use in file.find_identifiers(name):
            is_in_list = use.parent and use.parent.type == "expression_list"
            target = use.parent if is_in_list and use.parent else use
            left, right = get_operands(target.parent, BINDINGS | LOOPS)
            if left == target and right and _find_scope(use, file) == scope:
                yield file, right, is_iterated or (target.parent or use).type in LOOPS

    def _find_constants(
        self, source_file: SourceFile, name: str, is_iterated: bool
    ) -> Iterator[tuple[SourceFile, Node, bool]]:
        """Yield the values of an imported `name`, if exactly one file assigns it."""
        bindings = [
            list(self._find_bindings(file, name, file.root, is_iterated))
            for file in self._find_files_containing(source_file, name)
        ]
        bindings = list(filter(None, bindings))
        yield from bindings[0] if len(bindings) == 1 else ()

    def _find_passed_arguments(
        self, file: SourceFile, function: Node, position: int, parameter: Node, is_iterated: bool
    ) -> Iterator[tuple[SourceFile, Node, bool]]:
        """Yield the default of `parameter`, and its argument in each call of `function`."""
        name, default = get_operands(parameter, PARAMETERS)
        if default:
            yield file, default, is_iterated
        function_name = get_text(_get_function_name(function))
        for caller in self._find_files_containing(file, function_name) if function_name else ():
            uses = list(caller.find_identifiers(function_name))
            if caller is not file and any(_is_function_name(use) for use in uses):
                continue  # `caller` defines another function with the same name.
            for use in uses:
                if caller is not file and not _can_refer_to(
                    get_qualified_name(use), caller, file, function
                ):
                    continue
                arguments = get_call_arguments(get_qualified_name(use)) or []
                if value := find_argument(
                    arguments, position, get_text(name or _get_first_leaf(parameter))
                ):
                    yield caller, value, is_iterated

    def _find_files_containing(
        self, source_file: SourceFile, identifier: str
    ) -> Iterator[SourceFile]:
        grammars = (
            ("typescript", "tsx")
            if source_file.grammar in ("typescript", "tsx")
            else (source_file.grammar,)
        )
        needle = identifier.encode()
        return (file for file in self._files if file.grammar in grammars and needle in file.data)


def _can_refer_to(callee: Node, caller: SourceFile, file: SourceFile, function: Node) -> bool:
    """Return whether the `callee` `x.get` can be `function`: `x` is its module or an instance."""
    container = get_operands(callee, MEMBERS)[0]
    if not container or get_text(container).split("::")[-1] in (
        file.path.stem,
        file.path.parent.name,
    ):
        return True
    classes = (
        candidate for candidate in get_ancestors(function) if candidate.type.startswith("class_de")
    )
    return any(
        get_text(candidate.child_by_field_name("name")).encode() in caller.data
        for candidate in classes
    )


def _find_scope(node: Node, file: SourceFile) -> Node:
    return next(
        (candidate for candidate in get_ancestors(node) if candidate.type in _FUNCTIONS), file.root
    )


def _get_function_name(function: Node) -> Node | None:
    return function.child_by_field_name("name") or get_operands(function.parent, BINDINGS)[0]


def _is_function_name(name: Node) -> bool:
    candidates = (name.parent, get_operands(name.parent, BINDINGS)[1])
    return any(
        candidate and candidate.type in _FUNCTIONS and _get_function_name(candidate) == name
        for candidate in candidates
    )


def _find_parameter(function: Node, name: str) -> tuple[int, Node] | None:
    """The position among a call's arguments, and the node, of the parameter called `name`."""
    declared = get_children(function.child_by_field_name("parameters"))
    declared += filter(None, [function.child_by_field_name("parameter")])
    # Go declares `a, b string` in one node.
    extra_names = [
        candidate
        for node in declared
        for candidate in node.children_by_field_name("name")[1:][::-1]
    ]
    ordered = sorted(declared + extra_names, key=lambda node: node.start_byte)
    passed = [
        candidate
        for candidate in ordered
        if get_text(_get_first_leaf(candidate)) not in ("self", "cls", "this")
    ]
    return next(
        (
            (index, candidate)
            for index, candidate in enumerate(passed)
            if get_text(_get_first_leaf(candidate)) == name
        ),
        None,
    )


def _get_first_leaf(node: Node) -> Node:
    while node.named_children:
        node = node.named_children[0]
    return node
