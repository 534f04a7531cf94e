"""Recreates the agent's git commits from data, on top of the live repository's current commit."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress

from acp_fake_agent.replay.file_system import RefusedError, read_regular_file, resolve_path
from acp_fake_agent.replay.git_repository import GitRepository
from acp_harness.wire.json_access import get_array, get_objects, get_string, get_text
from acp_harness.wire.transcript import Message

NOT_TEMPORARY = "git commits are replayed only in a temporary directory"
FILE_MODES = ("100644", "100755")
_DEFAULT_IDENTITY = "agent <agent@example.invalid>"


def apply_commits(
    data: Message, workspaces: list[str], is_temporary: Callable[[str], bool]
) -> dict[str, str]:
    """Apply the `git` entry `data`, and return the live id of each recorded commit id.

    Raises `RefusedError` or `GitError`.
    """
    directory = os.path.realpath(get_text(data, "repository"))
    roots = tuple(os.path.join(os.path.realpath(root), "") for root in workspaces)
    if not os.path.join(directory, "").startswith(roots):
        raise RefusedError("the repository is outside the workspace")
    if not is_temporary(directory):
        raise RefusedError(NOT_TEMPORARY)
    repository = GitRepository(directory)
    if data.get("init") and not os.path.lexists(repository.git_directory):
        repository.run_command("init", "--quiet", "--template=", GIT_WORK_TREE=directory)
    if not repository.is_self_contained():
        raise RefusedError("the workspace has no .git directory")
    old_head = head = repository.get_head()
    live_ids, index_lines = {}, b""
    # With an empty work tree, git reads no `.gitattributes` of the cassette's and runs no filter.
    with tempfile.TemporaryDirectory() as work_tree:
        variables = {"GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": f"{work_tree}/.index"}
        _verify_staged_paths(repository, data, work_tree)
        repository.run_command("read-tree", head or "--empty", stdin=b"", **variables)
        for commit in get_objects(data, "commits"):
            lines = b"".join(_store_file(repository, file) for file in get_objects(commit, "files"))
            repository.run_command("update-index", "-z", "--index-info", stdin=lines, **variables)
            tree = repository.read_text("write-tree", stdin=b"", **variables)
            head = live_ids[get_text(commit, "id")] = _create_commit(repository, commit, tree, head)
            index_lines += lines
        _move_head(repository, get_text(data, "branch"), old_head, head)
        _update_index(repository, index_lines, work_tree)
    return live_ids


def _verify_staged_paths(repository: GitRepository, data: Message, work_tree: str) -> None:
    """Raise `RefusedError` if the live index has a change that the real agent might commit."""
    if "staged" not in data:
        return
    commits = get_objects(data, "commits")
    expected = {get_text(file, "path") for item in commits for file in get_objects(item, "files")}
    expected.update(map(str, get_array(data, "staged")))
    if extra_paths := repository.list_staged_paths(GIT_WORK_TREE=work_tree) - expected:
        listing = ", ".join(sorted(extra_paths))
        raise RefusedError(f"these paths are staged, but were not in the recording: {listing}")


def _store_file(repository: GitRepository, file: Message) -> bytes:
    """Write the blob of `file`, and return its line for `git update-index --index-info`."""
    path, mode = get_text(file, "path"), file.get("mode")
    location = resolve_path(path, [repository.directory])
    name = os.fsencode("/".join(location.names))
    if mode is None:
        null_id = "0" * len(repository.read_text("hash-object", "--stdin"))
        return b"0 %s\t%s\0" % (null_id.encode(), name)
    if (text := get_string(file, "content")) is not None:
        content: bytes | None = text.encode(errors="replace")
    else:
        is_inside = os.path.realpath(location.absolute) == location.absolute
        content = read_regular_file(location.absolute) if is_inside else None
    if content is None or mode not in FILE_MODES:
        raise RefusedError(f"{path} is missing or not a regular file")
    blob = repository.read_text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
    return b"%s %s\t%s\0" % (mode.encode(), blob.encode(), name)


def _create_commit(repository: GitRepository, commit: Message, tree: str, parent: str) -> str:
    committer = repository.get_identity() or _DEFAULT_IDENTITY
    identities = {"AUTHOR": get_text(commit, "author") or committer, "COMMITTER": committer}
    variables: dict[str, str] = {}
    for role, identity in identities.items():
        name, _, address = identity.removesuffix(">").rpartition(" <")
        variables |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
    arguments = ["commit-tree", "--no-gpg-sign", tree, *(["-p", parent] if parent else [])]
    message = get_text(commit, "message").encode(errors="replace")
    return repository.read_text(*arguments, stdin=message, **variables)


def _move_head(repository: GitRepository, branch: str, old_head: str, head: str) -> None:
    """Advance the current branch to `head`, or create `branch` there and switch to it."""
    ref = f"refs/heads/{branch}"
    if branch and repository.query_text("symbolic-ref", "--quiet", "HEAD") != ref:
        repository.run_command("check-ref-format", ref)
        if head:
            repository.run_command("update-ref", ref, head, "")  # Fails if the branch exists.
        repository.run_command("symbolic-ref", "HEAD", ref)
    elif head != old_head:
        repository.run_command("update-ref", "-m", "commit: replay", "HEAD", head, old_head)


def _update_index(repository: GitRepository, lines: bytes, work_tree: str) -> None:
    """Stage the committed files. The index keeps its mtime, by which git detects racy entries."""
    index_path = os.path.join(repository.git_directory, "index")
    mtime = os.stat(index_path).st_mtime_ns if os.path.exists(index_path) else None
    repository.run_command(
        "update-index", "-z", "--index-info", stdin=lines, GIT_WORK_TREE=work_tree
    )
    if mtime is not None:
        with suppress(OSError):
            os.utime(index_path, ns=(mtime, mtime))
