"""Maps tests to cassette paths, and finds cassettes that no test uses."""

import hashlib
import re
from pathlib import Path

import pytest

from acp_fake_agent.record.store import get_failed_path
from acp_harness.cassette.format import SUFFIX

FIXTURES_FILE = "_fixtures" + SUFFIX
_MAX_NAME = 80
_UNUSED = pytest.StashKey[set[Path]]()


def get_cassette_path(item: pytest.Item) -> Path:
    """Return `cassettes/<module>/<test>.jsonl`, or the name or path given by a marker."""
    names = (
        marker.args[0] if marker.args else marker.kwargs.get("name")
        for marker in item.iter_markers("acp_cassette")
    )
    marker_name = next(filter(None, names), None)
    if marker_name and str(marker_name).endswith(SUFFIX):
        return item.path.parent / str(marker_name)
    name = build_file_name(str(marker_name or _get_test_name(item)))
    return _get_cassette_directory(item) / (name + SUFFIX)


def get_scope_directory(item: pytest.Item, scope: str) -> Path:
    """Return the directory of the module or session cassette that `item` uses."""
    if scope == "module":
        return _get_cassette_directory(item) / "_module"
    return item.config.rootpath / str(item.config.getini("acp_cassette_dir")) / "_session"


def build_segment_name(item: pytest.Item, scope: str) -> str:
    """Return the file name for the traffic of `item` in a module or session cassette."""
    module = item.nodeid.partition("::")[0].removesuffix(".py").replace("/", ".")
    return build_file_name(f"{module}." * (scope != "module") + _get_test_name(item)) + SUFFIX


def build_file_name(name: str) -> str:
    """Return a short, portable file name that is unique on case-insensitive file systems."""
    test, _, parameters = name.partition("[")
    sanitized = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip(".-")
    is_portable = re.fullmatch(r"\w[\w.-]*", test, re.ASCII) and re.fullmatch(
        r"([a-z0-9_-]*[a-z0-9_]\])?", parameters
    )
    if is_portable and len(sanitized) <= _MAX_NAME:
        return sanitized
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{sanitized[: _MAX_NAME - 9] or 'cassette'}-{digest[:8]}"


def find_unused_cassettes(
    item: pytest.Item, collected: dict[Path, list[pytest.Item]]
) -> list[Path]:
    """Return the unused cassettes of the module of `item`, only on the first call per module.

    Deselected tests count as users. The result is empty if collection was limited by node id or
    `--last-failed`.
    """
    config = item.config
    visited_modules = config.stash.setdefault(_UNUSED, set())
    if (
        item.path in visited_modules
        or config.getoption("lf", False)
        or any("::" in a for a in config.args)
    ):
        return []
    visited_modules.add(item.path)
    modules = collected.items()
    tests = (
        collected_item
        for path, items in modules
        if path.parent == item.path.parent
        for collected_item in items
    )
    unused = set(_get_cassette_directory(item).glob(f"*{SUFFIX}"))
    for test in tests:
        if test.path == item.path or test.get_closest_marker("acp_cassette"):
            path = get_cassette_path(test)
            unused -= {path, Path(get_failed_path(str(path)))}
    return sorted(unused)


def _get_cassette_directory(item: pytest.Item) -> Path:
    return item.path.parent / str(item.config.getini("acp_cassette_dir")) / item.path.stem


def _get_test_name(item: pytest.Item) -> str:
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return ".".join([*classes, item.name])
