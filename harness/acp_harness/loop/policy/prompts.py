"""Builds the prompts that are sent to the agent."""

from collections.abc import Sequence

from acp_harness.loop.policy.plan import Plan
from acp_harness.loop.policy.verdict import MARKER, OPENER


def build_instructions(plan_path: str) -> str:
    """Return the fixed instructions. Their sample verdict is not JSON, so an echo is no claim."""
    return f"""\
You are working unattended on the plan in {plan_path}.
Nobody will answer questions. Where something is unclear, choose, state your assumption and go on.
When you finish an item, tick its box in that file. The file alone says which items are done.
Do not remove or reword an item: it counts only when it is ticked with its original text.
End each turn with a verdict in this form:
{OPENER}
{{"complete": <true or false>, "remaining_work": [<strings>], "blocked_on": <null or a string>, \
"summary": <a string>}}
```
Use blocked_on only for an outside obstacle that you cannot remove: it ends the run.
If you cannot write a verdict and all is done, write {MARKER} alone on a line instead."""


def build_first_prompt(plan_path: str, plan: Plan, notes: Sequence[str] = ()) -> str:
    """Return the first prompt of a session, with `notes` appended as paragraphs."""
    paragraphs = [build_instructions(plan_path), plan.text, *_describe_absent_boxes(plan)]
    return "\n\n".join([*paragraphs, *notes])


def build_next_prompt(plan_path: str, plan: Plan, notes: Sequence[str] = ()) -> str:
    """Return the prompt of a later turn, with `notes` appended as paragraphs."""
    request = f"Continue with the plan in {plan_path}, and end your turn with a verdict."
    open_items = _format_items("These items are open:", plan.open_items)
    return "\n\n".join(["\n".join([request, *open_items]), *_describe_absent_boxes(plan), *notes])


def build_verify_note(command: str, problem: str, output: str) -> str:
    """Return the paragraph that reports a failed verify command to the agent."""
    return (
        f"The plan is not done: the verify command `{command}` {problem}. "
        f"Fix the cause, then end your turn with a verdict. Its output:\n{output or '(none)'}"
    )


def build_answer_note(blocker: str, answer: str) -> str:
    """Return the user's `answer` with its context, which a new session does not have."""
    return f"The run was blocked: {blocker}\nThe user answers: {answer}"


def _describe_absent_boxes(plan: Plan) -> list[str]:
    unboxed = "These steps have no box. When one is done, write [x] in front of its text:"
    missing = "These items were removed or reworded. Restore each as written; tick it when done:"
    return [
        *_format_items(unboxed, plan.unboxed_items),
        *_format_items(missing, plan.missing_items),
    ]


def _format_items(title: str, items: Sequence[str]) -> list[str]:
    """Return one paragraph, or none if `items` is empty."""
    return ["\n".join([title, *(f"- [ ] {text}" for text in items)])] if items else []
