"""`install`, `uninstall`, `sync-models`, `models` and `doctor`."""

import os
import signal
import stat
from pathlib import Path

import pytest

from acp_harness.bridge.policy.login import list_login_paths
from conformance.bridge.server_fixture import start_command, write_file, write_script
from conformance.bridge.support import build_settings, covers
from tests.support.processes import TIMEOUT_SECONDS, is_running, wait_until

OPEN_CURSOR = {
    "plugin": ["other", "cursor-acp", "@someone/open-cursor@latest", ["with", {"options": 1}]],
    "provider": {
        "other": {},
        "cursor-acp": {
            "name": "Old",
            "options": {"baseURL": "http://127.0.0.1:4000/v1", "timeout": 9},
            "models": {"auto": {"name": "Mine", "limit": {"context": 9}}, "old": {}},
            "whitelist": ["auto"],
        },
    },
}


@pytest.fixture
def installed_environment(cli_environment):
    """An environment in which every check of `doctor` passes."""
    cli_environment.run_command("install")
    write_script(cli_environment.bin / "opencode", "")
    write_file(cli_environment.home / ".cursor/cli-config.json", "")
    return cli_environment


def run_doctor(cli_environment, **options):
    """The exit status of `doctor`, and the checks that did not pass."""
    status, *lines = cli_environment.run_command("doctor", **options)
    return [status, *(line for line in lines[33:] if not line.startswith("pass"))]


@covers("CLI-2", "CLI-3", "AUTH-3")
def test_install_and_uninstall_in_empty_home(cli_environment, snapshot):
    assert (
        cli_environment.run_command("install"),
        cli_environment.provider,
        cli_environment.names,
    ) == snapshot
    token = cli_environment.home / ".config/cursor-bridge/token"
    assert stat.S_IMODE(token.stat().st_mode) == 0o600
    assert (
        token.read_text().strip()
        not in cli_environment.config.read_text() + cli_environment.plugin.read_text()
    )
    installed = cli_environment.files
    assert (cli_environment.run_command("install"), cli_environment.files) == (
        [0, "Already installed."],
        installed,
    )
    runs = [
        cli_environment.run_command("uninstall", "--no-backup"),
        cli_environment.run_command("uninstall"),
    ]
    assert (runs, cli_environment.names, cli_environment.config.read_text()) == snapshot


@covers("CLI-2", "CLI-3")
def test_install_migrates_from_open_cursor(cli_environment, snapshot):
    write_file(cli_environment.config, OPEN_CURSOR)
    foreign_plugin = write_file(
        cli_environment.home / "node_modules/open-cursor/index.js", "// theirs"
    )
    cli_environment.plugin.parent.mkdir()
    cli_environment.plugin.symlink_to(foreign_plugin)
    assert (
        cli_environment.run_command("install", "--no-backup"),
        cli_environment.provider,
        cli_environment.names,
    ) == snapshot
    assert foreign_plugin.read_text() == "// theirs"
    write_file(cli_environment.plugin, "// theirs again")
    assert (
        cli_environment.run_command("uninstall"),
        cli_environment.config.read_text(),
    ) == snapshot
    assert cli_environment.plugin.exists()


@covers("CLI-1", "CLI-2")
def test_install_options_and_usage_errors(cli_environment, snapshot):
    cli_environment.config = Path("my config.jsonc")
    path_options = "--config", cli_environment.config, "--plugin-dir", "my plugins"
    cli_environment.run_command(
        "install", *path_options, "--base-url=http://localhost:1/v1", "--variants", "--compact"
    )
    assert (cli_environment.provider, cli_environment.names) == snapshot
    misuses = [["install", "--compact"], ["sync-models", "--compact"], ["install", "--base-url=x"]]
    assert [
        (run[0], run[-1]) for run in (cli_environment.run_command(*argv) for argv in misuses)
    ] == snapshot


@covers("CLI-2", "CLI-4", "CLI-5", "MOD-2")
def test_commands_report_failed_discovery(cli_environment, snapshot):
    cli_environment.set_model_listing("Error: Authentication required.")
    runs = [cli_environment.run_command("sync-models"), cli_environment.run_command("install")]
    before = cli_environment.files
    runs += [cli_environment.run_command("sync-models"), cli_environment.run_command("models")]
    assert (runs, cli_environment.provider["models"]) == snapshot
    assert cli_environment.files == before


@covers("CLI-1")
@pytest.mark.parametrize("command", ["install", "uninstall", "sync-models", "models", "doctor"])
def test_dry_run_writes_nothing(cli_environment, command, snapshot):
    write_file(cli_environment.config, OPEN_CURSOR)
    if command == "uninstall":
        cli_environment.run_command("install")
    else:
        write_file(cli_environment.plugin, "// theirs")
    before = cli_environment.files
    lines = cli_environment.run_command(
        command, "--dry-run", "--no-backup", f"--plugin-dir={cli_environment.plugin.parent}"
    )
    assert [line for line in lines[1:] if line.startswith("Would")] == snapshot
    assert cli_environment.files == before


