"""Resolves the words of tool calls as paths. There are many, and few of them name a file."""

import os


def resolve_below(root: str, path: str) -> str:
    """Return `os.path.realpath` of `path` joined to `root`, which must be a real path itself.

    This examines only the components below `root`, and none after the first that does not exist.
    """
    prefix = root.rstrip("/") + "/"
    names = path.removeprefix(prefix).split("/")
    if "" in names or "." in names or ".." in names:
        return root if path == root else os.path.realpath(os.path.join(root, path))
    parent = prefix
    for name in names:
        if not os.access(parent + name, os.F_OK, follow_symlinks=False):
            break
        if os.path.islink(parent + name):
            return os.path.realpath(os.path.join(root, path))
        parent += name + "/"
    return prefix + "/".join(names)
