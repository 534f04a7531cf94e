"""All the variables that a source tree reads."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from acp_conformance.docs_check import shell
from acp_conformance.docs_check.declarations import find_pydantic_fields, find_settings
from acp_conformance.docs_check.file_walker import find_files
from acp_conformance.docs_check.keys import KeyResolver
from acp_conformance.docs_check.lookups import find_lookups
from acp_conformance.docs_check.model import DynamicRead, VariableRead
from acp_conformance.docs_check.syntax import GRAMMARS, SourceFile


def find_reads(
    roots: Sequence[Path], prefixes: tuple[str, ...]
) -> Iterator[VariableRead | DynamicRead]:
    """Yield every read below `roots`, unordered. Names without one of `prefixes` may be omitted."""
    paths = dict.fromkeys(path for root in roots for path in find_files(root, _is_source_candidate))
    files = [file for file in map(SourceFile, paths) if file.grammar]
    keys = KeyResolver(files)
    yield from find_pydantic_fields([file for file in files if file.grammar == "python"])
    for file in files:
        if file.grammar == "bash":
            yield from shell.find_reads(file, prefixes)
            continue
        yield from find_settings(file) if file.grammar == "python" else ()
        for key, name, certain in find_lookups(file, prefixes):
            for read in (
                [VariableRead(name, file.get_location(key))]
                if name
                else keys.resolve_key(file, key)
            ):
                if certain or (isinstance(read, VariableRead) and read.name.isupper()):
                    yield read
        file.release_tree()


def _is_source_candidate(name: str) -> bool:
    """A file without an extension may be a script, which its shebang line decides."""
    extension = os.path.splitext(name)[1].lower()
    return not extension or (extension in GRAMMARS and not name.endswith((".min.js", ".d.ts")))