@covers("CLI-4")
def test_sync_models_counts_changes(installed_environment, snapshot):
    installed_environment.set_model_listing("auto - Automatic\nlark-2-low - L\nlark-2-high - H")
    grouped = "sync-models", "--variants", "--compact"
    runs = [
        installed_environment.run_json_command(*grouped, "--dry-run"),
        installed_environment.run_json_command(*grouped),
        installed_environment.run_command(*grouped),
    ]
    assert (
        runs,
        list(installed_environment.provider["models"]),
        installed_environment.names,
    ) == snapshot


@covers("CLI-5")
def test_models_are_listed_and_explained(cli_environment, snapshot):
    cli_environment.set_model_listing("auto - A\x07uto\nlark-2-low - Low\nlark-2-high - High")
    assert [
        cli_environment.run_command("models"),
        cli_environment.run_command("models", "--explain"),
    ] == snapshot
    assert [
        cli_environment.run_json_command("models"),
        cli_environment.run_json_command("models", "--explain")["groups"],
    ] == snapshot


@covers("CLI-6", "AUTH-3")
def test_doctor_shows_every_variable_and_its_source(installed_environment, snapshot):
    options = {"env": {"CURSOR_API_KEY": "secret-key"}, "AGENT_POOL": "on", "WORKSPACE": "/w"}
    assert installed_environment.run_command("doctor", **options) == snapshot
    report = installed_environment.run_json_command("doctor", **options)
    assert (report["ok"], len(report["variables"])) == (True, 32)
    assert (report["variables"][8], report["checks"][1]) == snapshot


@covers("CLI-6")
def test_doctor_fails_in_empty_home(cli_environment, snapshot):
    (cli_environment.bin / "cursor-agent").unlink()
    assert (
        run_doctor(cli_environment),
        cli_environment.run_json_command("doctor")["ok"],
        cli_environment.files,
    ) == snapshot


@covers("CLI-6", "AGENT-5")
def test_doctor_checks_each_backend(installed_environment, monkeypatch, snapshot):
    key, runner = {"CURSOR_API_KEY": "k"}, write_file(installed_environment.home / "runner.js", "")
    results = {
        "sdk": run_doctor(installed_environment, env=key, BACKEND="sdk"),
        "no key": run_doctor(installed_environment, BACKEND="sdk"),
        "no runner": run_doctor(installed_environment, SDK_RUNNER_PATH="~/absent"),
        "no node": run_doctor(installed_environment, CURSOR_AGENT_RUNNER_PATH=runner),
    }
    monkeypatch.setattr("acp_harness.backends.sdk.is_installed", lambda: False)
    assert (
        results | {"no extra": run_doctor(installed_environment, env=key, BACKEND="sdk")}
        == snapshot
    )


@covers("CLI-6")
def test_doctor_checks_variables_and_files(installed_environment, snapshot):
    results = [
        run_doctor(
            installed_environment, TOOL_TIMEOUT_MS="30s", AGENT_POL="on", SETTING_SOURCES="all"
        )
    ]
    write_file(
        installed_environment.config,
        OPEN_CURSOR | {"mcp": {"a": {"type": "local", "command": ["a"]}}},
    )
    write_file(installed_environment.plugin, installed_environment.plugin.read_text() + "// older")
    results.append(run_doctor(installed_environment))
    write_file(installed_environment.config, "\n[]")
    write_file(installed_environment.plugin, "// theirs")
    assert [*results, run_doctor(installed_environment)] == snapshot


@covers("AUTH-1", "CFG-29")
def test_login_search_paths(installed_environment, snapshot):
    settings = build_settings({"XDG_CONFIG_HOME": "/home/u/.config"})
    on_macos = list(map(str, list_login_paths(settings, "darwin")))
    assert (
        run_doctor(installed_environment),
        run_doctor(installed_environment, HOME_DIR="~/other"),
        on_macos,
    ) == snapshot


@covers("CLI-1")
@pytest.mark.parametrize("command", ["install", "sync-models", "models"])
def test_ctrl_c_leaves_no_change_and_no_child(installed_environment, command, snapshot):
    pid = installed_environment.bin / "pid"
    write_script(
        installed_environment.bin / "cursor-agent", f"echo $$ > '{pid}'; exec /bin/sleep 60"
    )
    before = installed_environment.files
    with start_command(command, env=installed_environment.env) as process:
        child = int(wait_until(lambda: pid.exists() and pid.read_text()))
        process.send_signal(signal.SIGINT)
        assert (process.wait(TIMEOUT_SECONDS), process.stderr.read()) == snapshot
    assert (is_running(child), installed_environment.files) == (False, before)


@covers("CLI-1")
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_errors_are_handled(cli_environment, snapshot):
    def run_models_command(stdout, **env):
        with start_command("models", env=cli_environment.env | env, stdout=stdout) as process:
            return process.communicate(timeout=TIMEOUT_SECONDS), process.returncode

    cli_environment.set_model_listing("a - é → b")
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "wb") as full, open(writer, "wb") as closed:
        assert [
            run_models_command(full),
            run_models_command(closed),
            run_models_command(-1, PYTHONIOENCODING="latin-1"),
        ] == snapshot
