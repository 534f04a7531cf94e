"""A temporary home for the commands, with a script in place of `cursor-agent models`."""

import json
import re
from unittest.mock import patch

import click
from click.testing import CliRunner

from acp_harness.bridge import cli, mcptool
from acp_harness.bridge.opencode.jsonc import Document
from conformance.bridge.server_fixture import build_clean_environment, write_script
from conformance.bridge.support import build_variables

MODELS = "auto - Auto (current)\nlark-2-low - Lark Low\nlark-2-high - Lark High"


def invoke_main(main, argv, env):
    """Run the entry point `main` in this process with `argv`, and return click's `Result`."""
    with patch("sys.argv", ["program", *map(str, argv)]):
        command = click.Command("program", callback=main)
        return CliRunner().invoke(command, [], env=env, catch_exceptions=False)


class CliEnvironment:
    """Runs commands in this process. Keywords in capitals are `CURSOR_ACP_*` variables."""

    def __init__(self, directory, monkeypatch):
        self.home, self.bin = directory / "a home é", directory / "bin"
        self.home.mkdir()
        self.config = self.home / ".config/opencode/opencode.json"
        self.plugin = self.home / ".config/opencode/plugin/cursor-acp.js"
        self.env = build_clean_environment(self.home) | {"PATH": str(self.bin)}
        self.set_model_listing(MODELS)
        monkeypatch.setattr("os.environ", self.env)
        monkeypatch.chdir(self.home)

    def set_model_listing(self, text):
        write_script(self.bin / "cursor-agent", f"echo '{text}'")

    def run_command(self, *argv, env=None, main=cli.main, **variables):
        """Run a command and return its exit status followed by its output lines."""
        env = (env or {}) | build_variables(**variables)
        result = invoke_main(main, argv, env)
        return [result.exit_code, *self.normalize_output(result.output).splitlines()]

    def run_mcptool(self, *argv, **options):
        return self.run_command(*argv, main=mcptool.main, **options)

    def run_json_command(self, *argv, **options):
        _, *lines = self.run_command(*argv, "--json", **options)
        return json.loads("".join(lines))

    def normalize_output(self, text):
        """Replace the paths and timestamps in `text` that differ between runs."""
        for home in (str(self.home), json.dumps(str(self.home))[1:-1]):
            text = text.replace(home, "~")
        return re.sub(r"\.bak\.\w+\.\w+", ".bak.TIME", text.replace(str(self.bin), "BIN"))

    @property
    def provider(self):
        return Document(self.config.read_bytes()).value["provider"]["cursor-acp"]

    @property
    def files(self):
        """The content of each file in the home directory, and None for each directory."""
        paths = sorted(self.home.rglob("*"))
        return {path: path.read_bytes() if path.is_file() else None for path in paths}

    @property
    def names(self):
        return [
            self.normalize_output(str(path))
            for path, data in self.files.items()
            if data is not None
        ]
