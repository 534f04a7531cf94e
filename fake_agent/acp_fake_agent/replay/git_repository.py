"""Runs git's plumbing commands on one repository, without hooks, filters or signing."""

import os
import subprocess

_TIMEOUT = 60.0
_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


class GitError(Exception):
    """A git command failed, or git is not installed."""


class GitRepository:
    """The repository whose git directory is `.git` in `directory`."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.git_directory = os.path.join(directory, ".git")

    def is_self_contained(self) -> bool:
        """Return whether `.git` is a real directory, unlike in a linked worktree or submodule."""
        return os.path.isdir(self.git_directory) and not os.path.islink(self.git_directory)

    def run_command(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        """Return the output of `git arguments`. Raises `GitError`."""
        environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(("GIT_AUTHOR_", "GIT_COMMITTER_"))
        }
        environ |= {"GIT_DIR": self.git_directory, "GIT_OPTIONAL_LOCKS": "0", **variables}
        try:
            result = subprocess.run(
                ["git", *_OPTIONS, *arguments],
                cwd=variables.get("GIT_WORK_TREE", self.directory),
                env=environ,
                input=stdin,
                capture_output=True,
                timeout=_TIMEOUT,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise GitError(f"git cannot be run: {error}") from None
        if result.returncode:
            raise GitError(f"git {arguments[0]}: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout

    def read_text(self, *arguments: str, stdin: bytes = b"", **variables: str) -> str:
        """Like `run_command`, decoded and without the final newline."""
        return os.fsdecode(self.run_command(*arguments, stdin=stdin, **variables)).removesuffix(
            "\n"
        )

    def query_text(self, *arguments: str) -> str:
        """Like `read_text`, but return the empty string if the command fails."""
        try:
            return self.read_text(*arguments)
        except GitError:
            return ""

    def get_head(self) -> str:
        """Return the id of the current commit, or the empty string if there is none."""
        return self.query_text("rev-parse", "--quiet", "--verify", "HEAD")

    def list_staged_paths(self, **variables: str) -> frozenset[str]:
        """Return the paths whose index entry differs from HEAD. Raises `GitError`."""
        arguments = "diff", "--cached", "--name-only", "--no-renames", "-z"
        output = self.read_text(*arguments, stdin=b"", **variables)
        return frozenset(filter(None, output.split("\0")))

    def get_identity(self) -> str:
        """Return the configured author as `Name <address>`, or the empty string."""
        return "".join(self.query_text("var", "GIT_AUTHOR_IDENT").rpartition(">")[:2])
