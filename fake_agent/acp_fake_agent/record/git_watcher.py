"""Records the agent's git commits as data, and reports the repository changes that it cannot."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from acp_fake_agent.record.snapshot import Snapshot
from acp_fake_agent.replay.file_system import read_regular_file
from acp_fake_agent.replay.git_commits import FILE_MODES
from acp_fake_agent.replay.git_repository import GitError, GitRepository
from acp_harness.wire.transcript import Effect, Message

_MAX_COMMITS = 100
_MAX_STORED_BYTES = 1024 * 1024
_INIT_CONFIG_PREFIXES = ("core.", "extensions.")


class _UnsupportedError(Exception):
    """Replay cannot reproduce a change of a repository. The message is the cause."""


class _State(NamedTuple):
    branch: str
    """The ref that HEAD points to; empty if it is detached."""
    head: str
    refs: dict[str, str]
    staged_paths: frozenset[str]
    config: frozenset[str]
    """The entries of `.git/config`, each a key and a value."""


class GitWatcher:
    """Watches the repositories in and around the workspaces."""

    def __init__(self, add_warning: Callable[[str], None]) -> None:
        self._add_warning = add_warning
        self._states: dict[str, _State] = {}
        self._signatures: dict[str, object] = {}
        self.staged_paths: set[str] = set()
        """The files that the agent has staged and not committed."""

    def reset_baseline(self, snapshot: Snapshot) -> None:
        for repository in _list_repositories(snapshot):
            self._update_state(repository)

    def collect_commits(self, root: str, snapshot: Snapshot, *, is_idle: bool) -> Iterator[Effect]:
        """Yield an entry for each repository of the workspace `root` that has changed."""
        for repository in _list_repositories(snapshot):
            before, after = self._states.get(repository.directory), self._update_state(repository)
            if before == after:
                continue
            relative_path = os.path.relpath(repository.directory, snapshot.root)
            path = os.path.normpath(os.path.join(root, relative_path))
            try:
                if is_idle:
                    raise _UnsupportedError("it was made between turns")
                if relative_path.startswith("..") or not repository.is_self_contained():
                    raise _UnsupportedError("its git directory is outside the workspace")
                if data := self._describe_change(repository, snapshot, before, after):
                    yield Effect("git", {"repository": path, **data})
            except (_UnsupportedError, GitError, UnicodeError) as cause:
                self._add_warning(f"a change to the git repository {path} is not recorded: {cause}")

    def _update_state(self, repository: GitRepository) -> _State:
        """Return the current state. Git is started only if the repository's files changed."""
        directory, signature = repository.directory, _read_signature(repository)
        if signature is None or signature != self._signatures.get(directory):
            self._states[directory] = _read_state(repository)
            self._signatures[directory] = signature
        return self._states[directory]

    def _describe_change(
        self, repository: GitRepository, snapshot: Snapshot, before: _State | None, after: _State
    ) -> Message:
        data: Message = {} if before else {"init": True}
        init_config = (entry for entry in after.config if entry.startswith(_INIT_CONFIG_PREFIXES))
        before = before or _State("", "", {}, frozenset(), frozenset(init_config))
        if after.branch != before.branch:
            if not after.branch or after.branch in before.refs:
                raise _UnsupportedError("the agent switched to an existing branch or commit")
            data["branch"] = after.branch.removeprefix("refs/heads/")
        other_refs = {ref for ref, _ in before.refs.items() ^ after.refs.items()} - {after.branch}
        if "init" in data and other_refs:
            raise _UnsupportedError("it is a clone, or has several branches")
        if other_refs:
            self._add_warning(
                f"changes to git refs are not recorded: {', '.join(sorted(other_refs))}"
            )
        # Only section names are reported: a subsection or a value may hold a credential.
        if sections := sorted({entry.partition(".")[0] for entry in before.config ^ after.config}):
            self._add_warning(f"changes to .git/config are not recorded: {', '.join(sections)}")
        self.staged_paths &= after.staged_paths
        self.staged_paths |= after.staged_paths - before.staged_paths
        if after.head != before.head:
            data["commits"] = [
                _describe_commit(repository, snapshot, commit_id)
                for commit_id in _list_new_commits(repository, before.head, after.head)
            ]
            committed = {file["path"] for commit in data["commits"] for file in commit["files"]}
            data["staged"] = sorted((before.staged_paths | after.staged_paths) - committed)
        return data


