"""Executes steps. This module has those that are the same in ACP, in print mode and at startup.

The step `x` is the method `execute_x_step`, which is a generator if it waits. A step without a
method cannot be expressed in that output format and is skipped.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeAlias

from acp_fake_agent.runtime.stdio import StdioConnection
from acp_fake_agent.runtime.tasks import FOREVER, YIELD_CONTROL, TaskGenerator, Wait
from acp_fake_agent.scenario.steps import Step, iter_chunks
from acp_fake_agent.steps import side_effects

Args: TypeAlias = dict[str, Any]

_BATCH_SIZE = 512


class TurnStopped(Exception):
    """Ends a turn early, with a stop reason."""

    def __init__(self, reason: str = "cancelled") -> None:
        self.reason = reason


class StepExecutor:
    """Executes steps on `link`. Relative paths start at `cwd`."""

    def __init__(self, link: StdioConnection, cwd: str) -> None:
        self.link = link
        self.cwd = cwd
        self.values: dict[str, str] = {}
        """The value of each `${name}` placeholder. Empty for a cue, whose text is literal."""

    def get_placeholders(self) -> dict[str, str]:
        return {"cwd": self.cwd}

    def execute_steps(self, steps: Iterable[Step]) -> TaskGenerator[None]:
        for name, args in steps:
            action = getattr(self, f"execute_{name}_step", None)
            if action and (
                generator := action(self._substitute_placeholders(args) if self.values else args)
            ):
                yield from generator

    def resolve_path(self, step: Args) -> str:
        return os.path.normpath(os.path.join(self.cwd, str(step["path"])))

    def send_text_chunks(self, texts: list[str]) -> None:
        """Sends each text as one chunk of the reply."""
        raise NotImplementedError

    def execute_say_step(self, step: Args) -> None:
        self.send_text_chunks([step["text"] * step["repeat"]])

    def execute_stream_step(self, step: Args) -> TaskGenerator[None]:
        texts = iter_chunks(step)
        while batch := list(islice(texts, 1 if step["interval"] else _BATCH_SIZE)):
            self.send_text_chunks(batch)
            if step["interval"]:
                yield Wait(seconds=step["interval"])
            elif len(batch) == _BATCH_SIZE:
                yield YIELD_CONTROL

    def execute_edit_step(self, step: Args) -> None:
        if step["content"] is not None:
            side_effects.write_file(self.resolve_path(step), step["content"], append=step["append"])
            return
        with suppress(FileNotFoundError):
            os.unlink(self.resolve_path(step))

    def execute_delay_step(self, step: Args) -> TaskGenerator[None]:
        yield Wait(seconds=step["seconds"])

    def execute_stall_step(self, step: Args) -> TaskGenerator[None]:
        yield FOREVER

    def execute_hang_step(self, step: Args) -> TaskGenerator[None]:
        while True:
            with suppress(Exception):
                yield FOREVER

    def execute_stop_step(self, step: Args) -> None:
        raise TurnStopped(step["reason"])

    def execute_crash_step(self, step: Args) -> TaskGenerator[None]:
        self.link.queue_stderr(step["stderr"])
        self.link.queue_exit(step["status"])
        return self.execute_hang_step(step)

    def execute_stderr_step(self, step: Args) -> None:
        self.link.queue_stderr(step["text"] * step["repeat"])

    def execute_raw_step(self, step: Args) -> None:
        data = step["text"].encode() + bytes.fromhex(step["hex"] or "")
        self.link.write(data + b"\n" if step["newline"] else data)

    def execute_split_step(self, step: Args) -> None:
        self.link.split = (step["size"], step["interval"])

    def _substitute_placeholders(self, value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"\$\{(\w+)\}", lambda match: self.values.get(match[1], match[0]), value)
        if isinstance(value, dict):
            return {key: self._substitute_placeholders(item) for key, item in value.items()}
        return (
            [self._substitute_placeholders(item) for item in value]
            if isinstance(value, list)
            else value
        )
