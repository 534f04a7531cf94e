"""A temporary workspace and home for `cursorloop`.

`invoke_command` runs it in this process, with `FakeBackend` and a virtual clock. `start_process`
runs the installed command.
"""

import asyncio
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from acp_harness.loop import cli, config, driver, runner
from conformance.loop.fake_backend import (
    FakeBackend,
    VirtualTimeEventLoop,
    call_function,
    send_signal_to_self,
)

PLAN = "# Chores\n\n- [ ] one\n- [ ] two\n- [ ] three\n"
RUN = ("run", "--plan", "plan.md", "--run-id", "r")
HOOKS = b'\xef\xbb\xbf{ "hooks":{"stop" : [{"command":"./mine.sh"}]},\r\n\t"note": "\xc3\xa9"}'
KEY = "zq7-not-of-a-known-shape-81x"


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def exit_line(self):
        return (self.err if self.code else self.out).splitlines()[-1]

    @property
    def reason(self):
        return "done" if self.code == 0 else self.exit_line.split(": ")[1]


class LoopWorkspace(ExitStack):
    def __init__(self, plan=PLAN, **variables):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.directory, self.home = self.root / "wörk space", self.root / "home"
        self.directory.mkdir()
        self.home.mkdir()
        self.plan = self.write_file("plan.md", plan)
        self.hooks = self.directory / ".cursor/hooks.json"
        self.agent = FakeBackend(self.directory)
        inherited = {name: value for name, value in os.environ.items() if "COVERAGE" in name}
        inherited |= {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ
        }
        self.env = inherited | {"HOME": str(self.home), "LANG": "C.UTF-8"} | variables
        self.jitter = 0.5
        self.use_virtual_time = True
        self.is_cursor_cli = lambda program: False  # `FakeBackend` reports cost.
        self.run_verify_command = driver.run_verify_command
        self.create_backend = lambda *_: self.agent

    def write_file(self, name, content):
        path = self.home / name[2:] if name.startswith("~/") else self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def invoke_command(self, *arguments, cwd=None):
        use_virtual_time = self.use_virtual_time and arguments[0] != "doctor"
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        with (
            patch.dict(os.environ, self.env, clear=True),
            patch.object(sys, "argv", ["cursorloop", *map(str, arguments)]),
            patch.object(runner, "create_backend", self.create_backend),
            patch.object(config, "_is_cursor_cli", self.is_cursor_cli),
            patch.object(driver, "run_verify_command", self.run_verify_command),
            patch.object(driver.random, "random", lambda: self.jitter),
            patch.object(asyncio, "run", run_in_virtual_time if use_virtual_time else asyncio.run),
            chdir(cwd or self.directory),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                cli.main()
            except SystemExit as exit_request:
                code = exit_request.code
        return CommandResult(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    def run_plan(self, *scripts, flags="", command="run --plan plan.md --run-id r"):
        """Run the plan, with one script for each attempt."""
        if scripts:
            self.agent.set_scripts(*scripts)
        return self.invoke_command(*command.split(), *flags.split())

    def resume_run(self, *scripts, flags=""):
        return self.run_plan(*scripts, flags=flags, command="resume")

    def build_command_step(self, *arguments, into=None):
        """Return a step that runs another command during the run."""
        return call_function(
            lambda: ([] if into is None else into).append(self.invoke_command(*arguments))
        )

    def run_until_crash(self, *scripts, flags=""):
        """Leave the workspace as a SIGKILL after the last step would."""
        copy = self.root / "at the crash"
        copy_workspace = call_function(lambda: shutil.copytree(self.directory, copy))
        self.run_plan(
            *scripts[:-1],
            [*scripts[-1], copy_workspace, send_signal_to_self(signal.SIGTERM)],
            flags=flags,
        )
        shutil.rmtree(self.directory)
        copy.rename(self.directory)

    def start_process(self, *arguments, wrapper=(), **options):
        """Start the installed command. It is killed when the workspace closes."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*wrapper, "cursorloop", *map(str, arguments)]
        options = pipes | {"cwd": self.directory, "env": self.env, "text": True} | options
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process

    def run_process(self, *arguments, **options):
        return wait_for_result(self.start_process(*arguments, **options))

    @property
    def run_directory(self):
        return self.directory / ".cursorloop/runs/r"

    @property
    def meta(self):
        return json.loads((self.run_directory / "meta.json").read_text())

    def read_json_lines(self, name):
        return [json.loads(line) for line in (self.run_directory / name).read_text().splitlines()]

    def read_audit_records(self, event_type):
        return [
            line for line in self.read_json_lines("audit.jsonl") if line["event_type"] == event_type
        ]

    def summarize_run(self, result):
        """Return the facts of a run that snapshots compare."""
        return {
            "exit": result.code,
            "line": self.normalize_output(result.exit_line),
            "sent at": [sent.at for sent in self.agent.sent],
            "cancelled at": self.agent.cancels,
            "turns, dollars": [self.meta["turns_spent"], self.meta["dollars_spent"]],
        }

    def normalize_output(self, text):
        """Replace temporary paths, pids and timestamps in `text` with constants."""
        for path, name in ((self.directory, "WORKSPACE"), (self.root, "ROOT")):
            text = text.replace(str(path), name).replace(json.dumps(str(path))[1:-1], name)
        text = re.sub(r'"pid": \d+', '"pid": 0', text)
        text = re.sub(r'"elapsed_seconds": [\d.]+', '"elapsed_seconds": 0', text)
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", "TIME", text)

    def read_all_files(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return "\n".join(path.read_text(errors="replace") for path in files)


def build_tick_step(count):
    """Return a fake-agent step that writes the plan with `count` boxes ticked."""
    return {"edit": {"path": "plan.md", "content": PLAN.replace("[ ]", "[x]", count)}}


def run_in_virtual_time(coroutine):
    with asyncio.Runner(loop_factory=VirtualTimeEventLoop) as event_loop:
        return event_loop.run(coroutine)


def wait_for_result(process):
    out, err = process.communicate(timeout=120)
    return CommandResult(process.returncode, out, err)