def _list_repositories(snapshot: Snapshot) -> list[GitRepository]:
    """Return the repository that contains the workspace, and those inside it."""
    ancestors = map(str, [Path(snapshot.root), *Path(snapshot.root).parents])
    nested = (f"{snapshot.root}/{path[:-1]}" for path in snapshot.files if path.endswith("/"))
    enclosing = [path for path in ancestors if _is_work_tree(path)][:1]
    directories = [*enclosing, *filter(_is_work_tree, nested)]
    return list(map(GitRepository, directories))


def _is_work_tree(directory: str) -> bool:
    return os.path.isfile(f"{directory}/.git/HEAD") or os.path.isfile(f"{directory}/.git")


def _read_signature(repository: GitRepository) -> object:
    """Return a value that changes with the refs, index and config, or None if there is none."""
    if not repository.is_self_contained():
        return None
    root = Path(repository.git_directory)
    paths = [root / "HEAD", root / "index", root / "packed-refs", root / "reftable/tables.list"]
    paths += [root / "config", *sorted(root.glob("refs/**/*"))]
    return [(path, hash(read_regular_file(str(path)))) for path in paths]


def _read_state(repository: GitRepository) -> _State:
    lines = repository.query_text("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
    refs = {ref: commit_id for ref, _, commit_id in (line.partition(" ") for line in lines)}
    branch = repository.query_text("symbolic-ref", "--quiet", "HEAD")
    staged_paths: frozenset[str] = frozenset()
    with suppress(GitError):
        staged_paths = repository.list_staged_paths()
    config = repository.query_text("config", "--local", "--list", "-z")
    head = refs.get(branch, "") if branch else repository.get_head()
    return _State(branch, head, refs, staged_paths, frozenset(filter(None, config.split("\0"))))


def _list_new_commits(repository: GitRepository, old_head: str, new_head: str) -> list[str]:
    """Return the commits that lead from `old_head` to `new_head`, oldest first."""
    revisions = f"{old_head}..{new_head}" if old_head else new_head
    output = repository.read_text("rev-list", "--parents", f"-{_MAX_COMMITS}", revisions)
    commit_ids = [old_head]
    for commit_id, _, parents in (line.partition(" ") for line in reversed(output.splitlines())):
        if parents == commit_ids[-1]:
            commit_ids.append(commit_id)
    if commit_ids[-1] != new_head:
        raise _UnsupportedError(
            f"the agent amended, reset, rebased or merged, or made over {_MAX_COMMITS} commits"
        )
    return commit_ids[1:]


def _describe_commit(repository: GitRepository, snapshot: Snapshot, commit_id: str) -> Message:
    headers, _, message = repository.run_command("cat-file", "commit", commit_id).partition(b"\n\n")
    author = headers.partition(b"\nauthor ")[2].partition(b">")[0].decode() + ">"
    arguments = "diff-tree", "-r", "-z", "--root", "--no-commit-id", "--no-renames", commit_id
    fields = repository.run_command(*arguments).decode().split("\0")
    files = [
        _describe_file(repository, snapshot, path, *status.split()[1:4:2])
        for status, path in zip(fields[::2], fields[1::2], strict=False)
    ]
    commit = {"id": commit_id, "message": message.decode(), "files": files}
    # The user's own name and address are personal data, and replay has a user of its own.
    return commit if author == repository.get_identity() else commit | {"author": author}


def _describe_file(
    repository: GitRepository, snapshot: Snapshot, path: str, mode: str, blob_id: str
) -> Message:
    """Describe a committed file. Its content is stored only if the work tree holds another."""
    if not int(mode):
        return {"path": path, "mode": None}
    if mode not in FILE_MODES:
        raise _UnsupportedError(f"{path} is a symlink or a submodule")
    location = os.path.join(repository.directory, path)
    if snapshot.rules.is_ignored(os.path.relpath(location, snapshot.root)):
        raise _UnsupportedError(f"{path} is committed but ignored; list it in `include`")
    content = repository.run_command("cat-file", "blob", blob_id)
    if content == read_regular_file(location):
        return {"path": path, "mode": mode}
    if len(content) > _MAX_STORED_BYTES:
        raise _UnsupportedError(f"{path} is over {_MAX_STORED_BYTES >> 20} MiB and changed again")
    return {"path": path, "mode": mode, "content": content.decode()}
