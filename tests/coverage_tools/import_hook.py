"""Makes one process import the instrumented bytecode in `COVERAGE_PROBES_DIRECTORY`.

A probe sets one byte of a file that every process maps into memory. Nothing is saved at exit, so a
process that is killed loses no coverage.

This module runs before the program does, and must import nothing that the program may not need.
"""

import builtins
import marshal
import os
import sys
from _frozen_importlib_external import PathFinder, SourceFileLoader


def map_probe_file(path):
    import mmap

    # mmap duplicates its descriptor. With three open, it cannot replace a closed standard stream.
    descriptors = [os.open(path, os.O_RDWR) for _ in range(3)]
    try:
        return mmap.mmap(descriptors[0], 0)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


class MeasuredPackageFinder:
    """Claims our modules, which pytest's assertion rewriter would load without probes."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, path) if name.startswith("acp_conformance.") else None


class MetaPath(list):
    """Keeps its first finder ahead of those that are inserted later."""

    def insert(self, index, finder):
        super().insert(index or 1, finder)


def install_import_hook(probes_directory):
    get_original_code = SourceFileLoader.get_code

    def get_code(loader, module_name):
        try:
            with open(f"{probes_directory}/bytecode{loader.path}", "rb") as file:
                code = marshal.loads(file.read())
        except OSError:  # The module is not measured.
            return get_original_code(loader, module_name)
        if not hasattr(builtins, "__probes__"):
            builtins.__probes__ = map_probe_file(f"{probes_directory}/probes")
        return code

    SourceFileLoader.get_code = get_code
    sys.meta_path = MetaPath([MeasuredPackageFinder, *sys.meta_path])
