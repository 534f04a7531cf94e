"""The file changes of the `write` and `patch` steps, which Cursor reports as one edit tool."""

from acp_fake_agent.steps import side_effects
from acp_fake_agent.steps.executor import Args


def _compute_new_content(step: Args, old_content: str | None) -> str:
    """Return a file's content after a `write` or `patch` step. Raises `ValueError`."""
    if "old" not in step:
        return str(step["content"])
    if old_content is None or old_content.count(step["old"]) != 1:
        raise ValueError(f"the text to replace must occur exactly once in {step['path']}")
    return old_content.replace(step["old"], step["new"])


def apply_edit(step: Args, path: str) -> tuple[str | None, str]:
    """Apply a `write` or `patch` step. Return the old content (None if absent) and the new one."""
    old_content = side_effects.read_optional_file(path)
    new_content = _compute_new_content(step, old_content)
    side_effects.write_file(path, new_content)
    return old_content, new_content
